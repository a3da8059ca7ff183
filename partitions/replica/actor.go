package replica

import (
	"context"
	"encoding/binary"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/troupe/troupe/actors"
	"github.com/troupe/troupe/bus"
	"github.com/troupe/troupe/partitions/catalog"
	"github.com/troupe/troupe/partitions/log"
)

// What a replica actor receives, beside a Request and an actors.Tick.
type (
	// viewChanged says that the slot has a later view.
	viewChanged struct{}
	flush       struct{}
	// received is a Message from the bus.
	received struct {
		message  Message
		delivery *bus.Delivery
	}
	granted struct {
		petition *Petition
		version  catalog.Version
	}
)

// Refuse implements actors.Request, so that a dropped push frees its credit.
func (r received) Refuse() { r.delivery.Done() }

// replicaActor is the shell around a Replica: it opens the log, reads the
// clock, and carries out the effects.
type replicaActor struct {
	service *Service
	slot    *slot
	ctx     *actors.Context
	self    *actors.Ref
	stream  bus.Stream

	// These are nil during an outage.
	log     *log.Log
	replica *Replica
	outage  outage

	flushQueued, tickRequested, reclaimSet bool
	// cleanerTurn is set from when the replica asks for a cleaner until it lets it go.
	cleanerTurn *turn
	// scrubberTurn is the same for the scrubber, and scrub is the pass that is under way.
	scrubberTurn *turn
	scrub        *log.Scrub
	// The log's jobs run off the actor, and give up when alive ends.
	alive   context.Context
	endJobs context.CancelFunc
	// failedSync may be read once the jobs have ended.
	failedSync *log.SyncJob
}

func (a *replicaActor) Start(ctx *actors.Context) error {
	a.ctx, a.self = ctx, ctx.Self()
	id, now := a.slot.id, ctx.Now()
	a.stream = bus.Stream(binary.BigEndian.AppendUint32(id.Topic[:], uint32(id.Index)))
	return a.afterDisk(a.begin(now), now)
}

func (a *replicaActor) begin(now time.Time) error {
	a.alive, a.endJobs = context.WithCancel(context.Background())
	view := a.slot.view.Load()
	if err := a.open(view, now); err != nil {
		return err
	}
	a.replica = New(a.log, a.slot.watermark(), a)
	return a.after(a.replica.Update(view, now), now)
}

func (a *replicaActor) open(view *View, now time.Time) (err error) {
	a.slot.unsynced.Store(true)
	a.log, err = log.Open(log.Options{
		Files: a.service.Files, Dir: a.slot.folder, Settings: view.Settings, BootID: a.service.BootID,
		NextEpoch: view.Partition.LeaderEpoch + 1, Intact: a.service.Intact, LastCopy: view.lastCopy(),
	}, now)
	if err != nil {
		return err
	}
	damage, level := a.log.Recovery().Damage, slog.LevelError
	// A missing folder is a loss only if something rests on it. A wiped broker
	// was distrusted when it registered.
	trusted := (view.Partition.MayBeElected(view.Self.ID) || view.Partition.WantedQuorum > 0) && !slices.Contains(view.Partition.Distrusted, view.Self.ID)
	if a.log.Created() && (a.slot.opened || (a.slot.predatesRun && trusted)) {
		damage = "its folder is missing"
		if _, had := a.service.restored[a.slot.id]; !had && !a.slot.opened {
			damage, level = damage+", as it would be if the topic was created just as this broker went away", slog.LevelInfo
		}
	} else if a.log.Blank() && a.slot.watermark().Offset > 0 {
		damage = "its folder is empty"
	}
	if damage != "" {
		if err := a.log.MarkSuspect(damage); err != nil {
			return err
		}
	}
	if a.slot.suspect {
		if err := a.log.MarkSuspect("the disk failed before it could store this mark"); err != nil {
			return err
		}
	}
	a.slot.opened = true
	if damage != "" {
		a.decide(level, "damage", damage, describeDamaged(a.log))
	}
	if end, reached := a.log.EndOffset(), a.log.Recovery().Reached; end < reached && len(view.Partition.Replicas) == 1 {
		a.decide(slog.LevelError, "data-loss", damage+", and there is no other replica",
			fmt.Sprintf("the records at offsets [%d,%d) are lost; new records will get those offsets", end, reached))
	}
	return nil
}

func describeDamaged(l *log.Log) string {
	text := fmt.Sprintf("the log ends at offset %d, and may have lost records", l.EndOffset())
	if dropped := l.Recovery().BytesDropped; dropped > 0 {
		text += fmt.Sprintf("; %d bytes were cut off", dropped)
	}
	if holes := l.Holes(); len(holes) > 0 {
		text += fmt.Sprintf("; it cannot read offsets [%d,%d), and keeps what follows as the last copy", holes[0].From, holes[0].To)
	}
	return text
}

