// Package watched follows small text files that an operator may replace while the process runs.
package watched

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	// Interval is how long callers go by what the files last held.
	Interval = time.Second
	// maxBytes is several times the bundle of all public certificate authorities.
	maxBytes = 4 << 20
)

// File is one to follow. With no Path, its text is "".
type File struct {
	Path string
	// Flag is set for a file that holds a secret. It stands for a Path that cannot be read, which may be that secret, given by mistake.
	Flag string
}

func (f File) unreadable(kind string, err error) error {
	if failed, ok := errors.AsType[*fs.PathError](err); ok && f.Flag != "" {
		return fmt.Errorf("cannot read the file that %s names: %w", f.Flag, failed.Err)
	}
	return fmt.Errorf("cannot read a %s file: %w", kind, err)
}

// Files is what some files meant when they were last sound. It is safe for concurrent use.
type Files[Meaning any] struct {
	// kind is a word for the files, in messages.
	kind   string
	files  []File
	parse  func(texts []string) (Meaning, error)
	logger *slog.Logger

	mu       sync.Mutex
	lookedAt time.Time
	// texts is nil before the first reading.
	texts   []string
	meaning Meaning
	// complaint is what has been logged of the files as they are now.
	complaint string
	checks    []func(Meaning)
}

// Open reads the files, and gives parse a text for each, with no byte order mark and with "\n" for
// any system's line ends.
func Open[Meaning any](kind string, files []File, parse func(texts []string) (Meaning, error), logger *slog.Logger) (*Files[Meaning], error) {
	f := &Files[Meaning]{kind: kind, files: files, parse: parse, logger: logger}
	if _, err := f.look(); err != nil {
		return nil, err
	}
	return f, nil
}

// Current returns what the files mean. Files that are not sound change nothing, since two that
// belong together, such as a certificate and its key, are seldom replaced in one step.
func (f *Files[Meaning]) Current() Meaning {
	f.mu.Lock()
	defer f.mu.Unlock()
	if time.Since(f.lookedAt) < Interval {
		return f.meaning
	}
	switch changed, err := f.look(); {
	case err == nil:
		if f.complaint = ""; changed {
			f.logger.Info("the " + f.kind + " files have changed, and are now in use")
			for _, check := range f.checks {
				check(f.meaning)
			}
		}
	case err.Error() != f.complaint:
		f.complaint = err.Error()
		f.logger.Warn("keeping the earlier "+f.kind+" files", "cause", err)
	}
	return f.meaning
}

// Check shows check what the files mean now, and after each change. It must not call f.
func (f *Files[Meaning]) Check(check func(Meaning)) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.checks = append(f.checks, check)
	check(f.meaning)
}

// look compares contents and not times, which a copy or a swapped link may keep.
func (f *Files[Meaning]) look() (changed bool, err error) {
	f.lookedAt = time.Now()
	texts := make([]string, len(f.files))
	for i, file := range f.files {
		if f.texts != nil && isStream(file.Path) {
			texts[i] = f.texts[i]
		} else if texts[i], err = Read(file.Path); err != nil {
			return false, file.unreadable(f.kind, err)
		}
	}
	if slices.Equal(texts, f.texts) {
		return false, nil
	}
	meaning, err := f.parse(texts)
	if err != nil {
		return false, err
	}
	f.texts, f.meaning = texts, meaning
	return true, nil
}

// isStream is true of a shell's <(command), which can be read only once. A second try might wait for ever.
func isStream(path string) bool {
	info, err := os.Stat(path)
	return err == nil && !info.Mode().IsRegular()
}

// Read returns a file's text as Open would, for one that is not to be followed.
func Read(path string) (string, error) {
	if path == "" {
		return "", nil
	}
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), maxBytes+1))
	if len(text) > maxBytes {
		return "", fmt.Errorf("%q is over %d MiB; check that it is the right file", path, maxBytes>>20)
	}
	return strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(text)), err
}
