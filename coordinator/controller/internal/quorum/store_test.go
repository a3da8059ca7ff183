package quorum

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"go.etcd.io/raft/v3/raftpb"

	"github.com/troupe/troupe/partitions/disk"
	"github.com/troupe/troupe/partitions/disk/disktest"
)

func filledStore(t *testing.T, volume disk.Volume, path string) *Store {
	store, err := OpenStore(volume, path)
	require.NoError(t, err)
	t.Cleanup(func() { _ = store.Close() })
	require.NoError(t, store.Reset([]byte("identity"), 1, []byte("the snapshot")))
	entry := &raftpb.Entry{Index: new(uint64(2)), Term: new(uint64(1)), Data: []byte("the entry")}
	require.NoError(t, store.save(write{hardState: &raftpb.HardState{Term: entry.Term, Vote: new(uint64(1))}, entries: []*raftpb.Entry{entry}}))
	return store
}

func TestResetForgetsTheVotesWithTheIdentity(t *testing.T) {
	store := filledStore(t, disk.OS, filepath.Join(t.TempDir(), "store"))
	require.NoError(t, store.Reset([]byte("another"), 2, nil))
	memory, err := store.load()
	require.NoError(t, err)
	require.Equal(t, "another", string(store.Identity()))
	hardState, _, _ := memory.InitialState()
	last, _ := memory.LastIndex()
	require.Zero(t, hardState.GetVote())
	require.Zero(t, last)
}

func TestDamagedStoreIsRefused(t *testing.T) {
	original := filepath.Join(t.TempDir(), "store")
	filledStore(t, disk.OS, original)
	sound, err := os.ReadFile(original)
	require.NoError(t, err)
	misspell := func(text string) []byte { return bytes.ReplaceAll(sound, []byte(text), []byte("X"+text[1:])) }
	metaPages := sound[: 2*os.Getpagesize() : 2*os.Getpagesize()]
	for name, damaged := range map[string][]byte{
		"in an entry":            misspell("the entry"),
		"in the snapshot":        misspell("the snapshot"),
		"in the identity":        bytes.ReplaceAll(sound, []byte("identityidentity"), []byte("identityXdentity")),
		"in the key of the vote": misspell(hardStateKey),
		"in the key of an entry": misspell(entryPrefix),
		"cut short":              metaPages,
		"zeroed":                 append(metaPages, make([]byte, len(sound)-len(metaPages))...),
		"another file":           bytes.Repeat([]byte("text\n"), 5000),
	} {
		path := filepath.Join(t.TempDir(), "store")
		require.NoError(t, os.WriteFile(path, damaged, 0o600))
		_, err := OpenStore(disk.OS, path)
		require.Error(t, err, name)
	}
}

func TestVoteInANewStoreSurvivesALossOfPower(t *testing.T) {
	volume := disktest.NewMemory()
	filledStore(t, volume, "/store")
	volume.LoseUnsynced()
	store, err := OpenStore(volume, "/store")
	require.NoError(t, err)
	memory, err := store.load()
	require.NoError(t, err)
	hardState, _, _ := memory.InitialState()
	require.EqualValues(t, 1, hardState.GetVote())
}
