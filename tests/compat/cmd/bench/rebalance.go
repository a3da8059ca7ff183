package main

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/troupe/troupe/tests/compat/cluster"
)

const (
	groupSize = 50
	leaves    = 10
	// Members hear of a change at their next heartbeat, so the usual seconds
	// between those would hide the brokers' share of a rebalance.
	heartbeat = 50 * time.Millisecond
)

// groupSettings takes away the waits that both systems would only sleep through.
var groupSettings = []string{
	"group.initial.rebalance.delay.ms=0",
	"group.consumer.assignment.interval.ms=0",
	fmt.Sprint("group.consumer.heartbeat.interval.ms=", heartbeat.Milliseconds()),
	fmt.Sprint("group.consumer.min.heartbeat.interval.ms=", heartbeat.Milliseconds()),
}

// A protocol is a way for members to run a group.
type protocol struct {
	name, assignor string
	option         kgo.Opt
}

var (
	classicProtocol  = protocol{"classic", "range", kgo.Balancers(kgo.RangeBalancer())}
	consumerProtocol = protocol{"consumer", "uniform", kgo.ServerSideBalancer()}
)

func rebalanceBenchmark(p protocol) benchmark {
	// At worst, each join and each leave rewrites every member.
	const bytes = (groupSize + 2*leaves + groupSize) * groupSize * memberBytes
	return benchmark{
		name: "Rebalancing, " + p.name + " protocol", part: "groups",
		warm: func(ctx context.Context, c *cluster.Cluster) (warmLoad, error) {
			r := &rebalancer{cluster: c, protocol: p, topic: "shared-" + p.name}
			return r, c.CreateTopic(ctx, r.topic, groupSize, nil)
		},
		warmUpSteps: 4, stepBytes: bytes, roundBytes: bytes,
	}
}

// A rebalancer makes a new group each time, since one that stayed would go on beating.
type rebalancer struct {
	cluster  *cluster.Cluster
	protocol protocol
	topic    string
	groups   int
}

func (*rebalancer) close(context.Context) error { return nil }

func (r *rebalancer) warmUp(ctx context.Context) error {
	_, err := r.measure(ctx)
	return err
}

func (r *rebalancer) measure(ctx context.Context) ([]figure, error) {
	r.groups++
	group := fmt.Sprint(r.topic, "-", r.groups)
	var members []*consumer
	var closing sync.WaitGroup
	defer func() {
		for _, m := range members {
			closing.Go(m.client.Close)
		}
		closing.Wait()
	}()

	var generation int32
	var millis []float64
	for leave := range leaves {
		for len(members) < groupSize {
			m, err := r.join(group)
			if err != nil {
				return nil, err
			}
			members = append(members, m)
		}
		var err error
		if generation, err = awaitStable(ctx, members, generation); err != nil {
			return nil, err
		}
		// A rebalance puts the members' heartbeats in step. The leaves are spread
		// evenly between two of them, or luck would decide the result.
		time.Sleep(2*heartbeat + time.Duration(leave)*heartbeat/leaves)

		began := time.Now()
		closing.Go(members[groupSize-1].client.Close)
		members = members[:groupSize-1]
		if generation, err = awaitStable(ctx, members, generation); err != nil {
			return nil, err
		}
		millis = append(millis, time.Since(began).Seconds()*1000)
	}
	name := fmt.Sprintf("Time until a group of %d is stable after a leave, %s protocol, ms", groupSize, r.protocol.name)
	return []figure{{measure{name, 0}, median(millis)}}, r.checkProtocol(ctx, group)
}

// checkProtocol is there because franz-go falls back to the classic one in silence.
func (r *rebalancer) checkProtocol(ctx context.Context, group string) error {
	return withAdmin(r.cluster, func(admin *kadm.Client) error {
		listed, err := admin.ListGroupsByType(ctx, []string{r.protocol.name})
		if _, found := listed[group]; err == nil && !found {
			err = fmt.Errorf("%s does not use the %s protocol", group, r.protocol.name)
		}
		return err
	})
}

// A consumer is a whole client, and the number of partitions that it owns.
type consumer struct {
	client *kgo.Client
	owned  atomic.Int64
}

func (r *rebalancer) join(group string) (m *consumer, err error) {
	m = &consumer{}
	count := func(sign int) func(context.Context, *kgo.Client, map[string][]int32) {
		return func(_ context.Context, _ *kgo.Client, changed map[string][]int32) {
			m.owned.Add(int64(sign * len(changed[r.topic])))
		}
	}
	m.client, err = kgo.NewClient(kgo.SeedBrokers(r.cluster.Addrs()...), kgo.ConsumerGroup(group), kgo.ConsumeTopics(r.topic),
		r.protocol.option, kgo.HeartbeatInterval(heartbeat), kgo.DisableAutoCommit(), kgo.DisableClientMetrics(),
		kgo.OnPartitionsAssigned(count(1)), kgo.OnPartitionsRevoked(count(-1)), kgo.OnPartitionsLost(count(-1)))
	if err == nil {
		m.client.PauseFetchTopics(r.topic)
	}
	return m, err
}

// awaitStable returns the first generation after the given one in which every
// member has a share, and the shares make up the topic.
func awaitStable(ctx context.Context, members []*consumer, after int32) (int32, error) {
	for ; ctx.Err() == nil; time.Sleep(500 * time.Microsecond) {
		_, generation := members[0].client.GroupMetadata()
		stable, total := generation > after, int64(0)
		for _, m := range members {
			_, own := m.client.GroupMetadata()
			owned := m.owned.Load()
			stable, total = stable && own == generation && owned > 0, total+owned
		}
		if stable && total == groupSize {
			return generation, nil
		}
	}
	return 0, fmt.Errorf("%d members are not stable after generation %d: %w", len(members), after, context.Cause(ctx))
}
