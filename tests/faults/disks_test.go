package faults_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/troupe/troupe/partitions/batch/batchtest"
	"github.com/troupe/troupe/partitions/catalog"
	"github.com/troupe/troupe/partitions/disk"
	"github.com/troupe/troupe/partitions/disk/disktest"
	"github.com/troupe/troupe/partitions/replica"
)

// startOnMemory starts three brokers whose partitions can lose power.
func startOnMemory(t *testing.T) (*rig, map[id]*disktest.Memory) {
	t.Parallel()
	r, disks := newRig(t, 3), map[id]*disktest.Memory{}
	for n, options := range r.options {
		disks[n] = disktest.NewMemory()
		require.NoError(t, disk.MkdirAll(disks[n], options.DataDir))
		for dir := options.DataDir; dir != "/"; dir = filepath.Dir(dir) {
			require.NoError(t, disks[n].SyncDir(filepath.Dir(dir)))
		}
		options.FS = disks[n]
	}
	r.start(all...)
	return r, disks
}

func (r *rig) losePower(disks map[id]*disktest.Memory, ids ...id) {
	r.kill(ids...)
	for _, n := range ids {
		disks[n].LoseUnsynced()
		r.options[n].BootID += ", and another"
	}
}

func TestLastReplicaStandingIsNotTrustedAfterAPowerLoss(t *testing.T) {
	r, disks := startOnMemory(t)
	r.create("t", []id{1, 2})
	r.write("t", "a", "b")
	r.stop(2)
	r.awaitISR("t", 1)
	r.losePower(disks, 1)

	r.start(1)
	require.Equal(t, []id{2}, r.awaitLeader("t", catalog.NoBroker).Eligible)
	r.start(2)
	r.awaitLeader("t", 2)
	r.awaitISR("t", 1, 2)
	r.expect("t", "a", "b")
}

func TestStopBeforeTheLogsAreOpenedDoesNotPassForACleanOne(t *testing.T) {
	r, disks := startOnMemory(t)
	r.create("t", []id{1, 2})
	r.write("t", "a", "b")
	r.stop(2)
	r.awaitISR("t", 1)
	r.kill(1, 3)
	// With no quorum it never gets as far as its logs, which stay unsynced.
	r.launch(1)
	r.stop(1)
	disks[1].LoseUnsynced()
	r.options[1].BootID = "second boot"

	r.start(1, 3)
	r.awaitLog("broker 1 registered: it started after a stop that may have lost unsynced data")
	r.start(2)
	r.expect("t", "a", "b")
}

func TestFailedSyncOfARolledSegmentCountsThoughItsReplicaCrashesFirst(t *testing.T) {
	r, disks := startOnMemory(t)
	r.create("t", all, "internal.segment.bytes=100")
	actor := r.running[1].Actors().Find(replica.ActorName("t", 0))
	var once sync.Once
	disks[1].SetFault(func(operation disktest.Operation, path string) (err error) {
		if operation == disktest.Sync && strings.HasSuffix(path, firstSegment) {
			once.Do(func() {
				actor.Crash()
				err = errors.New("input/output error")
			})
		}
		return err
	})
	r.write("t", "a", "b")
	r.awaitLog("broker 1 may have lost data")
	r.expect("t", "a", "b")
}

func TestAfterAPowerLossEverywhereTheMostCompleteLogLeads(t *testing.T) {
	r, disks := startOnMemory(t)
	r.create("t", all)
	r.write("t", "a", "b")
	r.stop(3) // This syncs its log, and no other.
	r.start(3)
	r.awaitISR("t", all...)
	r.losePower(disks, all...)

	r.start(1, 2)
	r.awaitLeader("t", catalog.NoBroker)
	r.explained(firstPartition, "t", "t/0 … offline", "waits for broker 3", "Brokers 1 and 2 may have lost records")
	r.start(3)
	r.awaitLeader("t", 3)
	r.expect("t", "a", "b")
}

func TestFlushMessagesOneSurvivesAPowerLossEverywhere(t *testing.T) {
	r, disks := startOnMemory(t)
	r.create("synced", all, "flush.messages=1")
	r.create("default", all)
	r.write("synced", "a", "b")
	r.write("default", "lost")
	r.losePower(disks, all...)
	r.start(all...)
	r.expect("synced", "a", "b")
	r.write("default", "first again")
	r.expect("default", "first again")
}

