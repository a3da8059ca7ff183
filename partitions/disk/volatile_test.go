package disk_test

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/troupe/troupe/partitions/disk"
	"github.com/troupe/troupe/partitions/disk/disktest"
)

func TestLossOfPowerLeavesEachFileAsItWasSynced(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		volume := disk.NewVolatile(disktest.NewMemory(), "/data")
		require.NoError(t, disk.MkdirAll(volume, "/data/folder"))
		paths := rapid.SampledFrom([]string{"/data/a", "/data/folder/a", "/data/folder/b"})
		synced := map[string][]byte{}
		use := func(t *rapid.T, do func(path string, file disk.File, content []byte) error) {
			path := paths.Draw(t, "path")
			content, err := disk.ReadFile(volume, path)
			if errors.Is(err, fs.ErrNotExist) {
				t.Skip("no such file yet, so rapid draws another step")
			}
			require.NoError(t, err)
			file, err := volume.Open(path)
			require.NoError(t, err)
			require.NoError(t, do(path, file, content))
			require.NoError(t, file.Close())
		}
		t.Repeat(map[string]func(*rapid.T){
			"replace": func(t *rapid.T) {
				path, data, sync := paths.Draw(t, "path"), []byte(rapid.StringN(1, 8, 8).Draw(t, "data")), rapid.Bool().Draw(t, "sync")
				require.NoError(t, disk.WriteAtomic(volume, path, data, sync))
				if synced[path] = nil; sync {
					synced[path] = data
				}
			},
			"write": func(t *rapid.T) {
				use(t, func(_ string, file disk.File, content []byte) error {
					_, err := file.WriteAt([]byte(rapid.StringN(1, 8, 8).Draw(t, "data")), rapid.Int64Range(0, int64(len(content))).Draw(t, "at"))
					return err
				})
			},
			"truncate": func(t *rapid.T) {
				use(t, func(path string, file disk.File, content []byte) error {
					size := rapid.IntRange(0, len(content)).Draw(t, "size")
					synced[path] = synced[path][:min(size, len(synced[path]))]
					return file.Truncate(int64(size))
				})
			},
			"sync": func(t *rapid.T) {
				use(t, func(path string, file disk.File, content []byte) error {
					synced[path] = content
					return file.Sync()
				})
			},
			"remove a folder": func(t *rapid.T) {
				require.NoError(t, volume.RemoveAll("/data/folder"))
				require.NoError(t, volume.Mkdir("/data/folder"))
				maps.DeleteFunc(synced, func(path string, _ []byte) bool { return path != "/data/a" })
			},
			"lose power": func(t *rapid.T) {
				_, err := volume.LosePower()
				require.NoError(t, err)
				for _, path := range slices.Sorted(maps.Keys(synced)) {
					content, err := disk.ReadFile(volume, path)
					require.NoError(t, err)
					require.Equal(t, string(synced[path]), string(content), path)
				}
			},
		})
	})
}

func TestLossOfPowerCutsRealFilesAndChangesTheBootForGood(t *testing.T) {
	t.Chdir(t.TempDir())
	require.NoError(t, os.WriteFile("log", []byte("found"), 0o600))
	volume := disk.NewVolatile(disk.OS, ".")
	file, err := volume.Open(filepath.Join(".", "log"))
	require.NoError(t, err)
	require.Implements(t, new(syscall.Conn), file, "sendfile needs the descriptor")
	_, err = file.WriteAt([]byte(" and added"), 5)
	require.NoError(t, err)
	require.NoError(t, file.Close())

	boots := []string{disk.BootIDOf(disk.OS, ".", "kernel")}
	for _, unsynced := range []int64{10, 0} {
		lost, err := volume.LosePower()
		require.NoError(t, err)
		require.Equal(t, unsynced, lost)
		boot := disk.BootIDOf(disk.OS, ".", "kernel")
		require.NotContains(t, boots, boot)
		boots = append(boots, boot)
	}
	content, err := os.ReadFile("log")
	require.NoError(t, err)
	require.Equal(t, "found", string(content))
	require.Empty(t, disk.BootIDOf(disk.OS, ".", ""), "an unknown boot stays unknown")
}
