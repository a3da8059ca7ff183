package faults_test

import (
	"context"
	"fmt"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/troupe/troupe/partitions/batch"
	"github.com/troupe/troupe/partitions/batch/batchtest"
	"github.com/troupe/troupe/partitions/catalog"
)

// client is quick to retry, so that the tests wait for brokers and not for it.
func (r *rig) client(options ...kgo.Opt) *kgo.Client {
	var seeds []string
	for _, n := range r.ids() {
		seeds = append(seeds, r.options[n].Listen)
	}
	client, err := kgo.NewClient(append([]kgo.Opt{
		kgo.SeedBrokers(seeds...), kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerBatchCompression(kgo.NoCompression()),
		kgo.ProducerLinger(0), kgo.MetadataMinAge(10 * time.Millisecond), kgo.FetchMaxWait(100 * time.Millisecond),
		kgo.RetryBackoffFn(func(int) time.Duration { return 10 * time.Millisecond }), kgo.UnknownTopicRetries(-1),
		kgo.RequestRetries(math.MaxInt32), // The usual 20 would, at this pace, give a failover only 200 ms.
	}, options...)...)
	require.NoError(r.t, err)
	r.t.Cleanup(client.Close)
	return client
}

// ask sends one request to one broker, naming topics by name.
func (r *rig) ask(n id, request kmsg.Request) kmsg.Response {
	client := r.client(kgo.SeedBrokers(r.options[n].Listen), kgo.MaxVersions(kversion.V2_8_0()))
	defer client.Close()
	response, err := client.SeedBrokers()[0].Request(r.ctx, request)
	require.NoError(r.t, err)
	return response
}

// create makes a topic of one partition, led by the first of its replicas.
func (r *rig) create(topic string, replicas []id, configs ...string) {
	made := kmsg.NewCreateTopicsRequestTopic()
	made.Topic, made.NumPartitions, made.ReplicationFactor = topic, -1, -1
	made.ReplicaAssignment = make([]kmsg.CreateTopicsRequestTopicReplicaAssignment, 1)
	for _, n := range replicas {
		made.ReplicaAssignment[0].Replicas = append(made.ReplicaAssignment[0].Replicas, int32(n))
	}
	for name, value := range pairs(configs) {
		made.Configs = append(made.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: name, Value: &value})
	}
	request := kmsg.NewPtrCreateTopicsRequest()
	request.Topics = append(request.Topics, made)
	require.NoError(r.t, kerr.ErrorForCode(r.ask(r.ids()[0], request).(*kmsg.CreateTopicsResponse).Topics[0].ErrorCode))
	r.awaitPartition(topic, "exists", func(*catalog.Partition) bool { return true })
}

func (r *rig) alter(topic, name, value string) {
	altered, err := kadm.NewClient(r.client()).AlterTopicConfigs(r.ctx, []kadm.AlterConfig{{Name: name, Value: &value}}, topic)
	require.NoError(r.t, err)
	require.NoError(r.t, altered[0].Err)
}

// write stores values one at a time, with an idempotent producer and acks=all.
func (r *rig) write(topic string, values ...string) {
	r.t.Helper()
	client := r.client()
	defer client.Close()
	for _, value := range values {
		require.NoError(r.t, (<-r.send(client, topic, value)).Err)
	}
}

func (r *rig) send(client *kgo.Client, topic, value string) <-chan kgo.ProduceResult {
	result := make(chan kgo.ProduceResult, 2)
	giveUp := context.AfterFunc(r.ctx, func() { result <- kgo.ProduceResult{Err: r.ctx.Err()} })
	client.Produce(r.ctx, &kgo.Record{Topic: topic, Value: []byte(value)}, func(record *kgo.Record, err error) {
		giveUp()
		result <- kgo.ProduceResult{Record: record, Err: err}
	})
	return result
}

