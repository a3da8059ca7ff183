package replica

// Records leave a log unread, by sendfile or in a push. So whoever receives them checks
// them, and a replica looks at its own copy when it is asked for the same ones again.

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/troupe/troupe/partitions/batch"
	"github.com/troupe/troupe/partitions/catalog"
	"github.com/troupe/troupe/partitions/log"
	"github.com/troupe/troupe/partitions/refusal"
)

// Consumers that merely read the same records cost a replica at most inspectedBytes in
// each inspectionInterval.
const (
	inspectedBytes     = 1 << 20
	inspectionInterval = time.Second
)

// lastCopy reports whether this replica may be the only one to hold some committed record.
func (v *View) lastCopy() bool {
	p := v.Partition
	if p.Leader != catalog.NoBroker && p.Leader != v.Self.ID {
		return false
	}
	vouching := 0
	for _, id := range p.Replicas {
		if id != v.Self.ID && p.MayBeElected(id) && !slices.Contains(p.Distrusted, id) {
			vouching++
		}
	}
	if p.Quorum > 0 {
		return vouching < p.Witnesses()
	}
	return vouching == 0
}

// epochsIn lists the earlier epochs that a push's offsets lie in, each with its end.
func (l *leader) epochsIn(from, to batch.Offset) (epochs []EpochEnd) {
	for from < min(to, l.epochStart) {
		epochs = append(epochs, l.endOfEpoch(l.log.EpochAt(from)))
		from = epochs[len(epochs)-1].End
	}
	return epochs
}

// checkPlaces holds the fields that no checksum covers against what the leader knows.
func (m *Push) checkPlaces(run []byte) error {
	end := m.From
	for epochs := m.Epochs; len(run) > 0; {
		b, rest, err := batch.Next(run)
		if err != nil {
			return err
		}
		h := b.Header()
		for len(epochs) > 0 && epochs[0].End <= h.BaseOffset {
			epochs = epochs[1:]
		}
		written := m.LeaderEpoch
		if len(epochs) > 0 {
			written = epochs[0].Epoch
		}
		if h.LeaderEpoch != written {
			return fmt.Errorf("the batch at offset %d has leader epoch %d, and was written in epoch %d", h.BaseOffset, h.LeaderEpoch, written)
		}
		run, end = rest, h.EndOffset()
	}
	if end != m.To {
		return fmt.Errorf("the batches end at offset %d", end)
	}
	return nil
}

// append stores a push's batches, or has them sent again if they are not sound.
func (f *follower) append(push *Push, batches []byte, now time.Time) error {
	flaw := push.checkPlaces(batches)
	if flaw == nil {
		if flaw = f.log.AppendReplicated(batches, push.Gaps, now); !errors.Is(flaw, log.ErrInvalidRun) {
			return flaw
		}
	}
	f.resend = true
	if f.refused != push.To {
		f.refused = push.To
		f.effects.Decide(f.decision("damage", slog.LevelWarn, flaw.Error(), "refused offsets [%d,%d) from %v", push.From, push.To, f.view.Partition.Leader))
	}
	return nil
}

// recentFetches notices a consumer that comes back for the same records.
type recentFetches struct {
	ends        [8]batch.Offset // Each is one past an offset, so that the zero value holds none.
	next        int
	inspectedAt time.Time
}

func (r *recentFetches) callFor(offset batch.Offset, now time.Time) (inspection bool) {
	if !slices.Contains(r.ends[:], offset+1) {
		r.ends[r.next], r.next = offset+1, (r.next+1)%len(r.ends)
		return false
	}
	if now.Sub(r.inspectedAt) < inspectionInterval {
		return false
	}
	r.inspectedAt = now
	return true
}

// read finds a fetch's records, short of any open hole.
func (r *Replica) read(request *Fetch, limit batch.Offset, now time.Time) (log.Region, error) {
	records, err := r.log.ReadOn(request.Offset, min(limit, r.log.WholeUntil(request.Offset)), request.MaxBytes)
	switch {
	case err != nil:
	case request.Verified:
		// ReadOn may have passed over batches that compaction has emptied.
		err = r.log.Inspect(records.StartOffset(), records.Size())
	case r.fetches.callFor(request.Offset, now):
		err = r.log.Inspect(records.StartOffset(), min(records.Size(), inspectedBytes))
	}
	return records, err
}

