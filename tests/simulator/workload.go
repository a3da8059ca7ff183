package simulator

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/troupe/troupe/coordinator/controller"
	"github.com/troupe/troupe/coordinator/group"
	"github.com/troupe/troupe/coordinator/transaction"
	"github.com/troupe/troupe/internal/broker"
	"github.com/troupe/troupe/partitions/batch"
	"github.com/troupe/troupe/partitions/catalog"
	"github.com/troupe/troupe/tests/checker"
)

func (c *client) awaitBrokers() {
	for slices.ContainsFunc(c.machines, func(m *machine) bool { return !m.serving() || m.run.leaving || c.newest.Broker(m.id) == nil }) {
		c.sleep(20 * time.Millisecond)
	}
}

func (w *world) createTopics(c *client) {
	c.awaitBrokers()
	for _, topic := range w.plan.topics {
		if topic.name != late {
			c.createTopic(topic)
		}
	}
}

func (c *client) command(command controller.Command) (controller.Outcome, error) {
	return persist(c, func() (controller.Outcome, error) {
		return call(c, pick(c.Scheduler, c.machines...).id, func(core *broker.Core, reply func(controller.Outcome, error)) {
			core.Controller.Submit(command, c.Now().Add(time.Second), func(outcome controller.Outcome) { reply(outcome, outcome.Err) })
		})
	})
}

// createTopic tries until there are brokers enough, and returns once the topic is there.
func (c *client) createTopic(topic topicPlan) {
	creation := &controller.CreateTopic{
		Seed: catalog.NewTopicID(), Name: topic.name, Partitions: topic.partitions, ReplicationFactor: int16(c.plan.replicas), Configs: topic.configs,
	}
	for ; c.newest.TopicNamed(topic.name) == nil; c.backOff() {
		_, err := c.command(controller.Command{CreateTopic: creation})
		if err != nil && !errors.Is(err, kerr.InvalidReplicationFactor) && !errors.Is(err, kerr.TopicAlreadyExists) {
			c.fail("cannot create %s: %v", topic.name, err)
		}
	}
	c.metadata = c.newest
}

// makeAndDelete keeps a topic coming and going, which must disturb no other.
func (c *client) makeAndDelete() {
	for {
		c.createTopic(topicPlan{name: scratch, partitions: 1})
		id := c.metadata.TopicNamed(scratch).ID
		c.sleep(c.Between(0, time.Second))
		if _, err := c.command(controller.Command{DeleteTopic: &controller.DeleteTopic{ID: id}}); err != nil {
			c.fail("cannot delete %s: %v", scratch, err)
		}
		c.count("topics deleted")
	}
}

func isInternal(topic string) bool { return topic == group.Topic || topic == transaction.Topic }

func (w *world) startWorkload() {
	for _, topic := range w.plan.topics {
		if topic.name == late {
			w.spawn("latecomer", func(c *client) {
				c.sleep(c.Between(0, w.plan.duration/2))
				c.createTopic(topic)
				w.use(topic)
				c.makeAndDelete()
			})
		} else if !isInternal(topic.name) {
			w.use(topic)
		}
	}
	if w.plan.plain {
		w.spawn("plain", func(c *client) { c.producePlainly(events) })
	}
	if w.plan.has(recent) {
		w.spawn("janitor", func(c *client) { c.deleteRecords(checker.Partition{Topic: recent}) })
	}
	if w.plan.commits {
		w.groups = append(w.groups, committerGroup)
		w.spawn("committer", (*client).commitOffsets)
	}
	if w.plan.transactions {
		// With one id between them, each fences the other.
		for i, id := range []string{"teller", pick(w.Scheduler, "clerk", "clerk", "teller")} {
			w.groups = append(w.groups, fmt.Sprintf("%s%d", id, i))
			w.spawn(fmt.Sprintf("%s%d", id, i), func(c *client) { newTransactor(c, id).transact() })
		}
	}
	if w.plan.pipeline {
		w.groups = append(w.groups, pipelineGroup)
		classic := w.Chance(0.5)
		for i := range 2 {
			w.spawn(fmt.Sprintf("worker%d", i), func(c *client) {
				c.mayHaveRack()
				newWorker(c, classic).work()
			})
		}
	}
}

func (w *world) use(topic topicPlan) {
	for index := range topic.partitions {
		where := checker.Partition{Topic: topic.name, Index: index}
		w.spawn("reader of "+where.String(), func(c *client) { c.consume(where) })
		if topic.name != ledger && topic.name != results {
			w.spawn(fmt.Sprintf("%s%d", topic.name, index), func(c *client) { c.produceInOrder(where) })
		}
	}
}

// rush has a new leader written to in its first moments. The other
// clients would seldom find it before a short epoch is over.
func (w *world) rush(where checker.Partition) {
	if where.Topic != events {
		return
	}
	w.rushes++
	w.spawn(fmt.Sprintf("rush%d", w.rushes), func(c *client) {
		c.sleep(c.Between(0, 2*time.Millisecond))
		c.metadata = c.newest
		if c.Chance(0.6) {
			c.dispatch(c.pack(checker.Write{Partition: where}, 1))
		}
	})
}

// peek reads the last records that a leader has just found to be committed, before it can be deposed.
func (w *world) peek(id catalog.PartitionID, watermark batch.Offset) {
	if topic := w.newest.Topic(id.Topic); !w.calm && watermark > 0 && !isInternal(topic.Name) {
		w.spawn("a prompt reader", func(c *client) {
			_, _ = c.read(checker.Partition{Topic: topic.Name, Index: id.Index}, checker.Offset(watermark-1), checker.ReadUncommitted)
		})
	}
}
