package replica

// The work that a replica's log hands out, and its actor runs on other goroutines.

import (
	"fmt"
	"runtime/debug"
	"time"

	"github.com/troupe/troupe/partitions/log"
)

type (
	segmentsSynced struct{ job *log.SyncJob }
	reclaimDue     struct{}

	// cleanerRan brings back a job, and says how it panicked if it did.
	cleanerRan struct {
		turn     *turn
		job      *log.CleanJob
		panicked error
	}
)

// startJobs starts whatever the last event has made due.
func (a *replicaActor) startJobs(now time.Time) {
	// A gigabyte takes seconds to sync, and no ack depends on it. It bounds what
	// recovery must read after a power loss.
	if job := a.log.SealedSync(); job != nil {
		a.ctx.Go(func() {
			if job.Run() != nil { // Synced reports it.
				a.failedSync = job
			}
			a.self.Send(segmentsSynced{job})
		})
	}
	if due, ok := a.log.ReclaimDue(); ok && a.replica.view.full(a.service.self.ID) {
		a.ctx.Go(a.log.Reclaim(now, true)) // The space matters more than the fetches that are under way.
	} else if ok && !a.reclaimSet {
		a.reclaimSet = true
		a.ctx.After(due.Sub(now), reclaimDue{})
	}
	if a.cleanerTurn == nil && a.replica.CleaningDue(now) {
		a.cleanerTurn = a.cleaner().await(a.self)
	}
}

// cleaner is held for one whole job, so that each has one map of keys at a time.
// Coordinators' topics have their own, since a failover takes as long as their logs
// are, and a user's job may run for hours.
func (a *replicaActor) cleaner() *turns {
	if a.slot.view.Load().ofCoordinator() {
		return &a.service.coordinatorsCleaner
	}
	return &a.service.cleaner
}

// clean runs a job, or for nil lets the cleaner go.
func (a *replicaActor) clean(job *log.CleanJob) {
	turn := a.cleanerTurn
	if job == nil {
		turn.end()
		a.cleanerTurn = nil
		return
	}
	a.ctx.Go(func() { a.self.Send(cleanerRan{turn, job, a.run(job)}) })
}

// run hands a panic to the actor, which restarts alone.
func (a *replicaActor) run(job *log.CleanJob) (panicked error) {
	defer func() {
		if reason := recover(); reason != nil {
			panicked = fmt.Errorf("panic in the cleaner: %v", reason)
			a.service.Logger.Error("cleaner panicked", "folder", a.slot.folder, "cause", reason, "stack", string(debug.Stack()))
		}
	}()
	job.Run(a.alive)
	return nil
}

func (a *replicaActor) cleaned(ran cleanerRan, now time.Time) error {
	if ran.turn != a.cleanerTurn {
		return nil // It is an earlier incarnation's.
	}
	if ran.panicked != nil {
		return ran.panicked
	}
	more, err := a.replica.Cleaned(ran.job, now)
	if !more || err != nil {
		ran.job = nil
	}
	a.clean(ran.job)
	return err
}
