package log

import (
	"bytes"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"slices"
	"syscall"
	"time"

	"github.com/troupe/troupe/partitions/batch"
	"github.com/troupe/troupe/partitions/disk"
)

// Scrub is one pass over a log's files, as far as the log reached when it began. It
// goes in steps: NextStep, then Run on any goroutine, then FinishStep.
type Scrub struct {
	folder *folder
	until  batch.Offset

	// at is where the next step starts, if the log still has that segment in that era.
	at boundary
	audit
	era    *era
	sealed bool

	// These belong to one step. The last has no segment, and checks the log's own files.
	stepBytes  int64
	companions []companion
	unsound    []string
	read       int64
	err        error
}

// companion is a file beside the segments, whose content the log can make again.
type companion struct {
	name string
	// sound is given nothing for a file that is missing. It may run on any goroutine.
	sound   func(content []byte) bool
	rebuild func() error
}

// ScrubReport says what one step found.
type ScrubReport struct {
	BytesRead int64
	// Rebuilt names the files that were damaged, and have been made again.
	Rebuilt []string
	// Unreadable is for NoticeDamage: the disk cannot return some of a segment. The
	// pass goes on with the next.
	Unreadable error
	Finished   bool
}

// Scrub begins a pass.
func (l *Log) Scrub() *Scrub {
	return &Scrub{folder: l.folder, until: l.EndOffset(), at: boundary{offset: l.bounds.Base}}
}

// NextStep prepares a step that reads about so many bytes of batches.
func (l *Log) NextStep(j *Scrub, stepBytes int64, now time.Time) {
	j.stepBytes, j.unsound, j.read, j.err = stepBytes, nil, 0, nil
	left := l.segmentsFrom(j.at.offset)
	if len(left) == 0 || j.at.offset >= j.until {
		j.audit, j.companions = audit{}, l.companions()
		return
	}
	s := left[0]
	if s != j.segment || l.era != j.era {
		j.at = boundary{offset: s.base}
	}
	j.audit, j.era, j.sealed, j.companions = l.auditOf(s), l.era, s != l.active(), l.companionsOf(s, timestampOf(now))
}

// Run does a step.
func (j *Scrub) Run() {
	if j.segment != nil {
		if j.err = j.checkBatches(); errors.Is(j.err, syscall.EIO) {
			j.err = j.checkBatches() // One failure may be the cable's, and is not worth a copy of the log.
		}
		if j.err != nil || j.at.offset < min(j.end.offset, j.until) {
			return
		}
	}
	for _, file := range j.companions {
		content, err := j.folder.read(file.name)
		if j.read += int64(len(content)); err != nil || !file.sound(content) {
			j.unsound = append(j.unsound, file.name)
		}
	}
}

func (j *Scrub) checkBatches() error {
	// By its name, since an open file can be read long after it has been removed.
	name := fileName(j.segment.base, logSuffix)
	size, err := disk.FileSize(j.folder.files, j.folder.pathOf(name))
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return &damageError{segment: j.segment.base, cause: errors.New("the file is missing")}
	case err != nil:
		return err
	case size < j.end.position:
		return &damageError{segment: j.segment.base, position: size, cause: fmt.Errorf("the file ends there, and had %d bytes", j.end.position)}
	case size > j.end.position && j.sealed:
		j.unsound = append(j.unsound, name)
	}
	from := j.at.position
	j.at, err = j.check(j.at, from+j.stepBytes)
	j.read += j.at.position - from
	return err
}

