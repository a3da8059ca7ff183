package producer

import (
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/troupe/troupe/coordinator/transaction"
	"github.com/troupe/troupe/partitions/batch"
	"github.com/troupe/troupe/partitions/catalog"
)

// history is how far this broker knows one producer's transactions to have got. It
// outlives sessions, because a late marker would end the next transaction, and a
// late answer would let a write follow its marker.
type history struct {
	// serial is the latest that a coordinator has named, so all before it have ended.
	serial transaction.Serial
	// decided means that its markers have come. They are committed in partitions.
	decided    bool
	partitions map[catalog.PartitionID]bool
	// usedAt is guarded by the service's lock, and the rest belongs to the session.
	usedAt time.Time
}

func (h *history) covers(serial transaction.Serial, partition catalog.PartitionID) bool {
	return serial < h.serial || (serial == h.serial && h.partitions[partition])
}

// reach notes that a transaction has begun, and reports whether it is the latest.
func (h *history) reach(serial transaction.Serial) (latest bool) {
	if serial > h.serial {
		h.serial, h.decided, h.partitions = serial, false, map[catalog.PartitionID]bool{}
	}
	return serial == h.serial
}

func (h *history) add(serial transaction.Serial, partition catalog.PartitionID) {
	if h.reach(serial) {
		h.partitions[partition] = true
	}
}

// What a session receives about markers.
type (
	// markersDue is Markers from a coordinator, which sends them again if they are dropped.
	markersDue struct {
		from catalog.BrokerID
		*transaction.Markers
	}
	markerWritten struct {
		due       *markersDue
		partition catalog.PartitionID
		err       error
	}
	// operatorMarker comes from a client, and belongs to no coordinator.
	operatorMarker struct {
		partition catalog.PartitionID
		marker    batch.Marker
		reply     func(error)
	}
)

// Refuse implements actors.Request.
func (*markersDue) Refuse() {}

// Refuse implements actors.Request.
func (m *operatorMarker) Refuse() { m.reply(errNotLeader) }

// flight is a marker on its way into a partition.
type flight struct {
	partition catalog.PartitionID
	serial    transaction.Serial
}

// endings decides which of a coordinator's markers are written, and acknowledged.
type endings struct {
	inFlight map[flight]bool
	// settled holds the acknowledgements that have yet to be sent, and order their keys.
	settled map[*markersDue][]catalog.PartitionID
	order   []*markersDue
}

func newEndings() endings {
	return endings{inFlight: map[flight]bool{}, settled: map[*markersDue][]catalog.PartitionID{}}
}

// take returns where the marker is to be written, which must precede any further write.
func (e *endings) take(due *markersDue, past *history, open *enlistments) (targets []transaction.Target) {
	if past.reach(due.Serial) {
		past.decided = true
	}
	for _, target := range due.Targets {
		switch key := (flight{target.Partition, due.Serial}); {
		case past.covers(due.Serial, target.Partition):
			e.settle(due, target.Partition)
		case !e.inFlight[key]:
			open.end(target.Partition)
			e.inFlight[key], targets = true, append(targets, target)
		}
	}
	return targets
}

func (e *endings) written(outcome markerWritten, past *history) {
	delete(e.inFlight, flight{outcome.partition, outcome.due.Serial})
	// A partition that has seen a later epoch has nothing of this one open.
	if outcome.err == nil || errors.Is(outcome.err, kerr.InvalidProducerEpoch) {
		past.add(outcome.due.Serial, outcome.partition)
		e.settle(outcome.due, outcome.partition)
	}
}

func (e *endings) settle(due *markersDue, partition catalog.PartitionID) {
	if e.settled[due] == nil {
		e.order = append(e.order, due)
	}
	e.settled[due] = append(e.settled[due], partition)
}

func (e *endings) acknowledge(send func(catalog.BrokerID, *transaction.Marked)) {
	for _, due := range e.order {
		send(due.from, &transaction.Marked{ID: due.ID, Producer: due.Marker.Producer.ID, Serial: due.Serial, Partitions: e.settled[due]})
	}
	clear(e.settled)
	e.order = nil
}
