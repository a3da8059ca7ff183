package replica

import (
	"slices"
	"time"

	"github.com/troupe/troupe/partitions/batch"
	"github.com/troupe/troupe/partitions/catalog"
	"github.com/troupe/troupe/partitions/log"
)

const (
	// maxReportedTransactions bounds a report. The oldest are those that hold readers back.
	maxReportedTransactions = 32
	maxInspections          = 64
)

// Extent is where a replica's log stands.
type Extent struct {
	_                                     struct{} `cbor:",toarray"`
	Start, End, HighWatermark, LastStable batch.Offset
}

func (r *Replica) extent() Extent {
	return Extent{Start: r.log.StartOffset(), End: r.log.EndOffset(), HighWatermark: r.highWatermark, LastStable: r.log.LastStableOffset(r.highWatermark)}
}

// Extent returns what a replica's last event left, and so does not wake it. It
// reports false if the broker has no open log of the partition.
func (s *Service) Extent(id catalog.PartitionID) (Extent, bool) {
	slot := s.slot(id)
	if slot == nil {
		return Extent{}, false
	}
	slot.mu.Lock()
	defer slot.mu.Unlock()
	return slot.extent, slot.open
}

// DiskFull reports whether this broker is below its reserve of free space.
func (s *Service) DiskFull() bool {
	return slices.Contains(s.fullDisks.list(s.Node.ID(), s.System.Now()), s.Node.ID())
}

// Report is a replica's account of itself, for people.
type Report struct {
	// DiskFailure is why the replica has stopped, if it has. It then knows nothing else.
	DiskFailure string
	Extent      Extent
	// Bytes is the size of its segments.
	Bytes int64
	// Suspect means that it may have lost data, and that the catalog has yet to say so.
	Suspect bool
	// Petition is what it waits for the controller to settle, or nil.
	Petition *Petition

	// The rest is a leader's.
	Leads bool
	// CutOff means that it refuses clients, since it hears neither a controller nor its ISR.
	CutOff bool
	// NoRoomOn is the broker for whose full disk it refuses producers, or 0.
	NoRoomOn  catalog.BrokerID
	Followers []FollowerReport
	// Open has the producers with an open transaction, the oldest first.
	Open []log.ProducerState
}

// FollowerReport is what a leader knows of a follower.
type FollowerReport struct {
	ID catalog.BrokerID
	// End is how far it has confirmed the log in this epoch, or NoOffset.
	End batch.Offset
	// Lag is for how long it has been behind, or 0 if it is level or that is not known.
	Lag    time.Duration
	Silent bool
}

// Inspect asks any replica for its Report. One that is stuck never replies, and is not
// sent more than a few such requests.
func (s *Service) Inspect(id catalog.PartitionID, reply Reply[Report]) {
	slot := s.slot(id)
	switch {
	case slot == nil:
		reply.fail(errUnavailable)
	case slot.inspections.Add(1) > maxInspections:
		slot.inspections.Add(-1)
	default:
		slot.actor.Load().Send(&inspection{partition: id, reply: func(report Report, err error) {
			slot.inspections.Add(-1)
			reply(report, err)
		}})
	}
}

type inspection struct {
	partition catalog.PartitionID
	reply     Reply[Report]
}

func (r *inspection) target() catalog.PartitionID { return r.partition }

// Refuse implements actors.Request.
func (r *inspection) Refuse() { r.reply.fail(errUnavailable) }

func (r *Replica) report(now time.Time) Report {
	report := Report{Extent: r.extent(), Bytes: r.log.Size(), Suspect: r.log.Suspect(), Petition: r.petition}
	l := r.leader
	if l == nil {
		return report
	}
	report.Leads, report.CutOff, report.NoRoomOn = true, l.checkContact() != nil, l.lacksRoom()
	for _, follower := range l.followers {
		told := FollowerReport{ID: follower.id, End: follower.acknowledged, Silent: l.view.silent(follower.id)}
		if !follower.caughtUpAt.IsZero() {
			told.Lag = follower.lag(l.log.EndOffset(), now)
		}
		report.Followers = append(report.Followers, told)
	}
	open := slices.DeleteFunc(l.log.Producers(now), func(p log.ProducerState) bool { return p.TransactionStart == batch.NoOffset })
	slices.SortFunc(open, func(a, b log.ProducerState) int { return int(a.TransactionStart - b.TransactionStart) })
	report.Open = open[:min(len(open), maxReportedTransactions)]
	return report
}
