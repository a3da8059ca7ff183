package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe/troupe/tests/checker"
)

func (c *clients) startConsumers(ctx context.Context, running *sync.WaitGroup) {
	running.Go(func() { c.consume(ctx, checker.ReadUncommitted, kgo.ReadUncommitted()) })
	running.Go(func() { c.consume(ctx, checker.ReadCommitted, kgo.ReadCommitted()) })
}

// consume follows every partition for the whole trial.
func (c *clients) consume(ctx context.Context, isolation checker.Isolation, level kgo.IsolationLevel) {
	client := c.connect(ctx, kgo.ConsumeTopics(topicNames()...), kgo.FetchIsolationLevel(level), kgo.ConsumeResetOffset(kgo.NoResetOffset().AtStart()))
	defer client.Close()
	positions := map[checker.Partition]checker.Offset{}
	for sleep(ctx, c.tick) {
		client.PollFetches(ctx).EachPartition(func(fetched kgo.FetchTopicPartition) {
			partition := checker.Partition{Topic: fetched.Topic, Index: fetched.Partition}
			var loss *kgo.ErrDataLoss
			if errors.As(fetched.Err, &loss) || errors.Is(fetched.Err, kerr.OffsetOutOfRange) {
				c.fail(fmt.Errorf("broken: %s. %v: at offset %d a consumer was told: %w", checker.ReadsStand, partition, positions[partition], fetched.Err))
			}
			if len(fetched.Records) == 0 {
				return
			}
			reading := checker.Reading{Partition: partition, Isolation: isolation, From: positions[partition]}
			for _, record := range fetched.Records {
				reading.Records, reading.To = append(reading.Records, recordOf(record)), checker.Offset(record.Offset+1)
			}
			positions[partition] = reading.To
			c.history.Read(reading)
			c.tally.add(recordsRead, len(reading.Records))
		})
	}
}

func (c *clients) sendCommit(commit checker.Commit) *checker.Commit {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.groups[commit.Group] = true
	c.history.SendCommit(&commit)
	return &commit
}

func (c *clients) acknowledgeCommit(commit *checker.Commit) {
	c.history.AcknowledgeCommit(commit)
	c.tally.add(offsetCommits, 1)
}

// bookmark commits each partition of each of its groups once, so that no later commit can hide a loss.
func (c *clients) bookmark(s *shift) {
	admin := kadm.NewClient(c.connect(s.ctx))
	defer admin.Close()
	for {
		group := c.unique("bookmarks")
		for _, partition := range allPartitions() {
			if !s.rest(2 * c.tick) {
				return
			}
			commit := c.sendCommit(checker.Commit{Group: group, Partition: partition, Offset: checker.Offset(c.serial.Add(1))})
			var offsets kadm.Offsets
			offsets.AddOffset(partition.Topic, partition.Index, int64(commit.Offset), -1)
			if admin.CommitAllOffsets(s.ctx, group, offsets) == nil {
				c.acknowledgeCommit(commit)
			}
		}
	}
}

// visit is the member of a new group, which consumes and commits for some seconds and
// leaves. Its last commits must then outlast the rest of the trial.
func (c *clients) visit(s *shift, p protocol) {
	group := c.unique("visitor-" + p.name)
	var attempts commitCounter
	client := c.connect(s.ctx, append(p.join(group, plainTopic), kgo.ConsumeResetOffset(kgo.NewOffset().AtEnd()), kgo.WithHooks(&attempts))...)
	defer client.Close()
	for polls := 5 + rand.IntN(15); polls > 0 && s.rest(5*c.tick); polls-- {
		client.PollFetches(nil) //nolint:staticcheck // With no context it takes what is there, and does not wait.
		offsets := client.UncommittedOffsets()
		commits := map[int32]*checker.Commit{}
		for index, at := range offsets[plainTopic] {
			commits[index] = c.sendCommit(checker.Commit{Group: group, Partition: checker.Partition{Topic: plainTopic, Index: index}, Offset: checker.Offset(at.Offset)})
		}
		if len(commits) == 0 {
			continue
		}
		attempts.Store(0)
		client.CommitOffsetsSync(s.ctx, offsets, func(_ *kgo.Client, _ *kmsg.OffsetCommitRequest, response *kmsg.OffsetCommitResponse, err error) {
			if err != nil || len(response.Topics) == 0 {
				return
			}
			for _, answer := range response.Topics[0].Partitions {
				if commit := commits[answer.Partition]; answer.ErrorCode == 0 {
					if attempts.Load() > 1 {
						c.sendCommit(*commit) // An attempt that went unanswered may yet land.
					}
					c.acknowledgeCommit(commit)
					c.tally.add(p.commitsKind(), 1)
				}
			}
		})
	}
}

// A commitCounter counts a client's OffsetCommit requests, with the retries that it hides.
type commitCounter struct{ atomic.Int64 }

func (c *commitCounter) OnBrokerWrite(_ kgo.BrokerMetadata, key int16, _ int, _, _ time.Duration, _ error) {
	if key == kmsg.OffsetCommit.Int16() {
		c.Add(1)
	}
}
