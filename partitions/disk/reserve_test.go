package disk_test

import (
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/troupe/troupe/partitions/disk"
	"github.com/troupe/troupe/partitions/disk/disktest"
)

const (
	reserveBytes = 128 << 10
	ballastBytes = reserveBytes / 4
)

func isRecords(path string) bool { return strings.Contains(path, ".log") }

func newReserve(t *testing.T) (*disk.Reserve, *disktest.Memory) {
	memory := disktest.NewMemory()
	reserve := disk.NewReserve(memory, "/", reserveBytes, isRecords)
	require.False(t, isFull(t, reserve))
	require.EqualValues(t, ballastBytes, memory.Used())
	return reserve, memory
}

func isFull(t *testing.T, reserve *disk.Reserve) bool {
	full, _, err := reserve.Review()
	require.NoError(t, err)
	return full
}

func TestVolumeStaysFullUntilAnEighthMoreThanTheReserveIsFree(t *testing.T) {
	reserve, memory := newReserve(t)
	var found []bool
	for _, free := range []int64{reserveBytes, reserveBytes - 1, reserveBytes*9/8 - 1, reserveBytes * 9 / 8, reserveBytes} {
		memory.SetCapacity(memory.Used() + free)
		found = append(found, isFull(t, reserve))
	}
	require.Equal(t, []bool{false, true, true, false, false}, found)
}

func TestRecordsGetHalfOfTheBallastAndOtherFilesTheRest(t *testing.T) {
	reserve, memory := newReserve(t)
	fill := func(path string) int64 {
		file, err := reserve.Create(path)
		require.NoError(t, err)
		for size := int64(0); ; size += 1 << 10 {
			memory.SetCapacity(memory.Used()) // Another program takes whatever is free.
			if _, err := file.WriteAt(make([]byte, 1<<10), size); err != nil {
				require.ErrorIs(t, err, syscall.ENOSPC)
				return size
			}
		}
	}
	require.EqualValues(t, ballastBytes/2, fill("/0.log"))
	require.EqualValues(t, ballastBytes/2, fill("/bounds"))

	memory.SetCapacity(memory.Used() + 100)
	require.True(t, isFull(t, reserve))
	require.ErrorIs(t, disk.WriteAtomic(reserve, "/1.log", []byte("r"), false), syscall.ENOSPC)
	require.NoError(t, disk.WriteAtomic(reserve, "/epochs", []byte("e"), false))

	memory.SetCapacity(disktest.Unlimited)
	require.False(t, isFull(t, reserve))
	require.NoError(t, disk.WriteAtomic(reserve, "/1.log", []byte("r"), false))
	size, err := disk.FileSize(memory, "/ballast")
	require.NoError(t, err)
	require.EqualValues(t, ballastBytes, size)
}

func TestBallastIsKeptWhenItIsNotBytesThatAreLacking(t *testing.T) {
	reserve, memory := newReserve(t)
	memory.FailNext(disktest.Create, disk.TemporarySuffix, syscall.ENOSPC)
	require.ErrorIs(t, disk.WriteAtomic(reserve, "/bounds", nil, false), syscall.ENOSPC)
	require.EqualValues(t, ballastBytes, memory.Used())
}

func TestRemovedFileKeepsItsRoomUntilItIsClosed(t *testing.T) {
	memory := disktest.NewMemory()
	require.NoError(t, disk.WriteAtomic(memory, "/a", make([]byte, 10), false))
	file, err := memory.Open("/a")
	require.NoError(t, err)
	require.NoError(t, memory.Remove("/a"))
	require.EqualValues(t, 10, memory.Used())
	require.NoError(t, file.Close())
	require.Zero(t, memory.Used())
}

func TestRealFilesKeepTheirDescriptorsForSendfile(t *testing.T) {
	dir := t.TempDir()
	reserve := disk.NewReserve(disk.OS, dir, reserveBytes, isRecords)
	require.False(t, isFull(t, reserve))
	file, err := reserve.Create(filepath.Join(dir, "0.log"))
	require.NoError(t, err)
	require.Implements(t, (*syscall.Conn)(nil), file)
	require.NoError(t, file.Close())
}
