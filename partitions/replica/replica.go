// Package replica keeps one copy of a partition: the rules by which it leads or
// follows, and the actors that run them.
//
// Replica is the rules. It has no goroutine, lock, clock or socket: it takes an
// event and the time, changes its log, and says through Effects what to send.
// Service runs one in an actor for each partition that the catalog gives a broker.
//
// It is not a supported API; only the root package is.
package replica

import (
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/troupe/troupe/bus"
	"github.com/troupe/troupe/partitions/batch"
	"github.com/troupe/troupe/partitions/catalog"
	"github.com/troupe/troupe/partitions/config"
	"github.com/troupe/troupe/partitions/log"
)

// TickInterval is how often a replica that is not idle is told the time.
const TickInterval = 100 * time.Millisecond

// Effects carries out what a replica decides. Any message may be lost.
type Effects interface {
	Send(to catalog.BrokerID, message Message)
	// Push must keep one follower's pushes in order.
	Push(to catalog.BrokerID, push *Push, batches log.Region)
	// Petition leads to a call of Replica.Granted if the controller commits it.
	Petition(*Petition)
	Decide(bus.Decision)
	// Traces is asked before each step is summarised for Trace. Neither changes what a replica does.
	Traces(topic string) bool
	Trace(kind string, summary bus.Summary)
}

// View is all that a replica knows of the world. It is immutable, and holds no
// catalog, since thousands of idle replicas would each keep a different one alive.
type View struct {
	// Version is the catalog from which the view was made.
	Version   catalog.Version
	Topic     string
	Partition *catalog.Partition
	Settings  *config.Topic
	MinISR    int
	Throttles Throttles
	*Surroundings
}

// Surroundings is the part of a view that a broker's replicas share.
type Surroundings struct {
	Self Member
	// Active gives the epoch of each broker that is not fenced.
	Active map[catalog.BrokerID]catalog.BrokerEpoch
	// Silent lists the brokers that have been out of contact for a session timeout.
	Silent           []catalog.BrokerID
	ControllerSilent bool
	// Full lists the brokers that are below their reserve of free space, this one too.
	Full   []catalog.BrokerID
	MaxLag time.Duration
}

func (s *Surroundings) silent(id catalog.BrokerID) bool { return slices.Contains(s.Silent, id) }

// Replica is one broker's copy of a partition. An error from any method means
// that it must be thrown away, and rebuilt from its log.
type Replica struct {
	log     *log.Log
	effects Effects
	view    *View
	// highWatermark ends the records that this replica knows to be committed.
	// Only the truncation after an unclean election takes it back.
	highWatermark batch.Offset

	// At most one of these is set. With neither, the replica waits on petition.
	leader   *leader
	follower *follower
	// These serve consumers, in either role.
	watches watches
	fetches recentFetches

	// petition is what the controller has yet to settle, if anything.
	petition     *Petition
	petitionedAt time.Time
	// lossKnownIn is the catalog that records this replica's loss of data, or 0.
	lossKnownIn catalog.Version

	// consideredEnd is the log's cleanable end when it was last considered for cleaning.
	consideredEnd batch.Offset

	flushDue bool
	// unsyncedSince is zero while the log is synced.
	unsyncedSince time.Time
}

// New returns a replica of the log, which does nothing until its first Update.
func New(log *log.Log, watermark Watermark, effects Effects) *Replica {
	r := &Replica{log: log, effects: effects, highWatermark: watermark.within(log)}
	log.NoteCommitted(r.highWatermark)
	return r
}

// Update gives the replica a later view.
func (r *Replica) Update(view *View, now time.Time) error {
	old := r.view
	r.view = view
	r.log.Configure(view.Settings)
	if err := r.reviewHoles(now); err != nil {
		return err
	}
	if old == nil || old.Partition.LeaderEpoch != view.Partition.LeaderEpoch || r.log.Suspect() {
		return r.assumeRole(now)
	}
	if r.leader != nil {
		r.leader.update(old, now)
	} else if r.follower != nil && r.follower.checkCurrent() != nil {
		r.watches.wake()
	}
	r.flushDue = true // The view may ask for more syncing than the last did.
	return nil
}

// assumeRole ends whatever the replica did in the last epoch, and starts anew.
func (r *Replica) assumeRole(now time.Time) error {
	if r.log.Suspect() {
		if r.lossKnownIn == 0 || r.view.Version < r.lossKnownIn {
			// Until the catalog says that we may have lost data, others could
			// take our short log for a complete one. So we stay out of it.
			if r.petition == nil {
				r.ask(r.newPetition(LostData, "its log was damaged or missing"), now)
			}
			return nil
		}
		if err := r.log.ClearSuspect(); err != nil {
			return err
		}
	}
	r.Close()
	if err := r.log.ClampBounds(); err != nil {
		return err
	}
	partition := r.view.Partition
	switch {
	case partition.Leader == catalog.NoBroker:
		report := r.newPetition(ReportLog, "")
		report.Log = EpochEnd{Epoch: r.log.LatestEpoch(), End: r.log.EndOffset()}
		r.ask(report, now)
	case partition.Leader != r.view.Self.ID:
		return r.follow(now)
	case r.log.LatestEpoch() >= partition.LeaderEpoch:
		r.ask(r.newPetition(NewEpoch, "its leader restarted"), now)
	default:
		return r.lead(now)
	}
	return nil
}

