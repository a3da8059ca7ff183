package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"github.com/troupe/troupe/tests/compat/cluster"
	"github.com/troupe/troupe/tests/compat/load"
)

const (
	slowness = 200 * time.Millisecond

	pacedPartitions = 6
	pacedRate       = 500 // records a second
	pacedValueSize  = 100
	// A phase's first records are not timed, since the links have only just changed.
	leadInRecords = pacedRate
	timedRecords  = 6 * pacedRate

	stepRequests = 1000 * pacedPartitions
	isrInterval  = 250 * time.Millisecond

	isrRule    = "isr"
	quorumRule = "quorum"
)

func slowFollowerBenchmark() benchmark {
	return benchmark{
		name: "A slow follower", part: "slow-follower",
		warm: newPacedLoad, linked: true,
		warmUpSteps: 10,
		stepBytes:   stepRequests * (pacedValueSize + batchOverhead),
		roundBytes:  4 * (leadInRecords + timedRecords) * (pacedValueSize + batchOverhead),
	}
}

// A pacedLoad sends at a fixed rate, however slowly the brokers answer.
type pacedLoad struct {
	cluster *cluster.Cluster
	client  *kgo.Client
	rules   []string
	// delays is the order of a round's phases, which the next round turns round.
	delays []time.Duration
	topics map[string]bool
}

func newPacedLoad(_ context.Context, c *cluster.Cluster) (warmLoad, error) {
	rules := []string{isrRule}
	if _, troupe := c.System().(cluster.Troupe); troupe {
		rules = append(rules, quorumRule)
	}
	client, err := load.NewProducer(c)
	return &pacedLoad{cluster: c, client: client, rules: rules, delays: []time.Duration{0, slowness}, topics: map[string]bool{}}, err
}

func (p *pacedLoad) close(context.Context) error {
	p.client.Close()
	return nil
}

// arrange picks the broker after the controller to be slowed, so that every round has the
// same shape whoever the controller is. It returns a topic which that broker only follows.
func (p *pacedLoad) arrange(ctx context.Context, rule string) (follower *cluster.Broker, topic string, _ error) {
	controller, err := p.cluster.Controller(ctx)
	if err != nil {
		return nil, "", err
	}
	follower = p.cluster.Brokers[controller.ID%cluster.Size]
	if topic = fmt.Sprintf("%s-followed-by-%d", rule, follower.ID); p.topics[topic] {
		return follower, topic, nil
	}
	p.topics[topic] = true

	wanted := kmsg.CreateTopicsRequestTopic{Topic: topic, NumPartitions: -1, ReplicationFactor: -1}
	wanted.Configs = []kmsg.CreateTopicsRequestTopicConfig{{Name: "min.insync.replicas", Value: new("2")}}
	if rule == quorumRule {
		wanted.Configs = append(wanted.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: "troupe.commit.rule", Value: &rule})
	}
	leaders := follower.Peers()
	for partition := range int32(pacedPartitions) {
		wanted.ReplicaAssignment = append(wanted.ReplicaAssignment, kmsg.CreateTopicsRequestTopicReplicaAssignment{
			Partition: partition, Replicas: []int32{leaders[0].ID, leaders[1].ID, follower.ID},
		})
		slices.Reverse(leaders)
	}
	request := kmsg.NewPtrCreateTopicsRequest()
	request.Topics = append(request.Topics, wanted)
	response, err := request.RequestWith(ctx, p.client)
	if err == nil {
		err = kerr.ErrorForCode(response.Topics[0].ErrorCode)
	}
	if err != nil {
		return nil, "", fmt.Errorf("create topic %s: %w", topic, err)
	}
	return follower, topic, p.cluster.AwaitInSync(ctx, topic)
}

func pacedRecord(topic string, n int) *kgo.Record {
	return &kgo.Record{Topic: topic, Partition: int32(n % pacedPartitions), Value: make([]byte, pacedValueSize)}
}

