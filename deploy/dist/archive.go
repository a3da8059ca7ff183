package main

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"debug/buildinfo"
	"errors"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"time"
)

const programName = "troupe"

// contents are an archive's files, by their paths in it.
type contents map[string][]byte

// copy puts files into one folder of the archive, under their own names.
func (c contents) copy(folder string, files ...string) (err error) {
	for _, file := range files {
		if c[path.Join(folder, filepath.Base(file))], err = os.ReadFile(file); err != nil {
			return err
		}
	}
	return nil
}

// pack takes no order, owner, mode or time from this machine.
func (c contents) pack(modified time.Time) ([]byte, error) {
	var packed bytes.Buffer
	compressor := gzip.NewWriter(&packed)
	archive := tar.NewWriter(compressor)
	for _, name := range slices.Sorted(maps.Keys(c)) {
		header := tar.Header{Name: name, Size: int64(len(c[name])), Mode: 0o644, ModTime: modified}
		if name == programName {
			header.Mode = 0o755
		}
		if err := archive.WriteHeader(&header); err != nil {
			return nil, err
		}
		if _, err := archive.Write(c[name]); err != nil {
			return nil, err
		}
	}
	err := errors.Join(archive.Close(), compressor.Close())
	return packed.Bytes(), err
}

// commitTime dates a build from outside a clone in 2000, since tar complains of 1970.
func commitTime(recorded *buildinfo.BuildInfo) time.Time {
	for _, setting := range recorded.Settings {
		if at, err := time.Parse(time.RFC3339, setting.Value); setting.Key == "vcs.time" && err == nil {
			return at
		}
	}
	return time.Date(2000, time.January, 1, 0, 0, 0, 0, time.UTC)
}
