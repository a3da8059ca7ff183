package disk

import (
	"errors"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// BootID names this run of the kernel, and so the life of its page cache. It
// is "" if unknown.
func BootID() string {
	id, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	if err != nil {
		return ""
	}
	return strings.TrimSpace(string(id))
}

// syncData uses fdatasync, which spares the journal a change of times.
func syncData(file *os.File) error {
	raw, err := file.SyscallConn()
	if err != nil {
		return err
	}
	var failure error
	err = raw.Control(func(fd uintptr) {
		for failure = unix.EINTR; errors.Is(failure, unix.EINTR); {
			failure = unix.Fdatasync(int(fd))
		}
	})
	if failure != nil {
		return &os.PathError{Op: "fdatasync", Path: file.Name(), Err: failure}
	}
	return err
}

// blockSize is the unit of the counts, which on some file systems is not Bsize.
func blockSize(stats *unix.Statfs_t) int64 { return stats.Frsize }
