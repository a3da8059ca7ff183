package gateway

import (
	"sync"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/troupe/troupe/partitions/catalog"
	"github.com/troupe/troupe/partitions/refusal"
)

// loan is a batch on its way to its replica. It lies in its request's frame, which
// stays charged until the last loan ends, whatever becomes of the request.
type loan struct {
	lender    *request
	partition catalog.PartitionID
	state     atomic.Int32
}

// The states of a loan.
const (
	loanOut int32 = iota
	loanOverdue
	loanEnded
)

func (r *request) lend(partition catalog.PartitionID) *loan {
	r.borrowers.Add(1)
	l := &loan{lender: r, partition: partition}
	r.loans = append(r.loans, l)
	return l
}

// end is safe to repeat.
func (l *loan) end(stuck *stuckPartitions) {
	switch l.state.Swap(loanEnded) {
	case loanOverdue:
		stuck.count(l.partition, -1)
		fallthrough
	case loanOut:
		l.lender.leaveFrame()
	}
}

// setAside keeps a request that is overdue from holding up others. A mailbox cannot
// give a batch back, so its bytes move to a budget that nobody waits for, and its
// partition is sent no more.
func (g *Gateway) setAside(r *request) {
	for _, l := range r.loans {
		if l.state.CompareAndSwap(loanOut, loanOverdue) {
			g.stuck.count(l.partition, +1)
		}
	}
	g.memory.overdue.Adopt(&r.frame)
	g.memory.overdue.Adopt(&r.work)
}

var errStuck = refusal.New(kerr.KafkaStorageError,
	"the partition has left a batch unwritten for %v, and takes no more until it has caught up; its disk may hang", replicaPatience)

// stuckPartitions counts the overdue loans of each partition that has any.
type stuckPartitions struct {
	mu      sync.RWMutex
	overdue map[catalog.PartitionID]int
}

func (s *stuckPartitions) count(id catalog.PartitionID, change int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.overdue == nil {
		s.overdue = map[catalog.PartitionID]int{}
	}
	if s.overdue[id] += change; s.overdue[id] == 0 {
		delete(s.overdue, id)
	}
}

func (s *stuckPartitions) has(id catalog.PartitionID) bool {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.overdue[id] > 0
}
