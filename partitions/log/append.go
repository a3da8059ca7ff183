package log

import (
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/troupe/troupe/partitions/batch"
)

// ErrInvalidRun reports replicated bytes that cannot continue the log.
var ErrInvalidRun = errors.New("the replicated batches do not continue the log")

// snapshotInterval bounds the bytes that a restart or a truncation reads again.
const snapshotInterval = 32 << 20

// Append stores a leader's batch, which must have been verified and assigned
// EndOffset. It does not keep b. If it fails, the batch is not stored.
func (l *Log) Append(b batch.Batch, now time.Time) error {
	h := b.Header()
	if err := checkContinues(&h, l.EndOffset(), l.LatestEpoch(), Gaps{}); err != nil {
		panic(fmt.Sprintf("log %s: %v", l.folder.path, err))
	}
	return l.store(b, timestampOf(now))
}

// AppendReplicated stores a run of whole batches that was read, from EndOffset,
// in a log with these gaps. It stores none if any is invalid. If a write fails,
// EndOffset says how many were stored. It does not keep run.
func (l *Log) AppendReplicated(run []byte, source Gaps, now time.Time) error {
	if l.MissesTombstones(source) {
		return fmt.Errorf("%w: tombstones below offset %d are gone, and the log ends at %d", ErrInvalidRun, source.Purged, l.EndOffset())
	}
	run = trimStandIn(run, l.EndOffset())
	if err := checkRun(run, l.EndOffset(), l.lastRecordsEpoch(), source); err != nil {
		// The cause is flattened: its Kafka code was not earned by any client.
		return fmt.Errorf("%w: %s", ErrInvalidRun, err.Error())
	}
	if err := l.inheritGaps(source); err != nil {
		return err
	}
	return l.store(run, timestampOf(now))
}

func timestampOf(t time.Time) batch.Timestamp { return batch.Timestamp(t.UnixMilli()) }

func checkRun(run []byte, end batch.Offset, epoch batch.LeaderEpoch, gaps Gaps) error {
	for len(run) > 0 {
		b, rest, err := batch.Next(run)
		if err != nil {
			return err
		}
		h := b.Header()
		if err := errors.Join(verify(b, &h), checkContinues(&h, end, epoch, gaps)); err != nil {
			return err
		}
		run, end, epoch = rest, h.EndOffset(), h.LeaderEpoch
	}
	return nil
}

// checkContinues checks the fields that a batch's checksum does not cover.
func checkContinues(h *batch.Header, end batch.Offset, epoch batch.LeaderEpoch, gaps Gaps) error {
	// No gap is wider than the segment that it was made in.
	afterGap := end < h.BaseOffset && h.EndOffset() <= gaps.Below && h.EndOffset()-1-end <= math.MaxInt32
	switch {
	case h.BaseOffset != end && !afterGap || h.EndOffset() <= h.BaseOffset:
		return fmt.Errorf("a batch of offsets [%d, %d) follows end offset %d", h.BaseOffset, h.EndOffset(), end)
	case h.LeaderEpoch < max(epoch, 0):
		return fmt.Errorf("a batch of leader epoch %d follows epoch %d", h.LeaderEpoch, epoch)
	}
	return nil
}

// store writes checked batches, in one write for each segment and epoch.
func (l *Log) store(run []byte, now batch.Timestamp) error {
	for len(run) > 0 {
		first := batch.Batch(run).Header()
		if err := l.prepareFor(&first, now); err != nil {
			return err
		}
		s, length := l.active(), first.Size
		for length < len(run) {
			h := batch.Batch(run[length:]).Header()
			if h.LeaderEpoch != first.LeaderEpoch || l.overflows(s, s.Size+int64(length), &h) {
				break
			}
			length += h.Size
		}
		if err := l.write(s, run[:length], now); err != nil {
			return err
		}
		run = run[length:]
	}
	return nil
}

// prepareFor does all the upkeep that is due before a batch is written, so that
// nothing can fail once it has been.
func (l *Log) prepareFor(h *batch.Header, now batch.Timestamp) error {
	if err := l.beginChange(); err != nil {
		return err
	}
	l.producers.sweep(now, l.settings)
	var err error
	switch {
	case len(l.segments) == 0 || l.mustRoll(l.active(), h, now):
		err = l.roll()
	case l.bytesSinceSnapshot >= snapshotInterval:
		err = l.checkpoint()
	default:
		err = l.active().flushFullIndexes()
	}
	if err != nil {
		return err
	}
	return l.enterEpoch(h.LeaderEpoch)
}

// mustRoll judges a segment's age by the broker's clock. Kafka goes by record
// timestamps, which lets clients with scattered ones roll on every batch.
func (l *Log) mustRoll(s *segment, h *batch.Header, now batch.Timestamp) bool {
	aged := int64(now-s.firstAppend) > l.settings.SegmentTime.Milliseconds()
	return s.Size > 0 && (aged || l.overdue(s.firstAppend, now) || l.overflows(s, s.Size, h))
}

// overflows reports whether a batch at a position would pass segment.bytes, or
// the 31 bits that an index has for positions and relative offsets.
func (l *Log) overflows(s *segment, position int64, h *batch.Header) bool {
	return position+int64(h.Size) > min(l.settings.SegmentBytes, math.MaxInt32) ||
		h.EndOffset()-1-s.base > math.MaxInt32
}

func (l *Log) roll() error {
	if err := l.checkpoint(); err != nil {
		return err
	}
	s := newSegment(l.folder, l.EndOffset())
	if err := s.forget(); err != nil {
		return err
	}
	if err := l.folder.createFile(fileName(s.base, logSuffix)); err != nil {
		// Batches may yet go to the old segment, past the base of this one.
		if removeErr := l.folder.remove(fileName(s.base, logSuffix)); removeErr != nil {
			return l.fail(err)
		}
		return err
	}
	l.segments = append(l.segments, s)
	l.tail.reset()
	l.state.ActiveBase = s.base
	return l.state.save(l.folder)
}

func (l *Log) write(s *segment, run []byte, now batch.Timestamp) error {
	if _, err := s.file.WriteAt(run, s.Size); err != nil {
		// What did get written would follow a shorter batch as garbage.
		if undoErr := s.file.Truncate(s.Size); undoErr != nil {
			return l.fail(err)
		}
		return err
	}
	if s.Size == 0 {
		s.firstAppend = now
	}
	s.lastAppend = now
	l.bytesSinceSnapshot += int64(len(run))
	for len(run) > 0 {
		h := batch.Batch(run).Header()
		start := s.boundary()
		s.note(&h, l.settings.IndexIntervalBytes)
		l.tail.add(start, s.boundary())
		if entry, aborts := l.producers.apply(&h, run[:h.Size], now, l.settings.ProducerIDExpiration); aborts {
			s.aborts.add(entry)
		}
		run = run[h.Size:]
	}
	s.aborts.OpenSince = l.producers.oldest()
	return nil
}

// checkpoint saves, unsynced, all that spares recovery from reading the log up
// to its present end. The snapshot goes first: a summary that is ahead of every
// snapshot is of no use.
func (l *Log) checkpoint() error {
	if len(l.segments) == 0 {
		return nil
	}
	if err := l.takeSnapshot(); err != nil {
		return err
	}
	if err := l.summarize(l.active()); err != nil {
		return err
	}
	l.bytesSinceSnapshot = 0
	return l.pruneSnapshots()
}
