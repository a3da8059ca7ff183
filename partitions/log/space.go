package log

import (
	"errors"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/troupe/troupe/partitions/disk"
)

// Dispensable reports whether a log that cannot write to a file can still be opened,
// read, trimmed and closed.
func Dispensable(path string) bool {
	_, suffix := parseFileName(strings.TrimSuffix(filepath.Base(path), disk.TemporarySuffix))
	return suffix == logSuffix || suffix == snapshotSuffix || suffix == summarySuffix
}

// ifRoom takes the outcome of a write that only spares the next Open some reading.
func ifRoom(err error) error {
	if errors.Is(err, syscall.ENOSPC) {
		return nil
	}
	return err
}
