package main

import (
	"context"
	"encoding/binary"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"
)

// read fetches so many records of a topic from each leader, with the defaults of Kafka's own
// consumer, from the same offset of each partition. It checks that the offsets run on, and opens no batch.
// A reply's batches go to take, on a goroutine for each leader.
func (t topic) read(ctx context.Context, from, records int64, take func(leader int, batch []byte)) error {
	led, err := t.leaders(ctx)
	if err != nil {
		return err
	}
	running, ctx := errgroup.WithContext(ctx)
	for i, partitions := range led {
		running.Go(func() error {
			c, err := dial(ctx, t.cluster.Brokers[i].Addr)
			if err != nil {
				return err
			}
			defer c.Close()
			return c.during(ctx, func() error {
				return fetchRecords(c, fetchRequest(t.name, partitions, from), records, func(batch []byte) { take(i, batch) })
			})
		})
	}
	return running.Wait()
}

func fetchRequest(topic string, partitions []int32, from int64) *kmsg.FetchRequest {
	wanted := kmsg.FetchRequestTopic{Topic: topic}
	for _, partition := range partitions {
		one := kmsg.NewFetchRequestTopicPartition()
		one.Partition, one.FetchOffset, one.PartitionMaxBytes = partition, from, mebibyte
		wanted.Partitions = append(wanted.Partitions, one)
	}
	request := kmsg.NewPtrFetchRequest()
	request.Version, request.MaxWaitMillis, request.MinBytes, request.MaxBytes = 12, 500, 1, 50*mebibyte
	request.Topics = append(request.Topics, wanted)
	return request
}

func fetchRecords(c *connection, request *kmsg.FetchRequest, records int64, take func(batch []byte)) error {
	positions := map[int32]*int64{}
	for i, wanted := range request.Topics[0].Partitions {
		positions[wanted.Partition] = &request.Topics[0].Partitions[i].FetchOffset
	}
	for records > 0 {
		reply, err := call[*kmsg.FetchResponse](c, request)
		if err != nil {
			return err
		}
		if err := kerr.ErrorForCode(reply.ErrorCode); err != nil {
			return err
		}
		for _, partition := range reply.Topics[0].Partitions {
			if err := kerr.ErrorForCode(partition.ErrorCode); err != nil {
				return fmt.Errorf("fetch partition %d: %w", partition.Partition, err)
			}
			position := positions[partition.Partition]
			for rest := partition.RecordBatches; len(rest) >= batchHeaderSize; {
				size := lengthEnd + int(binary.BigEndian.Uint32(rest[lengthAt:]))
				if size > len(rest) {
					break // A reply may end inside a batch.
				}
				if base := int64(binary.BigEndian.Uint64(rest)); base != *position {
					return fmt.Errorf("partition %d gave offset %d for %d", partition.Partition, base, *position)
				}
				count := int64(binary.BigEndian.Uint32(rest[countAt:]))
				take(rest[:size])
				*position, records, rest = *position+count, records-count, rest[size:]
			}
		}
	}
	return nil
}
