package replica

// The scrub reads each log again, to find damage while other replicas can still mend it.

import (
	"time"

	"github.com/troupe/troupe/partitions/log"
)

const (
	// maxScrubStep bounds the burst in which the scrub reads.
	maxScrubStep = 1 << 20
	// leastScrubCharge is what a step costs that reads little, since it still seeks.
	leastScrubCharge = 16 << 10
	// firstScrubAfter leaves the disk to a broker that is catching up, and yet lets one
	// that restarts every day be scrubbed.
	firstScrubAfter = 10 * time.Minute
)

type (
	// scrubWanted has a replica queue for the scrubber, unless it has already.
	scrubWanted struct{ swept }
	// scrubStepRan comes back from a job, and scrubRested from the pause that follows it.
	scrubStepRan struct{ scrub *log.Scrub }
	scrubRested  struct {
		scrub    *log.Scrub
		finished bool
	}
)

func (a *replicaActor) stepScrub(now time.Time) {
	scrub := a.scrub
	a.log.NextStep(scrub, min(max(a.service.Settings.ScrubRate/10, 1), maxScrubStep), now)
	a.ctx.Go(func() {
		scrub.Run()
		a.self.Send(scrubStepRan{scrub})
	})
}

// scrubbed rests after the last step too, so that the rate holds across logs.
func (a *replicaActor) scrubbed(scrub *log.Scrub, now time.Time) error {
	if scrub != a.scrub {
		return nil // It is of a log that has since been closed.
	}
	report, err := a.replica.Scrubbed(scrub, now)
	if err == nil {
		rest := time.Duration(max(report.BytesRead, leastScrubCharge)) * time.Second / time.Duration(a.service.Settings.ScrubRate)
		a.ctx.After(rest, scrubRested{scrub, report.Finished})
	}
	return err
}

func (a *replicaActor) rested(rest scrubRested, now time.Time) {
	switch {
	case rest.scrub != a.scrub:
	case rest.finished:
		a.endScrub()
	default:
		a.stepScrub(now)
	}
}

func (a *replicaActor) endScrub() {
	a.scrubberTurn.end()
	a.scrubberTurn, a.scrub = nil, nil
}
