// Package inspect asks every broker what it knows, over the bus, and puts the answers
// together. It needs no metadata quorum.
package inspect

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/troupe/troupe/bus"
)

const (
	defaultPatience = time.Second
	// maxRounds lets a survey go from a group to its partitions, to the transactions
	// that hold those back, and to the partitions that await their markers.
	maxRounds = 5
	// maxLeads bounds each list that grows from round to round.
	maxLeads = 64
)

// Query chooses what a survey gathers beside the brokers and the quorum.
type Query struct {
	Actors bool
	// AllPartitions wakes no replica.
	AllPartitions bool
	// AllGroups brings each group's lag, and for that every partition.
	// Coordinators, if set, keeps it to the groups of those brokers.
	AllGroups       bool
	Coordinators    []bus.NodeID
	AllTransactions bool

	// What is named is described in full, and so is whatever holds it up, such as a
	// partition's open transactions or a group's coordinator.
	Partitions   []PartitionName
	Groups       []string
	Transactions []string
	// History brings the decisions about all of that, and about the brokers.
	History bool
	// Latest brings each broker's latest decisions, whatever they are about.
	Latest bool

	// Patience is how long a broker may take to answer; the default is a second.
	Patience time.Duration
}

// PartitionName is a partition as people name it.
type PartitionName struct {
	Topic string `json:"topic"`
	Index int32  `json:"partition"`
}

func (n PartitionName) String() string { return fmt.Sprintf("%s/%d", n.Topic, n.Index) }

func (n PartitionName) compare(other PartitionName) int {
	return cmp.Or(cmp.Compare(n.Topic, other.Topic), cmp.Compare(n.Index, other.Index))
}

// UnreachableError means that the survey could not begin.
type UnreachableError struct {
	Address string
	Cause   error
}

func (e *UnreachableError) Error() string {
	return fmt.Sprintf("cannot reach a bus at %s: %v", e.Address, e.Cause)
}

func (e *UnreachableError) Unwrap() error { return e.Cause }

// Survey finds the brokers through the bus at an address, and asks them all at once.
// One that is silent is waited for only once.
func Survey(ctx context.Context, busAddress string, q Query) (*Cluster, error) {
	roster, err := bus.Roster(ctx, busAddress)
	if err == nil && len(roster) == 0 {
		err = errors.New("no broker is running there")
	}
	if err != nil {
		return nil, &UnreachableError{Address: busAddress, Cause: err}
	}
	s := survey{query: q, roster: roster, silences: map[bus.NodeID]string{}, patience: cmp.Or(q.Patience, defaultPatience)}
	question := Question{
		Patience: s.patience / 2, Actors: q.Actors, AllPartitions: q.AllPartitions || q.AllGroups, AllTransactions: q.AllTransactions, History: q.History,
		Partitions: slices.Clone(q.Partitions), Groups: q.Groups, Transactions: slices.Clone(q.Transactions), Latest: q.Latest,
	}
	for round := 1; ; round++ {
		cluster := s.join(s.ask(ctx, question))
		cluster.Sought = question.Producers
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		if round == maxRounds || !question.follow(cluster) {
			return cluster, nil
		}
	}
}

type survey struct {
	query    Query
	patience time.Duration
	roster   map[bus.NodeID]string
	silences map[bus.NodeID]string
}

func (s *survey) ask(ctx context.Context, question Question) map[bus.NodeID]*Report {
	ctx, cancel := context.WithTimeout(ctx, s.patience)
	defer cancel()
	var (
		asking sync.WaitGroup
		mu     sync.Mutex
	)
	reports, silences := map[bus.NodeID]*Report{}, maps.Clone(s.silences)
	for id, address := range s.roster {
		if s.silences[id] != "" {
			continue
		}
		question.AllGroups = s.query.AllGroups && (s.query.Coordinators == nil || slices.Contains(s.query.Coordinators, id))
		own := question
		asking.Go(func() {
			report, err := Desk.Ask(ctx, address, id, own)
			mu.Lock()
			defer mu.Unlock()
			if err == nil {
				reports[id] = &report
			} else {
				silences[id] = s.describeSilence(ctx, address, err)
			}
		})
	}
	asking.Wait()
	s.silences = silences
	return reports
}

func (s *survey) describeSilence(ctx context.Context, address string, err error) string {
	switch {
	case errors.Is(err, bus.ErrNoDesk):
		return "it is not running"
	case errors.Is(err, syscall.ECONNREFUSED):
		return "nothing listens at " + address
	case ctx.Err() != nil:
		return fmt.Sprintf("it gave no answer within %v", s.patience)
	}
	return err.Error()
}

// follow adds to a question whatever holds up the things that it names, and reports
// whether there was anything to add.
func (q *Question) follow(c *Cluster) (grew bool) {
	for _, id := range q.Groups {
		g := c.Group(id)
		if g == nil {
			continue
		}
		for _, producer := range g.Report.Pending {
			grew = lead(&q.Producers, producer) || grew
		}
		for _, topic := range g.Topics() {
			if at, found := slices.BinarySearch(q.Topics, topic); !found && !q.AllPartitions {
				q.Topics, grew = slices.Insert(q.Topics, at, topic), true
			}
		}
		if len(q.Topics) > MaxNamed {
			q.Topics, q.AllPartitions = nil, true
		}
		for _, p := range c.PartitionsRead(g) {
			if p.LastStable < p.HighWatermark {
				grew = lead(&q.Partitions, p.Name()) || grew
			}
		}
	}
	for i := range c.Partitions {
		if leader := c.Partitions[i].LeaderReport(); leader != nil && len(leader.Open) > 0 {
			grew = lead(&q.Producers, leader.Open[0].ID) || grew
		}
	}
	for _, t := range c.Transactions {
		if slices.Contains(q.Producers, t.ProducerID) {
			grew = lead(&q.Transactions, t.ID) || grew
		}
		if slices.Contains(q.Transactions, t.ID) {
			for _, name := range t.Partitions {
				grew = lead(&q.Partitions, name) || grew
			}
		}
	}
	return grew
}

func lead[T comparable](leads *[]T, next T) (added bool) {
	if added = len(*leads) < maxLeads && !slices.Contains(*leads, next); added {
		*leads = append(*leads, next)
	}
	return added
}
