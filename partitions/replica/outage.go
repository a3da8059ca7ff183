package replica

// A replica whose disk fails it is not restarted as one with a bug is. It closes its
// log, gives up its place, and stays out until a trial write succeeds.

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/troupe/troupe/actors"
	"github.com/troupe/troupe/bus"
	"github.com/troupe/troupe/partitions/catalog"
	"github.com/troupe/troupe/partitions/disk"
	"github.com/troupe/troupe/partitions/refusal"
)

const (
	// trialInterval is how often a stopped replica tries its disk.
	trialInterval = time.Second
	// A disk may pass the trial and fail the log. So the least length of an outage doubles,
	// up to maxOutage, for as long as each follows the last within relapseWindow.
	maxOutage     = 30 * time.Second
	relapseWindow = 2 * maxOutage
)

// outage is the latest time for which a replica was stopped.
type outage struct {
	// cause is nil once it is over.
	cause error
	least time.Duration
	until time.Time
}

type trialDue struct{}

// afterDisk takes the outcome of an event, and passes on any failure but the disk's.
func (a *replicaActor) afterDisk(err error, now time.Time) error {
	cause := disk.Failure(err)
	if cause == nil {
		return err
	}
	a.closeLog(false)
	least, view := trialInterval, a.slot.view.Load()
	if now.Sub(a.outage.until) < relapseWindow {
		least = min(2*a.outage.least, maxOutage)
	}
	a.outage = outage{cause: cause, least: least, until: now.Add(least)}
	a.decide(slog.LevelError, "disk-failure", cause.Error(), fmt.Sprintf("the replica on %v has stopped, until its disk takes writes again", view.Self.ID))
	a.standAside(view)
	a.ctx.After(trialInterval, trialDue{})
	return nil
}

// standAside gives up the replica's place in the ISR, unless it would only be elected again.
func (a *replicaActor) standAside(view *View) {
	self, p := view.Self.ID, view.Partition
	replaceable := slices.ContainsFunc(p.Replicas, func(id catalog.BrokerID) bool {
		return id != self && view.Active[id] != 0 && p.MayBeElected(id)
	})
	if replaceable && slices.Contains(p.ISR, self) {
		a.service.StepDown(p, fmt.Sprintf("the disk of %v has failed: %v", self, a.outage.cause))
	}
}

func (a *replicaActor) receiveStopped(message any, now time.Time) error {
	switch message := message.(type) {
	case trialDue:
		view := a.slot.view.Load()
		if !a.mayResume(view, now) {
			a.standAside(view)
			a.ctx.After(trialInterval, trialDue{})
			return nil
		}
		a.outage.cause, a.outage.until = nil, now
		err := a.begin(now)
		if err == nil {
			a.decide(slog.LevelInfo, "disk-recovery", "its log could be opened", fmt.Sprintf("the replica on %v runs again", view.Self.ID))
		}
		return a.afterDisk(err, now)
	case actors.Tick:
		a.tickRequested = false
	default:
		a.refuse(message)
	}
	return nil
}

func (a *replicaActor) mayResume(view *View, now time.Time) bool {
	if errors.Is(a.outage.cause, syscall.ENOSPC) && view.full(view.Self.ID) {
		return true // It is needed for reads and deletions, and the reserve now keeps writes from it.
	}
	if now.Before(a.outage.until) {
		return false
	}
	files, path := a.service.Files.FS(), filepath.Join(a.slot.folder, "trial"+disk.TemporarySuffix)
	file, err := files.Create(path)
	if err != nil {
		return errors.Is(err, fs.ErrNotExist) // A missing folder is for Open to deal with.
	}
	_, err = file.WriteAt(make([]byte, 4<<10), 0)
	return errors.Join(err, file.Sync(), file.Close(), files.Remove(path)) == nil
}

// refuse answers a client as Kafka does for a log directory that has failed.
func (a *replicaActor) refuse(message any) {
	err := refusal.New(kerr.KafkaStorageError, "the disk of %v has failed: %v", a.service.self.ID, a.outage.cause)
	switch request := message.(type) {
	case *Produce:
		request.Reply.fail(err)
	case *Fetch:
		request.Reply.fail(err)
	case *ListOffset:
		request.Reply.fail(err)
	case *EndOfEpoch:
		request.Reply.fail(err)
	case *DeleteRecords:
		request.Reply.fail(err)
	case *inspection:
		request.reply.send(Report{DiskFailure: a.outage.cause.Error()}, nil)
	case actors.Request:
		request.Refuse()
	}
}

func (a *replicaActor) decide(level slog.Level, kind, cause, detail string) {
	view := a.slot.view.Load()
	a.Decide(bus.Decision{Kind: kind, Cause: cause, Level: level, Subject: a.slot.id.Subject(), Summary: bus.Summary{
		About: catalog.About(view.Topic, view.Partition.ID.Index), Detail: detail,
	}})
}
