package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"github.com/troupe/troupe/tests/compat/cluster"
)

// A topic is one that a load makes for itself, without a client library, whose own
// waits would be timed with the brokers'.
type topic struct {
	cluster    *cluster.Cluster
	name       string
	partitions int32
}

// create asks until the brokers agree to it, and does not wait for its partitions.
func (t topic) create(ctx context.Context) error {
	request := &kmsg.CreateTopicsRequest{Version: 7, TimeoutMillis: 120_000, Topics: []kmsg.CreateTopicsRequestTopic{{
		Topic: t.name, NumPartitions: t.partitions, ReplicationFactor: cluster.Size,
		Configs: []kmsg.CreateTopicsRequestTopicConfig{{Name: "min.insync.replicas", Value: new("2")}},
	}}}
	return cluster.AwaitClosely(ctx, func() error {
		created, err := ask[*kmsg.CreateTopicsResponse](ctx, t.liveBroker().Addr, request)
		if err != nil {
			return err
		}
		return kerr.ErrorForCode(created.Topics[0].ErrorCode)
	})
}

func (t topic) delete(ctx context.Context) error {
	return t.cluster.DeleteTopic(ctx, t.name, t.partitions)
}

func (t topic) liveBroker() *cluster.Broker {
	return t.cluster.Brokers[slices.IndexFunc(t.cluster.Brokers, (*cluster.Broker).Running)]
}

func (t topic) describe(ctx context.Context) ([]kmsg.MetadataResponseTopicPartition, error) {
	request := &kmsg.MetadataRequest{Version: 12, Topics: []kmsg.MetadataRequestTopic{{Topic: &t.name}}}
	metadata, err := ask[*kmsg.MetadataResponse](ctx, t.liveBroker().Addr, request)
	if err != nil {
		return nil, err
	}
	return metadata.Topics[0].Partitions, kerr.ErrorForCode(metadata.Topics[0].ErrorCode)
}

// checkUndisturbed fails if a broker has dropped out, and so left the others less to do.
func (t topic) checkUndisturbed(ctx context.Context) error {
	partitions, err := t.describe(ctx)
	for _, p := range partitions {
		if len(p.ISR) < cluster.Size || p.LeaderEpoch > 0 {
			return fmt.Errorf("%s/%d has ISR %v, in leader epoch %d", t.name, p.Partition, p.ISR, p.LeaderEpoch)
		}
	}
	return err
}

// leaders returns the partitions that each broker leads, in the order of the brokers.
func (t topic) leaders(ctx context.Context) (led [cluster.Size][]int32, _ error) {
	described, err := t.describe(ctx)
	for _, partition := range described {
		if partition.Leader > 0 {
			led[partition.Leader-1] = append(led[partition.Leader-1], partition.Partition)
		}
	}
	for _, partitions := range led {
		slices.Sort(partitions)
	}
	return led, err
}

// touch returns once each partition has acknowledged a small record of a producer that is new to it.
func (t topic) touch(ctx context.Context, producer identity) error {
	batch := shape{recordSize: touchSize}.template().batch(producer)
	var mu sync.Mutex
	acked := map[int32]bool{}
	return cluster.AwaitClosely(ctx, func() error {
		led, err := t.leaders(ctx)
		if err != nil {
			return err
		}
		for i := range led {
			led[i] = slices.DeleteFunc(led[i], func(partition int32) bool { return acked[partition] })
		}
		var writes errgroup.Group
		for i, partitions := range led {
			if len(partitions) == 0 {
				continue
			}
			writes.Go(func() error {
				reply, err := ask[*kmsg.ProduceResponse](ctx, t.cluster.Brokers[i].Addr, produceRequest(t.name, partitions, batch))
				if err != nil {
					return err
				}
				mu.Lock()
				defer mu.Unlock()
				for _, partition := range reply.Topics[0].Partitions {
					if err = kerr.ErrorForCode(partition.ErrorCode); err == nil {
						acked[partition.Partition] = true
					}
				}
				return err
			})
		}
		if err := writes.Wait(); len(acked) < int(t.partitions) {
			return errors.Join(fmt.Errorf("%d of %d partitions have acknowledged a write", len(acked), t.partitions), err)
		}
		return nil
	})
}

const touchSize = 100

// open makes the topic, and returns once each partition has acknowledged a write.
func (t topic) open(ctx context.Context) error {
	if err := t.create(ctx); err != nil {
		return err
	}
	return t.touchAnew(ctx)
}

func (t topic) touchAnew(ctx context.Context) error {
	producer, err := newIdentity(ctx, t.liveBroker())
	if err != nil {
		return err
	}
	return t.touch(ctx, producer)
}

// committed returns the sum of the partitions' high watermarks.
func (t topic) committed(ctx context.Context) (records int64, _ error) {
	led, err := t.leaders(ctx)
	if err != nil {
		return 0, err
	}
	for i, partitions := range led {
		wanted := kmsg.ListOffsetsRequestTopic{Topic: t.name}
		for _, partition := range partitions {
			wanted.Partitions = append(wanted.Partitions, kmsg.ListOffsetsRequestTopicPartition{Partition: partition, CurrentLeaderEpoch: -1, Timestamp: -1})
		}
		listed, err := ask[*kmsg.ListOffsetsResponse](ctx, t.cluster.Brokers[i].Addr,
			&kmsg.ListOffsetsRequest{Version: 7, ReplicaID: -1, Topics: []kmsg.ListOffsetsRequestTopic{wanted}})
		if err != nil {
			return 0, err
		}
		for _, found := range listed.Topics {
			for _, partition := range found.Partitions {
				records += partition.Offset
			}
		}
	}
	return records, nil
}