// produce sends one batch to one broker, once.
func (r *rig) produce(n id, topic string, acks kgo.Acks, spec batchtest.Spec) (int64, error) {
	partition := kmsg.NewProduceRequestTopicPartition()
	partition.Records = batchtest.Build(spec)
	request := kmsg.NewPtrProduceRequest()
	request.Topics = []kmsg.ProduceRequestTopic{{Topic: topic, Partitions: []kmsg.ProduceRequestTopicPartition{partition}}}
	// The client writes its own acks and timeout into every Produce.
	client := r.client(kgo.SeedBrokers(r.options[n].Listen), kgo.MaxVersions(kversion.V2_8_0()),
		kgo.DisableIdempotentWrite(), kgo.RequiredAcks(acks), kgo.ProduceRequestTimeout(patience))
	defer client.Close()
	response, err := request.RequestWith(r.ctx, client.SeedBrokers()[0])
	if err != nil {
		return -1, err
	}
	answer := response.Topics[0].Partitions[0]
	return answer.BaseOffset, kerr.ErrorForCode(answer.ErrorCode)
}

func values(values ...string) batchtest.Spec { return batchtest.Spec{Values: values} }

func sequenced(producer batch.ProducerID, sequence int) batchtest.Spec {
	return batchtest.Spec{Values: []string{fmt.Sprint("s", sequence)}, Producer: &batchtest.Producer{ID: producer, Sequence: batch.Sequence(sequence)}}
}

// fetch asks one broker, once, for all that a consumer may read.
func (r *rig) fetch(n id, topic string) ([]string, error) {
	partition := kmsg.NewFetchRequestTopicPartition()
	partition.PartitionMaxBytes = 1 << 20
	request := kmsg.NewPtrFetchRequest()
	request.Topics = []kmsg.FetchRequestTopic{{Topic: topic, Partitions: []kmsg.FetchRequestTopicPartition{partition}}}
	answer := r.ask(n, request).(*kmsg.FetchResponse).Topics[0].Partitions[0]
	return batchtest.Values(answer.RecordBatches), kerr.ErrorForCode(answer.ErrorCode)
}

// expect reads a topic with a real consumer, and checks that it holds these values and no more.
func (r *rig) expect(topic string, want ...string) {
	r.t.Helper()
	client := r.client(kgo.ConsumeTopics(topic))
	defer client.Close()
	var (
		got []string
		end int64
	)
	for len(got) < len(want) && r.ctx.Err() == nil {
		client.PollFetches(r.ctx).EachPartition(func(p kgo.FetchTopicPartition) {
			p.EachRecord(func(record *kgo.Record) { got, end = append(got, string(record.Value)), p.HighWatermark })
		})
	}
	require.Equal(r.t, want, got)
	require.EqualValues(r.t, len(want), end, "the high watermark")
}

// load is an idempotent producer that writes numbered records without a pause.
type load struct {
	rig   *rig
	topic string
	acked atomic.Int64
	stop  func() []string
}

func (r *rig) load(topic string) *load {
	l := &load{rig: r, topic: topic}
	client := r.client(kgo.MaxBufferedRecords(8))
	var (
		stopping atomic.Bool
		writing  sync.WaitGroup
		sent     []string
	)
	writing.Go(func() {
		for offset := int64(0); !stopping.Load() && r.ctx.Err() == nil; offset++ {
			sent = append(sent, fmt.Sprint(offset))
			client.Produce(r.ctx, &kgo.Record{Topic: topic, Value: fmt.Append(nil, offset)}, func(record *kgo.Record, err error) {
				if r.ctx.Err() == nil && (err != nil || record.Offset != offset) {
					r.t.Errorf("record %d was answered with offset %d and error %v", offset, record.Offset, err)
				}
				l.acked.Add(1)
			})
		}
	})
	l.stop = func() []string {
		stopping.Store(true)
		writing.Wait()
		require.NoError(r.t, client.Flush(r.ctx))
		return sent
	}
	l.awaitProgress()
	return l
}

// awaitProgress waits for acks of records that have not been sent yet.
func (l *load) awaitProgress() {
	l.rig.t.Helper()
	from := l.acked.Load()
	l.rig.eventually("more writes are acknowledged", func() bool { return l.acked.Load() > from+20 })
}

// verify checks that every record is there once, in order.
func (l *load) verify() {
	l.rig.t.Helper()
	l.awaitProgress()
	l.rig.expect(l.topic, l.stop()...)
}