func (p *pacedLoad) warmUp(ctx context.Context) error {
	_, topic, err := p.arrange(ctx, isrRule)
	if err != nil {
		return err
	}
	var clients errgroup.Group
	for partition := range pacedPartitions {
		clients.Go(func() error {
			client, err := load.NewProducer(p.cluster)
			if err != nil {
				return err
			}
			defer client.Close()
			for range stepRequests / pacedPartitions {
				if err := client.ProduceSync(ctx, pacedRecord(topic, partition)).FirstErr(); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return clients.Wait()
}

func (p *pacedLoad) measure(ctx context.Context) (figures []figure, _ error) {
	for _, rule := range p.rules {
		p99 := map[time.Duration]float64{}
		for _, delay := range p.delays {
			latencies, err := p.phase(ctx, rule, delay)
			if err != nil {
				return nil, err
			}
			if rule == isrRule && latencies[0] < delay {
				return nil, fmt.Errorf("a record was acknowledged in %s, so replication does not pass through the slowed links", latencies[0])
			}
			p99[delay] = latencies[len(latencies)*99/100].Seconds() * 1000
		}
		figures = append(figures,
			figure{measure{fmt.Sprintf("`acks=all` p99 under the %s rule, all healthy, ms", rule), 1}, p99[0]},
			figure{measure{fmt.Sprintf("Under the %s rule, one follower slowed by %d ms", rule, slowness.Milliseconds()), 1}, p99[slowness]})
		if rule == quorumRule {
			figures = append(figures, figure{measure{"Under the quorum rule, slowed / healthy", 2}, p99[slowness] / p99[0]})
		}
	}
	slices.Reverse(p.delays)
	return figures, nil
}

// phase returns the latencies, lowest first, while a follower is slowed by so much.
func (p *pacedLoad) phase(ctx context.Context, rule string, delay time.Duration) ([]time.Duration, error) {
	follower, topic, err := p.arrange(ctx, rule)
	if err != nil {
		return nil, err
	}
	// The client finds the leaders, and gets its producer id, before the clock starts.
	for partition := range pacedPartitions {
		if err := p.client.ProduceSync(ctx, pacedRecord(topic, partition)).FirstErr(); err != nil {
			return nil, err
		}
	}
	follower.Slow(delay)
	defer follower.Slow(0)

	sent := make(chan struct{})
	var watcher errgroup.Group
	watcher.Go(func() error { return p.watch(ctx, topic, follower, sent) })
	latencies, err := p.pace(ctx, topic)
	close(sent)
	if err := errors.Join(err, watcher.Wait()); err != nil {
		return nil, err
	}
	controller, err := p.cluster.Controller(ctx)
	if controller == follower {
		err = fmt.Errorf("%s became the controller while it was the slow follower", follower)
	}
	return slices.Sorted(slices.Values(latencies[leadInRecords:])), err
}

// pace times each record from when it was due, so a stall counts against all that it holds up.
func (p *pacedLoad) pace(ctx context.Context, topic string) ([]time.Duration, error) {
	latencies := make([]time.Duration, leadInRecords+timedRecords)
	var first kgo.FirstErrPromise
	began := time.Now()
	for n := 0; n < len(latencies) && ctx.Err() == nil; n++ {
		due, done := began.Add(time.Duration(n)*time.Second/pacedRate), first.Promise()
		time.Sleep(time.Until(due))
		p.client.Produce(ctx, pacedRecord(topic, n), func(record *kgo.Record, err error) {
			latencies[n] = time.Since(due)
			done(record, err)
		})
	}
	if err := p.client.Flush(ctx); err != nil {
		return nil, err
	}
	return latencies, first.Err()
}

// watch fails if the follower leads, or if any replica leaves an ISR: either would be another experiment.
func (p *pacedLoad) watch(ctx context.Context, topic string, follower *cluster.Broker, until <-chan struct{}) error {
	for last := false; !last; {
		select {
		case <-until:
			last = true
		case <-time.After(isrInterval):
		}
		topics, err := kadm.NewClient(p.client).ListTopics(ctx, topic)
		if err := errors.Join(err, topics.Error()); err != nil {
			return err
		}
		for _, partition := range topics[topic].Partitions {
			if len(partition.ISR) < cluster.Size || partition.Leader == follower.ID {
				return fmt.Errorf("%s/%d has leader %d and ISR %v, and broker %d was to follow in sync",
					topic, partition.Partition, partition.Leader, partition.ISR, follower.ID)
			}
		}
	}
	return nil
}
