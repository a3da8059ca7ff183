package shard

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/troupe/troupe/actors"
	"github.com/troupe/troupe/partitions/batch"
	"github.com/troupe/troupe/partitions/catalog"
	"github.com/troupe/troupe/partitions/replica"
)

const (
	// retryInterval is the pause before a partition that has refused us is tried again.
	retryInterval = 50 * time.Millisecond
	// stepDownPause is the least time before we give up a partition again. Each term
	// starts its back-off anew, so a log that no replica can read would otherwise be
	// passed round as fast as the controller elects.
	stepDownPause = 30 * time.Second
)

// review says that the catalog may have changed.
type review struct{}

// term is one leader epoch of one partition, which is how long a shard lasts at most.
type term struct {
	partition catalog.PartitionID
	epoch     batch.LeaderEpoch
}

// supervisor is the parent of a broker's shards. A partition's next shard starts
// only when its last has stopped, so that it replays all that the last one wrote.
type supervisor[R Request, S comparable] struct {
	*Runtime[R, S]
	ctx      *actors.Context
	catalog  *catalog.Catalog
	children map[*actors.Ref]term
	// givenUp has the latest step down from each partition.
	givenUp map[catalog.PartitionID]stepDown
}

type stepDown struct {
	epoch batch.LeaderEpoch
	at    time.Time
}

func (s *supervisor[R, S]) Start(ctx *actors.Context) error {
	s.ctx, s.catalog, s.children = ctx, catalog.Empty(), map[*actors.Ref]term{}
	s.givenUp = map[catalog.PartitionID]stepDown{}
	s.review()
	return nil
}

func (s *supervisor[R, S]) Receive(message any) error {
	switch message := message.(type) {
	case review:
		s.review()
	case actors.ChildStopped:
		if ended, ours := s.children[message.Child]; ours {
			delete(s.children, message.Child)
			s.route(ended.partition, nil)
			s.review()
		}
	}
	return nil
}

func (s *supervisor[R, S]) Stop(error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	clear(s.shards)
}

func (s *supervisor[R, S]) review() {
	last, next := s.catalog, s.Replicas.Served().Current()
	s.catalog = next
	lostTopic := next.LacksTopicOf(last)
	byPartition := func(a, b *actors.Ref) int { return s.children[a].partition.Compare(s.children[b].partition) }
	for _, shard := range slices.SortedFunc(maps.Keys(s.children), byPartition) {
		term := s.children[shard]
		switch partition := next.Partition(term.partition); {
		case partition == nil || partition.LeaderEpoch != term.epoch:
			shard.Stop()
		case last != next:
			shard.Send(news{topicsDeleted: lostTopic})
		}
	}
	if topic := next.TopicNamed(s.Topic); topic != nil {
		for _, partition := range topic.Partitions {
			if partition.Leader == s.Broker && s.shards[partition.ID] == nil {
				s.spawn(term{partition.ID, partition.LeaderEpoch})
			}
		}
	}
}

// stalled reports whether nothing can commit in a partition.
func stalled(c *catalog.Catalog, id catalog.PartitionID) bool {
	partition := c.Partition(id)
	return partition == nil || len(partition.ISR) < c.MinISR(partition)
}

func (s *supervisor[R, S]) spawn(term term) {
	runtime := s.Runtime
	child := s.ctx.Spawn(actors.Spec{
		Name: fmt.Sprintf("%s shard %d", s.Noun, term.partition.Index), Subject: term.partition.Subject(),
		New: func() actors.Actor { return &shard[R, S]{Runtime: runtime, term: term} },
		Failed: func(cause error, inARow int) {
			if inARow >= replica.StepDownAfter {
				s.stepDown(term, fmt.Sprintf("its %s coordinator on %v has failed %d times in a row: %v", s.Noun, s.Broker, inARow, cause))
			}
		},
	})
	s.children[child] = term
	s.route(term.partition, child)
}

// stepDown gives another replica its turn, whose copy of the log may be sound.
func (s *supervisor[R, S]) stepDown(term term, why string) {
	partition, last := s.catalog.Partition(term.partition), s.givenUp[term.partition]
	if partition == nil || partition.LeaderEpoch != term.epoch || (last.epoch != term.epoch && s.System.Now().Sub(last.at) < stepDownPause) {
		return
	}
	s.givenUp[term.partition] = stepDown{term.epoch, s.System.Now()}
	s.Replicas.StepDown(partition, why)
}

func (s *supervisor[R, S]) route(id catalog.PartitionID, shard *actors.Ref) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if shard == nil {
		delete(s.shards, id)
	} else {
		s.shards[id] = shard
	}
}
