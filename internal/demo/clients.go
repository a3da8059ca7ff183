package demo

import (
	"context"
	"math"
	"slices"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// client is a real Kafka client, which is quick to retry and slow to give up.
type client struct {
	*kgo.Client
	// crash ends it without a word to any broker.
	crash func()
}

func (s *stage) client(name string, options ...kgo.Opt) client {
	ctx, crash := context.WithCancel(s.ctx)
	made, err := kgo.NewClient(slices.Concat([]kgo.Opt{
		kgo.WithContext(ctx), kgo.ClientID(name), kgo.SeedBrokers(s.cluster.Addrs()...),
		kgo.RetryBackoffFn(func(int) time.Duration { return glance }), kgo.MetadataMinAge(glance),
		kgo.RequestRetries(math.MaxInt32), kgo.UnknownTopicRetries(-1), kgo.RequestTimeoutOverhead(patience),
		kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerLinger(0), kgo.ProduceRequestTimeout(patience),
		kgo.FetchMaxWait(100 * time.Millisecond),
	}, options)...)
	s.check("make a client", err)
	s.atEnd(made.CloseAllowingRebalance)
	return client{made, crash}
}

// member is a consumer in a group, which commits only when it is told to.
func (s *stage) member(name, group string, options ...kgo.Opt) client {
	return s.client(name, slices.Concat([]kgo.Opt{
		kgo.ConsumerGroup(group), kgo.ConsumeTopics(orders), kgo.DisableAutoCommit(), kgo.Balancers(kgo.RangeBalancer()),
		kgo.HeartbeatInterval(100 * time.Millisecond), kgo.SessionTimeout(2 * patience),
	}, options)...)
}

func (s *stage) admin() *kadm.Client { return kadm.NewClient(s.client("admin").Client) }

// create makes a topic whose partitions are each led by the first of replicas. Configs are NAME=VALUE.
func (s *stage) create(topic string, partitions int32, replicas []int32, configs ...string) {
	wanted := kmsg.CreateTopicsRequestTopic{Topic: topic, NumPartitions: -1, ReplicationFactor: -1}
	for index := range partitions {
		wanted.ReplicaAssignment = append(wanted.ReplicaAssignment, kmsg.CreateTopicsRequestTopicReplicaAssignment{Partition: index, Replicas: replicas})
	}
	for name, value := range pairs(configs) {
		wanted.Configs = append(wanted.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: name, Value: &value})
	}
	response, err := (&kmsg.CreateTopicsRequest{Topics: []kmsg.CreateTopicsRequestTopic{wanted}}).RequestWith(s.ctx, s.client("admin"))
	s.check("create "+topic, err)
	s.check("create "+topic, kerr.ErrorForCode(response.Topics[0].ErrorCode))
	s.awaitWord(everyBroker[:len(s.cluster.Addrs())], topic, replicas)
}

// write is a record on its way to the topic's first partition.
type write struct {
	record *kgo.Record
	result atomic.Pointer[kgo.ProduceResult]
}

func (w *write) answered() bool { return w.result.Load() != nil }

func (s *stage) send(producer client, value string) *write {
	w := &write{record: &kgo.Record{Topic: orders, Value: []byte(value)}}
	producer.Produce(s.ctx, w.record, func(record *kgo.Record, err error) { w.result.Store(&kgo.ProduceResult{Record: record, Err: err}) })
	return w
}

// acknowledged waits for a write's answer, and returns its offset.
func (s *stage) acknowledged(w *write) int64 {
	value := string(w.record.Value)
	s.await(value+" is acknowledged", w.answered)
	s.check("write "+value, w.result.Load().Err)
	return w.record.Offset
}

// write stores each value in a batch of its own, and returns their offsets.
func (s *stage) write(producer client, all ...string) (offsets []int64) {
	for _, value := range all {
		offsets = append(offsets, s.acknowledged(s.send(producer, value)))
	}
	return offsets
}

// poll waits for so many records.
func (s *stage) poll(consumer client, count int) (records []*kgo.Record) {
	for len(records) < count {
		fetches := consumer.PollRecords(s.ctx, count-len(records))
		s.check("read", fetches.Err())
		records = append(records, fetches.Records()...)
	}
	return records
}

// drain reads until the consumer is at the high watermark that its broker gives. There must be something to read.
func (s *stage) drain(consumer client) (records []*kgo.Record) {
	for level := false; !level; {
		fetches := consumer.PollFetches(s.ctx)
		s.check("read", fetches.Err())
		fetches.EachPartition(func(p kgo.FetchTopicPartition) {
			if records = append(records, p.Records...); len(p.Records) > 0 {
				level = records[len(records)-1].Offset+1 >= p.HighWatermark
			}
		})
	}
	return records
}

// read returns all that a new consumer can read of the topic.
func (s *stage) read() values {
	consumer := s.client("consumer", kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{orders: {0: kgo.NewOffset().AtStart()}}))
	defer consumer.crash()
	return valuesOf(s.drain(consumer))
}

func valuesOf(records []*kgo.Record) (all values) {
	for _, record := range records {
		all = append(all, string(record.Value))
	}
	return all
}

// commit returns the offset that the group's coordinator then has.
func (s *stage) commit(member client, records []*kgo.Record) int64 {
	s.check("commit", member.CommitRecords(s.ctx, records...))
	return s.committed(member.OptValue(kgo.ConsumerGroup).(string))
}

// committed returns a group's offset in the topic's first partition, or -1.
func (s *stage) committed(group string) int64 {
	offsets, err := s.admin().FetchOffsets(s.ctx, group)
	s.check("fetch the group's offsets", err)
	if found, ok := offsets.Lookup(orders, 0); ok {
		return found.At
	}
	return -1
}

// reset sets a group's offset from outside it, as `troupe group reset` does.
func (s *stage) reset(group string, offset int64) error {
	var offsets kadm.Offsets
	offsets.AddOffset(orders, 0, offset, -1)
	return s.admin().CommitAllOffsets(s.ctx, group, offsets)
}
