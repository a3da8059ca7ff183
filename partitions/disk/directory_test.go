package disk_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/troupe/troupe/partitions/disk"
)

func open(t *testing.T, path, bootID string) *disk.Directory {
	directory, err := disk.OpenDirectory(disk.OS, path, 1, bootID)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, directory.Close(false)) })
	return directory
}

func contents(t *testing.T, path string) map[string]string {
	entries, err := os.ReadDir(path)
	require.NoError(t, err)
	files := map[string]string{}
	for _, entry := range entries {
		data, err := os.ReadFile(filepath.Join(path, entry.Name()))
		require.NoError(t, err)
		files[entry.Name()] = string(data)
	}
	return files
}

func TestBootIDIsKnownAndSteady(t *testing.T) {
	first := disk.BootID()
	require.NotEmpty(t, first)
	require.Equal(t, first, disk.BootID())
}

func TestADirectoryKeepsItsCluster(t *testing.T) {
	path := filepath.Join(t.TempDir(), "new", "data")
	directory := open(t, path, "a")
	require.Empty(t, directory.ClusterID())
	require.False(t, directory.MayHaveLostData())
	require.NoError(t, directory.SetClusterID("first"))
	require.NoError(t, directory.Close(true))
	require.Error(t, directory.MarkPossibleLoss())

	directory = open(t, path, "a")
	require.Equal(t, "first", directory.ClusterID())
	require.ErrorContains(t, directory.SetClusterID("second"), `belongs to cluster "first"`)
}

func TestOnlyAnUncleanStopUnderAnotherBootMayLoseData(t *testing.T) {
	for _, c := range []struct {
		before, after string
		clean, lost   bool
	}{
		{"a", "a", false, false}, {"a", "b", true, false}, {"", "", true, false},
		{"a", "b", false, true}, {"a", "", false, true}, {"", "", false, true},
	} {
		path := t.TempDir()
		require.NoError(t, open(t, path, c.before).Close(c.clean))
		require.Equal(t, c.lost, open(t, path, c.after).MayHaveLostData(), "%+v", c)
	}
}

func TestTheMarkOutlastsRestartsUntilCleared(t *testing.T) {
	path := t.TempDir()
	directory := open(t, path, "a")
	require.NoError(t, directory.MarkPossibleLoss())
	require.NoError(t, directory.Close(true))
	directory = open(t, path, "a")
	require.True(t, directory.MayHaveLostData())
	require.NoError(t, directory.ClearPossibleLoss())
	require.NoError(t, directory.Close(false))
	require.False(t, open(t, path, "a").MayHaveLostData())
}

func TestALockedDirectoryIsRefused(t *testing.T) {
	path := t.TempDir()
	open(t, path, "a")
	_, err := disk.OpenDirectory(disk.OS, path, 1, "a")
	require.ErrorContains(t, err, "locked by another process; stop that broker")
}

func TestADirectoryThatIsNotOursIsRefusedAndLeftAlone(t *testing.T) {
	for _, c := range []struct{ name, content, message string }{
		{"notes\n.txt", "", `is not Troupe's: it holds "notes\n.txt"`},
		{"meta.properties", "", "belongs to Apache Kafka"},
		{"troupe.json", `{"format":1,"broker_id":2}`, "belongs to broker 2, not 1; start it as broker 2"},
		{"troupe.json", `{"broker_id":"one","format":2}`, "uses format 2 but this broker reads up to 1"},
		{"troupe.json", `{"form`, "has a damaged troupe.json"},
	} {
		path := t.TempDir()
		require.NoError(t, os.WriteFile(filepath.Join(path, c.name), []byte(c.content), 0o600))
		_, err := disk.OpenDirectory(disk.OS, path, 1, "a")
		require.ErrorContains(t, err, c.message)
		require.NotContains(t, err.Error(), "\n")
		require.Equal(t, map[string]string{c.name: c.content}, contents(t, path))
	}
}

func TestANewerFormatHasItsOwnError(t *testing.T) {
	path := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(path, "troupe.json"), []byte(`{"format":7}`), 0o600))
	_, err := disk.OpenDirectory(disk.OS, path, 1, "a")
	require.Equal(t, &disk.NewerFormatError{Path: path, Found: 7, Supported: 1}, err)
}

func TestAFreshVolumeCountsAsEmpty(t *testing.T) {
	path := t.TempDir()
	require.NoError(t, os.Mkdir(filepath.Join(path, "lost+found"), 0o700))
	require.NoError(t, os.WriteFile(filepath.Join(path, ".DS_Store"), nil, 0o600))
	require.Equal(t, path, open(t, path, "a").Path())
}

func TestAPathThatCannotBeWrittenIsRefused(t *testing.T) {
	file := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(file, nil, 0o600))
	for _, path := range []string{file, filepath.Join(file, "below")} {
		_, err := disk.OpenDirectory(disk.OS, path, 1, "a")
		require.ErrorContains(t, err, "is not writable: not a directory; choose a directory")
	}
}
