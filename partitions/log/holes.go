package log

import (
	"fmt"
	"slices"
	"time"

	"github.com/troupe/troupe/partitions/batch"
)

// Hole is a stretch of offsets whose batches were damaged, in a log that was the last
// copy of what follows them. Batches without records stand in their place, and the
// damaged bytes lie in a file beside the segment.
//
// A hole stays open, across restarts, until the owner has found the records elsewhere
// and calls CutAtHoles, or calls GiveUp. Until then it must not be read or pushed.
type Hole struct{ From, To batch.Offset }

const (
	openHoleSuffix = "-%d.damaged"
	lostHoleSuffix = "-%d.lost"
)

func (h Hole) name(suffix string) string { return fileName(h.From, fmt.Sprintf(suffix, h.To)) }

func parseHole(name string) (h Hole, open bool) {
	from, suffix := parseFileName(name)
	h.From = from
	_, err := fmt.Sscanf(suffix, openHoleSuffix, &h.To)
	return h, err == nil && h.From < h.To && name == h.name(openHoleSuffix)
}

// Holes returns the open holes, in order. The caller must not change the slice.
func (l *Log) Holes() []Hole {
	for len(l.holes) > 0 && l.holes[0].To <= l.bounds.Base {
		l.holes = l.holes[1:] // Its segment has been deleted, and Open removes its file.
	}
	return l.holes
}

// WholeUntil returns how far the log can be read from an offset without meeting an open hole.
func (l *Log) WholeUntil(from batch.Offset) batch.Offset {
	for _, hole := range l.holes {
		if from < hole.To {
			return max(from, hole.From)
		}
	}
	return l.EndOffset()
}

// GiveUp closes a hole: its records are lost. It returns the file that keeps their bytes.
func (l *Log) GiveUp(hole Hole) (path string, err error) {
	if err := l.beginChange(); err != nil {
		return "", err
	}
	path, l.folder.namesSynced = l.folder.pathOf(hole.name(lostHoleSuffix)), false
	if err := l.folder.files.Rename(l.folder.pathOf(hole.name(openHoleSuffix)), path); err != nil {
		return "", err
	}
	l.holes = slices.DeleteFunc(slices.Clone(l.holes), func(open Hole) bool { return open == hole })
	return path, l.synced(l.folder.sync())
}

// CutAtHoles marks the log, and drops all from its first open hole on.
func (l *Log) CutAtHoles(now time.Time) error {
	first := l.Holes()[0]
	if err := l.MarkSuspect(fmt.Sprintf("offsets [%d,%d) were damaged", first.From, first.To)); err != nil {
		return err
	}
	if err := l.Truncate(first.From, now); err != nil {
		return err
	}
	return l.dropHolesPastEnd()
}

// dropHolesPastEnd is synced, or a hole could come back once the log has grown past it.
func (l *Log) dropHolesPastEnd() error {
	for len(l.holes) > 0 && l.holes[len(l.holes)-1].From >= l.EndOffset() {
		if err := l.folder.remove(l.holes[len(l.holes)-1].name(openHoleSuffix)); err != nil {
			return err
		}
		if err := l.synced(l.folder.sync()); err != nil {
			return err
		}
		l.holes = l.holes[:len(l.holes)-1]
	}
	return nil
}

// trimStandIn shortens a run's first batch if that stands in for lost records, of which
// a log with this end has the first few.
func trimStandIn(run []byte, end batch.Offset) []byte {
	first, rest, err := batch.Next(run)
	if err != nil {
		return run
	}
	h := first.Header()
	if h.BaseOffset >= end || end >= h.EndOffset() || !slices.Equal(first, batch.StandIn(h.BaseOffset, h.EndOffset(), h.LeaderEpoch)) {
		return run
	}
	return append(batch.StandIn(end, h.EndOffset(), h.LeaderEpoch), rest...)
}