func TestWritesThatWaitForASyncShareTheNext(t *testing.T) {
	r, disks := startOnMemory(t)
	r.create("t", []id{1}, "flush.messages=1")
	r.write("t", "first")
	var syncs atomic.Int32
	syncing, slowDisk := make(chan struct{}), make(chan struct{})
	disks[1].SetFault(func(operation disktest.Operation, path string) error {
		if operation == disktest.Sync && strings.HasSuffix(path, firstSegment) && syncs.Add(1) == 1 {
			close(syncing)
			<-slowDisk
		}
		return nil
	})
	const writes = 100
	actor, answers := r.running[1].Actors().Find(replica.ActorName("t", 0)), make(chan error, writes)
	for n := range writes {
		actor.Send(&replica.Produce{
			Batch: batchtest.Build(batchtest.Spec{Values: []string{"v"}}), Acks: replica.AcksAll,
			Reply: func(_ replica.Produced, err error) { answers <- err },
		})
		if n == 0 {
			<-syncing
		}
	}
	require.Empty(t, answers)
	close(slowDisk)
	for range writes {
		require.NoError(t, <-answers)
	}
	// A tick among the writes divides them in two.
	require.LessOrEqual(t, syncs.Load(), int32(3))
}

func TestWipedBrokersRejoinUnderTheirIDs(t *testing.T) {
	r := startRig(t, 3)
	r.create("t", all)
	cluster := r.running[1].Catalog().Current().Cluster.ID
	load := r.load("t")
	// After the second, the quorum would be lost had the first not got its vote back.
	for _, n := range all {
		r.kill(n)
		require.NoError(t, os.RemoveAll(r.options[n].DataDir))
		r.start(n)
		require.Equal(t, cluster, r.running[n].Catalog().Current().Cluster.ID)
		r.awaitISR("t", all...)
		load.awaitProgress()
	}
	load.verify()
	r.awaitSameLogs("t", all...)
}

func TestRestoredBackupRejoinsAsAMemberThatMayHaveLostData(t *testing.T) {
	r := startRig(t, 3)
	r.create("t", []id{1, 2})
	r.write("t", "in the backup")
	dir, backup := r.options[1].DataDir, t.TempDir()
	r.stop(1)
	require.NoError(t, os.CopyFS(backup, os.DirFS(dir)))
	r.start(1)
	r.awaitISR("t", 1, 2)
	r.write("t", "after the backup")
	r.stop(2)
	r.awaitISR("t", 1)

	r.stop(1)
	require.NoError(t, errors.Join(os.RemoveAll(dir), os.CopyFS(dir, os.DirFS(backup))))
	r.start(1, 2)
	r.awaitLog("rejoining as a new member")
	r.awaitISR("t", 1, 2)
	r.expect("t", "in the backup", "after the backup")
}

func TestDamagedReplicaDoesNotLeadAndIsRepairedFromItsPeer(t *testing.T) {
	t.Parallel()
	for name, harm := range map[string]func(folder string) error{
		"a truncated segment": func(folder string) error { return os.Truncate(filepath.Join(folder, firstSegment), 80) },
		"a missing folder":    os.RemoveAll,
		"an emptied folder":   func(folder string) error { return errors.Join(os.RemoveAll(folder), os.Mkdir(folder, 0o700)) },
		"files cut to nothing": func(folder string) error {
			paths, err := filepath.Glob(filepath.Join(folder, "*"))
			for _, path := range paths {
				err = errors.Join(err, os.Truncate(path, 0))
			}
			return err
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := startRig(t, 3)
			r.create("t", []id{1, 2})
			r.write("t", "a", "b", "c")
			r.stop(2)
			r.stop(1)
			require.NoError(t, harm(r.folder(1, "t")))

			// It is eligible, and so elected, before it has looked at its log.
			r.start(1)
			r.awaitLog("offline", "broker 1 may have lost data")
			require.Equal(t, []id{2}, r.awaitLeader("t", catalog.NoBroker).Eligible)
			r.start(2)
			r.awaitISR("t", 1, 2)
			r.awaitSameLogs("t", 1, 2)
			r.expect("t", "a", "b", "c")
		})
	}
}

func TestTornTailIsDroppedAndTheReplicaStaysTrusted(t *testing.T) {
	r := startRig(t, 1)
	r.create("t", []id{1})
	r.write("t", "a")
	r.kill(1)
	whole := r.segment(1, "t")
	require.NoError(t, os.WriteFile(filepath.Join(r.folder(1, "t"), firstSegment), append(whole, whole[:30]...), 0o600))
	r.start(1)
	r.write("t", "b")
	r.expect("t", "a", "b")
	require.False(t, r.logged("may have lost"))
}

func TestReplicaWhoseFilesFailHandsOnItsLeadershipAndNoOtherDoes(t *testing.T) {
	r, disks := startOnMemory(t)
	r.create("broken", all)
	r.create("sound", all)
	broken, sound := r.load("broken"), r.load("sound")
	disks[1].SetFault(func(_ disktest.Operation, path string) error {
		if strings.Contains(path, "broken-0") {
			return errors.New("input/output error")
		}
		return nil
	})
	r.awaitISR("broken", 2, 3)
	r.awaitLog("election", "the disk of broker 1 has failed", "input/output error")
	broken.awaitProgress()
	sound.verify()
	require.Zero(t, r.awaitLeader("sound", 1).LeaderEpoch)

	disks[1].SetFault(nil)
	r.awaitISR("broken", all...)
	broken.verify()
}
