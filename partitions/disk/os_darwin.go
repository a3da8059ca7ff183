package disk

import (
	"os"

	"golang.org/x/sys/unix"
)

// BootID names this run of the kernel, and so the life of its page cache. It
// is "" if unknown.
func BootID() string {
	id, err := unix.Sysctl("kern.bootsessionuuid")
	if err != nil {
		return ""
	}
	return id
}

// syncData uses F_FULLFSYNC, by way of package os: nothing less reaches past
// the drive's cache on macOS.
func syncData(file *os.File) error { return file.Sync() }

func blockSize(stats *unix.Statfs_t) int64 { return int64(stats.Bsize) }