func (a *replicaActor) Receive(message any) error {
	now := a.ctx.Now()
	if a.outage.cause != nil {
		return a.receiveStopped(message, now)
	}
	err := a.afterDisk(a.after(a.dispatch(message, now), now), now)
	if a.outage.cause != nil {
		a.refuse(message)
	}
	return err
}

func (a *replicaActor) dispatch(message any, now time.Time) error {
	switch message := message.(type) {
	case Request:
		return a.replica.Serve(message, now)
	case received:
		defer message.delivery.Done()
		return a.replica.Receive(message.delivery.From, message.message, message.delivery.Body, now)
	case flush:
		a.flushQueued = false
		return a.replica.Flush(now)
	case actors.Tick:
		a.tickRequested = false
		return a.replica.Tick(now)
	case viewChanged:
		return a.replica.Update(a.slot.view.Load(), now)
	case granted:
		return a.replica.Granted(message.petition, message.version, now)
	case segmentsSynced:
		return a.log.Synced(message.job)
	case expire:
		message.done()
		return a.replica.Expire(now)
	case reviewCleaning:
		message.done()
		return a.replica.ReviewCleaning(now)
	case *turn:
		switch message {
		case a.cleanerTurn:
			a.clean(a.replica.Clean(a.service.live().CleanerKeyBytes, now))
		case a.scrubberTurn:
			a.scrub = a.log.Scrub()
			a.stepScrub(now)
		}
	case scrubWanted:
		if message.done(); a.scrubberTurn == nil {
			a.scrubberTurn = a.service.scrubber.await(a.self)
		}
	case scrubStepRan:
		return a.scrubbed(message.scrub, now)
	case scrubRested:
		a.rested(message, now)
	case cleanerRan:
		return a.cleaned(message, now)
	case reclaimDue:
		a.reclaimSet = false
		a.ctx.Go(a.log.Reclaim(now, false))
	}
	return nil
}

// after arranges what the replica needs once it has handled an event.
func (a *replicaActor) after(err error, now time.Time) error {
	if err != nil {
		return err
	}
	if a.replica.FlushDue() && !a.flushQueued {
		a.flushQueued = true
		a.ctx.SendLast(flush{})
	}
	if !a.tickRequested && !a.replica.Idle() {
		a.tickRequested = true
		a.service.ticker.Request(a.self)
	}
	a.startJobs(now)
	a.slot.publish(a.replica.Watermark(), a.replica.extent())
	return nil
}

func (a *replicaActor) Stop(cause error) {
	a.closeLog(cause == nil && !a.slot.deleted.Load() && !a.service.killed.Load())
}

// closeLog ends the replica and its jobs. Unless cleanly, it writes nothing.
func (a *replicaActor) closeLog(cleanly bool) {
	a.endJobs()
	a.slot.withdraw()
	if a.log == nil {
		return
	}
	// Whatever goes wrong below, the next to open the log must find the files closed.
	defer func() {
		a.slot.suspect = a.log.Suspect()
		a.log.Abandon()
		a.log, a.replica, a.cleanerTurn, a.failedSync, a.flushQueued, a.reclaimSet = nil, nil, nil, nil, false, false
	}()
	if a.replica != nil {
		a.replica.Close()
	}
	a.ctx.AwaitJobs()
	a.cleanerTurn.end()
	a.endScrub()
	if a.failedSync != nil {
		// Its message would come too late, and the kernel reports a failure only once.
		_ = a.log.Synced(a.failedSync) // The log keeps the failure, and is marked.
	}
	if !cleanly {
		return
	}
	if err := a.log.Close(); err != nil {
		a.service.Logger.Error("cannot close a log", "folder", a.slot.folder, "cause", err)
		return
	}
	a.slot.unsynced.Store(false)
}

func (a *replicaActor) Send(to catalog.BrokerID, message Message) { a.service.Node.Send(to, message) }

func (a *replicaActor) Push(to catalog.BrokerID, push *Push, batches log.Region) {
	a.service.Node.SendData(to, a.stream, push, batches)
}

func (a *replicaActor) Petition(petition *Petition) {
	self := a.self
	a.service.Controller.Petition(petition, func(version catalog.Version) { self.Send(granted{petition, version}) })
}

func (a *replicaActor) Decide(decision bus.Decision) { a.service.Node.Tracer().Decide(decision) }

func (a *replicaActor) Traces(topic string) bool { return a.service.Node.Tracer().Admits(topic) }

func (a *replicaActor) Trace(kind string, summary bus.Summary) {
	a.service.Node.Tracer().Message(a.service.Node.ID().String(), "", kind, summary)
}