// Close ends the replica's role, and answers all who wait on it. The log is the
// caller's to close.
func (r *Replica) Close() {
	if r.leader != nil {
		r.leader.dismiss(r.notLeader())
	}
	r.watches.wake()
	r.leader, r.follower, r.petition = nil, nil, nil
}

// Granted tells the replica which catalog reflects a petition.
func (r *Replica) Granted(petition *Petition, version catalog.Version, now time.Time) error {
	if petition != r.petition || petition.Plea != LostData || r.lossKnownIn != 0 {
		return nil
	}
	r.lossKnownIn = version
	return r.assumeRole(now)
}

// Receive takes a message from another replica. Only a Push has batches.
func (r *Replica) Receive(from catalog.BrokerID, message Message, batches []byte, now time.Time) error {
	switch {
	case message.route().LeaderEpoch != r.view.Partition.LeaderEpoch:
		return nil
	case r.leader != nil:
		return r.leader.receive(from, message, now)
	case r.follower != nil && from == r.view.Partition.Leader:
		return r.follower.receive(message, batches, now)
	}
	return nil
}

// FlushDue reports whether Flush has work. The caller owes that call, but
// should first hand over the events that are already waiting, so that they all
// share one push, one sync and one ack.
func (r *Replica) FlushDue() bool { return r.flushDue }

// Flush sends and syncs what the events before it have stored.
func (r *Replica) Flush(now time.Time) error {
	r.flushDue = false
	if err := r.reviewHoles(now); err != nil {
		return err
	}
	if r.leader != nil {
		// Pushing first lets the followers' syncs overlap ours.
		if err := r.leader.pushToAll(now); err != nil {
			return err
		}
	}
	if err := r.syncIfDue(now); err != nil {
		return err
	}
	if err := r.log.Vouch(); err != nil {
		return err
	}
	switch {
	case r.leader != nil:
		r.leader.flushed(now)
		return r.leader.adoptStart(now)
	case r.follower != nil:
		r.follower.flushed(now)
	}
	return nil
}

func (r *Replica) syncIfDue(now time.Time) error {
	if r.log.Unsynced() == 0 {
		r.unsyncedSince = time.Time{}
		return nil
	}
	if r.unsyncedSince.IsZero() {
		r.unsyncedSince = now
	}
	if settings := r.view.Settings; r.log.Unsynced() < settings.FlushMessages && now.Sub(r.unsyncedSince) < settings.FlushTime {
		return nil
	}
	r.unsyncedSince = time.Time{}
	return r.log.Sync()
}

// Idle reports that only another event can give the replica something to do.
// An idle replica needs no Tick, and sends nothing.
func (r *Replica) Idle() bool {
	const never = time.Duration(1<<63 - 1)
	switch {
	case r.petition != nil, !r.unsyncedSince.IsZero() && r.view.Settings.FlushTime != never:
		return false
	case r.leader != nil:
		return r.leader.idle()
	default:
		return r.follower == nil || r.follower.idle()
	}
}

// Tick repeats what has gone unanswered, and notices who has fallen behind.
func (r *Replica) Tick(now time.Time) error {
	if r.petition != nil && now.Sub(r.petitionedAt) >= PetitionInterval {
		r.ask(r.petition, now)
	}
	if err := r.Flush(now); err != nil {
		return err
	}
	switch {
	case r.leader != nil:
		r.leader.probe(now)
	case r.follower != nil:
		r.follower.tick(now)
	}
	return nil
}

// last is the epoch of the log's last record, and its end.
func (r *Replica) last() EpochEnd {
	return EpochEnd{Epoch: r.log.EpochAt(r.log.EndOffset() - 1), End: r.log.EndOffset()}
}

func (r *Replica) endOfEpoch(epoch batch.LeaderEpoch) (found EpochEnd) {
	found.Epoch, found.End = r.log.EndOfEpoch(epoch)
	return found
}

func (r *Replica) route(follower catalog.BrokerEpoch) Route {
	partition := r.view.Partition
	return Route{Partition: partition.ID, LeaderEpoch: partition.LeaderEpoch, FollowerEpoch: follower, topic: r.view.Topic}
}

func (r *Replica) newPetition(plea Plea, cause string) *Petition {
	return newPetition(plea, r.view.Self, r.view.Partition, cause)
}

func (r *Replica) ask(petition *Petition, now time.Time) {
	r.petition, r.petitionedAt = petition, now
	r.effects.Petition(petition)
}

func (r *Replica) decision(kind string, level slog.Level, cause, format string, args ...any) bus.Decision {
	summary := bus.Summary{About: catalog.About(r.view.Topic, r.view.Partition.ID.Index), Detail: fmt.Sprintf(format, args...)}
	return bus.Decision{Kind: kind, Summary: summary, Cause: cause, Level: level, Subject: r.view.Partition.ID.Subject()}
}