func (r *Replica) checkWhole(offset batch.Offset) error {
	if offset < r.log.EndOffset() && r.log.WholeUntil(offset) == offset {
		return refusal.New(kerr.KafkaStorageError, "offset %d is damaged on %v, which waits to learn whether another replica has it", offset, r.view.Self.ID)
	}
	return nil
}

// reviewHoles closes the holes of a log that was the last copy. It is cut as soon as
// another replica has everything, and gives up only the records that none can have.
func (r *Replica) reviewHoles(now time.Time) error {
	holes := r.log.Holes()
	if len(holes) == 0 {
		return nil
	}
	if !r.view.lastCopy() || r.leader != nil && r.leader.copied() {
		if err := r.log.CutAtHoles(now); err != nil {
			return err
		}
		return fmt.Errorf("offsets [%d,%d) are damaged, and can now be copied from another replica", holes[0].From, holes[0].To)
	}
	for _, hole := range holes {
		if r.leader == nil || r.leader.mayFind(hole) {
			continue
		}
		if r.leader.mayCutFor(hole) {
			// Were later records kept, a producer's retry of these would pass for a duplicate.
			if err := r.log.CutAtHoles(now); err != nil {
				return err
			}
			return fmt.Errorf("offsets [%d,%d) are damaged and were not all committed, so the log now ends at %d", hole.From, hole.To, r.log.EndOffset())
		}
		kept, err := r.log.GiveUp(hole)
		if err != nil {
			return err
		}
		r.effects.Decide(r.decision("data-loss", slog.LevelError, "they are damaged, and no other replica has them; their bytes are kept in "+kept,
			"the records at offsets [%d,%d) are lost; consumers will pass over them", hole.From, hole.To))
	}
	return nil
}

// copied reports whether a follower has every committed record. None is pushed a hole.
func (l *leader) copied() bool {
	return slices.ContainsFunc(l.followers, func(follower *progress) bool {
		return l.inISR(follower) && follower.acknowledged >= max(l.highWatermark, l.epochStart)
	})
}

// mayFind reports whether a follower has a hole's records, or has yet to say.
func (l *leader) mayFind(hole log.Hole) bool {
	return slices.ContainsFunc(l.followers, func(follower *progress) bool {
		if l.view.Active[follower.id] == 0 && l.view.Settings.UncleanLeaderElection {
			return false
		}
		return !follower.greeted() || follower.end >= hole.To
	})
}

// mayCutFor reports whether a hole's last record was never committed, since a follower
// would still have it. That follower then has all that was, in this hole or an earlier one,
// and wins the election that follows the cut. The watermark must not say otherwise.
func (l *leader) mayCutFor(hole log.Hole) bool {
	unsure, kept := 0, l.log.Holes()[0].From
	for _, follower := range l.followers {
		kept = max(kept, follower.end)
		// Where every write is synced, a loss of power is all that makes most replicas distrusted.
		distrusted := slices.Contains(l.view.Partition.Distrusted, follower.id) && l.view.Settings.FlushMessages != 1
		if !follower.greeted() || distrusted || follower.end >= hole.To {
			unsure++
		}
	}
	return kept >= l.highWatermark && unsure < l.view.MinISR-1
}

// Scrubbed takes in a step of a scrub.
func (r *Replica) Scrubbed(scrub *log.Scrub, now time.Time) (log.ScrubReport, error) {
	report, err := r.log.FinishStep(scrub, now)
	for _, name := range report.Rebuilt {
		r.effects.Decide(r.decision("repair", slog.LevelWarn, "the scrub found it damaged", "rebuilt %s", name))
	}
	switch {
	case err != nil || report.Unreadable == nil:
	case r.view.lastCopy():
		r.effects.Decide(r.decision("damage", slog.LevelError, report.Unreadable.Error(), "left as it is, since no other replica is known to have the records"))
	default:
		err = r.log.NoticeDamage(report.Unreadable)
	}
	if err != nil {
		err = fmt.Errorf("scrub: %w", err)
	}
	return report, err
}
