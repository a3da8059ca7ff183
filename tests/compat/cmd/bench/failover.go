package main

import (
	"context"
	"time"

	"github.com/troupe/troupe/tests/compat/cluster"
	"github.com/troupe/troupe/tests/compat/load"
)

// The light load that a kill interrupts. The tick is the stall's resolution.
const (
	stallTick     = 20 * time.Millisecond
	stallPatience = 30 * time.Second
)

var (
	brokerStall     = measure{"Longest stall after `kill -9` of a leader, s", 2}
	controllerStall = measure{"Longest stall when it is also the controller, s", 2}
)

func failoverBenchmark() benchmark {
	return benchmark{
		name: "Failover", part: "failover", fresh: measureStalls,
		roundBytes: 2 * int64(stallPatience/stallTick) * load.Partitions * (load.RecordSize + batchOverhead),
	}
}

// measureStalls kills a broker that is not the controller, brings it back, and
// kills the controller.
func measureStalls(ctx context.Context, c *cluster.Cluster) ([]figure, error) {
	ofBroker, victim, err := stall(ctx, c, "kill-broker", 1)
	if err != nil {
		return nil, err
	}
	if err := victim.Restart(ctx); err != nil {
		return nil, err
	}
	if err := c.AwaitInSync(ctx, "kill-broker"); err != nil {
		return nil, err
	}
	ofController, _, err := stall(ctx, c, "kill-controller", 0)
	return []figure{{brokerStall, ofBroker.Seconds()}, {controllerStall, ofController.Seconds()}}, err
}

// stall kills the broker whose id is so many places after the controller's,
// under a light load on a new topic, of which every broker leads a third. It
// returns the longest that a partition then went without an acknowledgement.
func stall(ctx context.Context, c *cluster.Cluster, topic string, afterController int) (time.Duration, *cluster.Broker, error) {
	if err := c.CreateTopic(ctx, topic, load.Partitions, nil); err != nil {
		return 0, nil, err
	}
	producer, err := load.NewProducer(c)
	if err != nil {
		return 0, nil, err
	}
	defer producer.Close()

	loaded, cancel := context.WithTimeout(ctx, stallPatience)
	defer cancel()
	light := load.Start(loaded, producer, topic, stallTick)
	if err := flowFor(loaded, light, 2*time.Second); err != nil {
		return 0, nil, err
	}
	controller, err := c.Controller(loaded)
	if err != nil {
		return 0, nil, err
	}
	victim := c.Brokers[(int(controller.ID)-1+afterController)%cluster.Size]
	killed := time.Now()
	victim.Kill()
	if err := flowFor(loaded, light, 2*time.Second); err != nil {
		return 0, nil, err
	}
	ledger, err := light.Finish(loaded)
	if err != nil {
		return 0, nil, err
	}

	// A quick recovery counts only if it lost and repeated nothing.
	stored, err := load.ReadAll(ctx, c, topic)
	if err != nil {
		return 0, nil, err
	}
	return ledger.LongestStall(killed), victim, ledger.Judge(stored)
}

// flowFor waits until every partition acknowledges, and then lets the load run on.
func flowFor(ctx context.Context, light *load.Load, duration time.Duration) error {
	if err := light.AwaitAcks(ctx); err != nil {
		return err
	}
	time.Sleep(duration)
	return light.AwaitAcks(ctx)
}
