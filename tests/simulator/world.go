// Package simulator runs a whole cluster on one goroutine, with a made-up clock,
// network and disks, and breaks all three as a seed decides.
//
// Its brokers are the product's own, from joining the cluster to the bytes of the
// log: every actor and rule below the gateway. It leaves out the gateway, NATS and
// bbolt, which the fault run on real processes covers.
package simulator

import (
	"fmt"
	"testing"
	"testing/cryptotest"
	"time"

	"github.com/troupe/troupe/actors/actorstest"
	"github.com/troupe/troupe/partitions/batch"
	"github.com/troupe/troupe/partitions/catalog"
	"github.com/troupe/troupe/partitions/config"
	"github.com/troupe/troupe/tests/checker"
)

const (
	// startPatience and restPatience bound the made-up time in which a cluster without
	// faults must come up, and come to rest.
	startPatience = 10 * time.Second
	restPatience  = 90 * time.Second
	// maxSteps ends a run whose actors spin without the clock moving much.
	maxSteps = 5_000_000
)

// Seed decides all that happens in a run, given the rule under which it starts.
type Seed struct {
	Number uint64
	Rule   config.CommitRule
}

func (s Seed) String() string { return fmt.Sprintf("%s/%d", s.Rule, s.Number) }

// Result is how a run went.
type Result struct {
	// Failures are broken promises, panics and the like. About is where the first shows, if anywhere.
	Failures []string
	About    checker.Partition
	Tally    checker.Tally
	// Fingerprint sums up every message and decision, with its time.
	Fingerprint uint64
	// Story is empty unless it was asked for.
	Story Story
}

// world is one run.
type world struct {
	*actorstest.Scheduler
	*journal
	plan     plan
	machines []*machine
	network  *network
	// newest is the latest catalog that any broker has applied.
	newest *catalog.Catalog
	steps  int

	// The clients share these.

	clients []*client
	history *checker.History
	// groups are those whose offsets they commit.
	groups []string
	// stamped names each record by its timestamp, and drawn has the producer ids given out.
	stamped map[batch.Timestamp]checker.Name
	drawn   map[batch.ProducerID]bool
	// lastRequest is when the last that they have sent will arrive.
	lastRequest time.Duration
	rushes      int

	// The faults share these.

	// calm is set before they begin, and after they have stopped.
	calm bool
	// mendLast ends the latest, in a relay.
	mendLast   func()
	nextAmbush time.Duration
	retiring   bool
	// established is the latest epoch of each partition whose start is known to be committed.
	established map[catalog.PartitionID]batch.LeaderEpoch
}

// Run plays one seed. Raft draws its timeouts from crypto/rand, which has one source
// for the whole process, so runs cannot be parallel.
func Run(t *testing.T, seed Seed, tell bool) Result {
	cryptotest.SetGlobalRandom(t, seed.Number)
	w := &world{
		Scheduler: actorstest.NewScheduler(seed.Number, time.UnixMilli(1_800_000_000_000)), newest: catalog.Empty(), calm: true,
		stamped: map[batch.Timestamp]checker.Name{}, drawn: map[batch.ProducerID]bool{},
		established: map[catalog.PartitionID]batch.LeaderEpoch{},
	}
	w.journal, w.plan = newJournal(w.Scheduler, tell), drawPlan(w.Scheduler, seed.Rule)
	w.network, w.history = newNetwork(w), w.plan.newHistory()
	w.note("the plan: %v", &w.plan)
	defer w.stopClients()
	w.play()
	return w.result
}

func (w *world) play() {
	for id := range catalog.BrokerID(w.plan.brokers) {
		w.machines = append(w.machines, newMachine(w, id+1))
	}
	for _, m := range w.machines {
		m.start()
	}
	if !w.runClient("operator", startPatience, w.createTopics) {
		w.fail("the cluster did not come up, though nothing was wrong")
		return
	}

	w.startWorkload()
	w.calm, w.network.weather = false, w.plan.weather
	w.scheduleFault()
	end := w.Elapsed() + w.plan.duration
	w.runUntil(func() bool { return w.Elapsed() >= end })
	w.stopClients()
	w.heal()

	ending := new(checker.Ending)
	if !w.runClient("auditor", restPatience, func(c *client) { w.audit(c, ending) }) && len(ending.Partitions) == 0 && !w.failed() {
		w.fail("broken: %s. Not every broker has joined the cluster again", checker.ServesAgain)
	}
	if w.failed() {
		return
	}
	for _, violation := range w.history.Check(ending) {
		if !w.failed() {
			w.result.About = violation.Partition
		}
		w.fail("%v", violation)
	}
	if !w.failed() && ending.Offsets == nil {
		w.fail("broken: %s. A coordinator commits nothing, or gives no stable offsets", checker.ServesAgain)
	}
}

func (w *world) runUntil(done func() bool) {
	for !w.failed() && !done() && w.Step() {
		if w.steps++; w.steps == maxSteps {
			w.fail("the brokers are spinning: %d steps have taken %v", w.steps, w.Elapsed())
		}
	}
}

// runClient reports whether a script got to its end in time.
func (w *world) runClient(name string, patience time.Duration, script func(*client)) bool {
	c, deadline := w.spawn(name, script), w.Elapsed()+patience
	w.runUntil(func() bool { return c.finished || w.Elapsed() > deadline })
	return c.finished
}

func (w *world) machine(id catalog.BrokerID) *machine { return w.machines[id-1] }

func pick[T any](s *actorstest.Scheduler, choices ...T) T { return choices[s.IntN(len(choices))] }
