// Package actorstest runs systems of actors on one goroutine and a made-up clock, in
// an order that a seed decides. Nothing in it is safe for concurrent use.
//
// It is not a supported API; only the root package is.
package actorstest

import (
	"container/heap"
	"math/rand/v2"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/troupe/troupe/actors"
)

// Scheduler holds all that is to happen, in every process and outside them.
type Scheduler struct {
	*rand.Rand
	origin  time.Time
	elapsed time.Duration
	queue   queue
	// added breaks ties, so that what is due at one instant happens in the order of asking.
	added uint64
	// protoactor serves every process, since making one takes longer than many a run.
	protoactor *actor.ActorSystem
}

type event struct {
	at    time.Duration
	order uint64
	// run is nil once the event has happened, or has been withdrawn.
	run func()
	// process is nil for an event of the world's.
	process *Process
	// work tells a message or a job, which is only waiting for its turn, from a timer.
	work bool
}

// NewScheduler returns a scheduler with nothing to do, whose clock shows origin.
func NewScheduler(seed uint64, origin time.Time) *Scheduler {
	return &Scheduler{Rand: rand.New(rand.NewPCG(seed, 1)), origin: origin, protoactor: actors.Goroutines.Protoactor()}
}

// Now returns the made-up time.
func (s *Scheduler) Now() time.Time { return s.origin.Add(s.elapsed) }

// Elapsed returns how far the clock has moved.
func (s *Scheduler) Elapsed() time.Duration { return s.elapsed }

// Between draws a duration, from least up to most.
func (s *Scheduler) Between(least, most time.Duration) time.Duration {
	return least + time.Duration(s.Int64N(int64(most-least)+1))
}

// Chance returns true with that probability.
func (s *Scheduler) Chance(probability float64) bool { return s.Float64() < probability }

// After has something happen outside every process.
func (s *Scheduler) After(delay time.Duration, run func()) { s.add(delay, &event{run: run}) }

func (s *Scheduler) add(delay time.Duration, e *event) *event {
	const century = 100 * 365 * 24 * time.Hour // A longer delay would overflow.
	s.added++
	e.at, e.order = s.elapsed+min(max(delay, 0), century), s.added
	heap.Push(&s.queue, e)
	return e
}

// Step makes the next thing happen, and reports false if there is none.
func (s *Scheduler) Step() bool {
	for len(s.queue) > 0 {
		switch next := heap.Pop(&s.queue).(*event); {
		case next.run == nil, next.process != nil && next.process.dead:
		case next.process != nil && next.process.paused:
			next.process.held = append(next.process.held, next)
		default:
			s.elapsed = next.at
			next.happen()
			return true
		}
	}
	return false
}

func (e *event) happen() {
	run := e.run
	e.run = nil
	run()
}

// queue is a heap, with the next event first.
type queue []*event

func (q queue) Len() int { return len(q) }

func (q queue) Less(i, j int) bool {
	return q[i].at < q[j].at || q[i].at == q[j].at && q[i].order < q[j].order
}

func (q queue) Swap(i, j int) { q[i], q[j] = q[j], q[i] }

func (q *queue) Push(added any) { *q = append(*q, added.(*event)) }

func (q *queue) Pop() any {
	last := (*q)[len(*q)-1]
	*q = (*q)[:len(*q)-1]
	return last
}