// FinishStep takes in a step that has run. It fails as Read does for damage.
func (l *Log) FinishStep(j *Scrub, now time.Time) (report ScrubReport, err error) {
	report = ScrubReport{BytesRead: j.read, Finished: j.segment == nil}
	switch {
	case l.failure != nil:
		return report, l.failure
	case j.segment != nil && (l.era != j.era || !slices.Contains(l.segments, j.segment)):
		return report, nil // Its files changed while they were read.
	case errors.Is(j.err, syscall.EIO):
		report.Unreadable = &damageError{segment: j.segment.base, position: j.at.position, cause: j.err}
		j.at = j.end
		return report, nil
	case j.err != nil:
		return report, l.noticeDamage(j.err)
	case len(j.unsound) == 0:
		return report, nil
	}
	// The step may only have met a file that was being replaced, so each is read again.
	files := l.companions()
	if s := j.segment; s != nil {
		files = append(l.companionsOf(s, timestampOf(now)), companion{
			name: fileName(s.base, logSuffix), rebuild: func() error { return s.file.Truncate(s.Size) },
		})
	}
	for _, file := range files {
		if !slices.Contains(j.unsound, file.name) || file.sound != nil && l.holds(file) {
			continue
		}
		if file.name != stateName { // That is where a change is announced.
			err = l.beginChange()
		}
		if err == nil {
			err = file.rebuild()
		}
		if err != nil {
			return report, l.noticeDamage(err)
		}
		report.Rebuilt = append(report.Rebuilt, file.name)
	}
	return report, nil
}

func (l *Log) holds(file companion) bool {
	content, err := l.folder.read(file.name)
	return err == nil && file.sound(content)
}

// companions lists the files that describe the whole log.
func (l *Log) companions() (files []companion) {
	equals := func(want []byte) func([]byte) bool {
		return func(content []byte) bool { return bytes.Equal(content, want) }
	}
	if len(l.epochs) > 0 {
		files = append(files, companion{epochsName, equals(l.epochs.encode()), func() error { return l.saveEpochs(l.epochs) }})
	}
	if l.state.Bounded {
		files = append(files, companion{boundsName, equals(l.bounds.encode()), func() error { return l.writeBounds(l.bounds) }})
	}
	if l.state.file != nil {
		files = append(files, companion{stateName, isSealed[state], func() error {
			l.state.release()
			l.state.file = nil
			return l.state.write(l.folder)
		}})
	}
	return files
}

func isSealed[T any](content []byte) bool {
	_, ok := unseal[T](content)
	return ok
}

// companionsOf lists the files that describe one segment.
func (l *Log) companionsOf(s *segment, now batch.Timestamp) (files []companion) {
	for _, offset := range l.snapshots {
		if s.base < offset && offset <= s.End {
			files = append(files, companion{fileName(offset, snapshotSuffix), isSnapshot, func() error { return l.retakeSnapshot(s, offset, now) }})
		}
	}
	ensureIndexes := func() error { return l.ensureIndexes(s) }
	files = append(files, s.offsets.companion(ensureIndexes), s.times.companion(ensureIndexes), s.aborts.companion(func() error { return l.ensureAborts(s) }))
	if s.summarized {
		files = append(files, companion{fileName(s.base, summarySuffix), isSealed[summary], func() error {
			s.summarized = false
			return l.summarize(s)
		}})
	}
	return files
}

// companion takes what checks the index, and rebuilds it if it must.
func (x *index) companion(ensure func() error) companion {
	written := x.written
	sound := func(content []byte) bool {
		return int64(len(content)) >= written.Size && crc32.Checksum(content[:written.Size], castagnoli) == written.CRC
	}
	return companion{x.name, sound, func() error {
		_ = x.file.Close() // It may be open on a file that has been removed.
		x.file, x.verified = x.folder.handle(x.name), false
		if err := x.folder.createFile(x.name); err != nil { // The old blocks may be unreadable.
			return err
		}
		return ensure()
	}}
}

func isSnapshot(content []byte) bool {
	_, ok := decodeProducers(content)
	return ok
}

func (l *Log) retakeSnapshot(s *segment, offset batch.Offset, now batch.Timestamp) error {
	if at, listed := slices.BinarySearch(l.snapshots, offset); listed {
		if err := l.removeSnapshot(at); err != nil {
			return err
		}
	}
	producers, err := l.producersAt(offset, now)
	if err != nil {
		return err
	}
	if err := l.folder.replace(fileName(offset, snapshotSuffix), producers.encode(), false); err != nil {
		return err
	}
	at, _ := slices.BinarySearch(l.snapshots, offset)
	l.snapshots, s.settled = slices.Insert(l.snapshots, at, offset), false
	return nil
}
