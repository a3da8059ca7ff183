//go:build full

package compat_test

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/IBM/sarama"
	kafkago "github.com/segmentio/kafka-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/troupe/troupe/tests/compat/cluster"
)

// retries lets a library outlast the slowest failover, Kafka's too.
const retries = 300

func saramaConfig(transactionalID string) *sarama.Config {
	config := sarama.NewConfig()
	config.Producer.Partitioner = sarama.NewManualPartitioner
	config.Producer.Return.Successes, config.Producer.Retry.Max = true, retries
	config.Producer.Idempotent, config.Producer.RequiredAcks, config.Net.MaxOpenRequests = true, sarama.WaitForAll, 1
	config.Producer.Transaction.ID = transactionalID
	config.Consumer.IsolationLevel, config.Consumer.Offsets.Initial = sarama.ReadCommitted, sarama.OffsetOldest
	config.Consumer.Offsets.AutoCommit.Enable = false
	return config
}

// A saramaMember hands on what it reads, and keeps its session to commit with.
type saramaMember struct {
	inbox
	session atomic.Pointer[sarama.ConsumerGroupSession]
}

func (m *saramaMember) Setup(session sarama.ConsumerGroupSession) error {
	m.session.Store(&session)
	return nil
}

func (*saramaMember) Cleanup(sarama.ConsumerGroupSession) error { return nil }

func (m *saramaMember) ConsumeClaim(session sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	for r := range claim.Messages() {
		m.put(session.Context(), polled{r.Partition, r.Offset, string(r.Value)})
	}
	return nil
}

func openSarama(t *testing.T, ctx context.Context, c *cluster.Cluster) application {
	admin, err := sarama.NewClusterAdmin(c.Addrs(), saramaConfig(""))
	require.NoError(t, err)
	t.Cleanup(func() { admin.Close() })
	producers := map[string]sarama.SyncProducer{}
	producer := func(transactionalID string) sarama.SyncProducer {
		if producers[transactionalID] == nil {
			made, err := sarama.NewSyncProducer(c.Addrs(), saramaConfig(transactionalID))
			require.NoError(t, err)
			t.Cleanup(func() { made.Close() })
			producers[transactionalID] = made
		}
		return producers[transactionalID]
	}
	send := func(by sarama.SyncProducer, e errand) error {
		var messages []*sarama.ProducerMessage
		for partition, value := range e.Values {
			messages = append(messages, &sarama.ProducerMessage{Topic: e.Topic, Partition: int32(partition), Value: sarama.StringEncoder(value)})
		}
		return by.SendMessages(messages)
	}
	member := &saramaMember{inbox: make(inbox)}
	var leave func() error

	return func(e errand) (result outcome, err error) {
		switch e.Action {
		case createErrand:
			err = admin.CreateTopic(e.Topic, &sarama.TopicDetail{
				NumPartitions: e.Partitions, ReplicationFactor: cluster.Size, ConfigEntries: map[string]*string{"retention.ms": &e.Retention},
			}, false)
		case growErrand:
			err = admin.CreatePartitions(e.Topic, e.Partitions, nil, false)
		case describeErrand, listErrand:
			var topics map[string]sarama.TopicDetail
			topics, err = admin.ListTopics()
			result.Topics, result.Partitions = slices.Collect(maps.Keys(topics)), topics[e.Topic].NumPartitions
			result.Retention = *cmp.Or(topics[e.Topic].ConfigEntries["retention.ms"], new(""))
		case deleteErrand:
			err = admin.DeleteTopic(e.Topic)
		case sendErrand:
			err = send(producer(""), e)
		case subscribeErrand:
			group, err := sarama.NewConsumerGroup(c.Addrs(), e.Group, saramaConfig(""))
			require.NoError(t, err)
			ctx, cancel := context.WithCancel(ctx)
			var consuming sync.WaitGroup
			consuming.Go(func() {
				// Consume returns at each rebalance, and when it cannot reach the coordinator.
				_ = cluster.Await(ctx, func() error { return cmp.Or(group.Consume(ctx, []string{e.Topic}, member), io.EOF) })
			})
			leave = sync.OnceValue(func() error { cancel(); consuming.Wait(); return group.Close() })
			t.Cleanup(func() { _ = leave() }) // It matters only if the test has failed.
		case pollErrand:
			result = member.poll(ctx)
		case commitErrand:
			session := *member.session.Load()
			for partition, offset := range e.Offsets {
				session.MarkOffset(e.Topic, int32(partition), offset, "")
			}
			session.Commit()
		case leaveErrand:
			err = leave()
		case transactErrand:
			transactor, offsets := producer(e.Group), map[string][]*sarama.PartitionOffsetMetadata{}
			for partition, offset := range e.Offsets {
				offsets[e.Topic] = append(offsets[e.Topic], &sarama.PartitionOffsetMetadata{Partition: int32(partition), Offset: offset})
			}
			end := transactor.AbortTxn
			if e.Commit {
				end = transactor.CommitTxn
			}
			err = errors.Join(transactor.BeginTxn(), send(transactor, e), transactor.AddOffsetsToTxn(offsets, e.Group), end())
		}
		return result, err
	}
}

func openKafkaGo(t *testing.T, ctx context.Context, c *cluster.Cluster) application {
	// The transport answers Metadata from its cache, which by default is up to six seconds old.
	transport := &kafkago.Transport{MetadataTTL: brisk}
	t.Cleanup(transport.CloseIdleConnections)
	admin := &kafkago.Client{Addr: kafkago.TCP(c.Addrs()...), Transport: transport}
	writer := &kafkago.Writer{
		Addr: admin.Addr, Transport: transport, RequiredAcks: kafkago.RequireAll, MaxAttempts: retries, BatchSize: 1,
		Balancer: kafkago.BalancerFunc(func(m kafkago.Message, _ ...int) int { return int(m.Key[0]) }),
	}
	t.Cleanup(func() { writer.Close() })
	var reader *kafkago.Reader

	return func(e errand) (result outcome, err error) {
		switch e.Action {
		case createErrand:
			created, err := admin.CreateTopics(ctx, &kafkago.CreateTopicsRequest{Topics: []kafkago.TopicConfig{{
				Topic: e.Topic, NumPartitions: int(e.Partitions), ReplicationFactor: cluster.Size,
				ConfigEntries: []kafkago.ConfigEntry{{ConfigName: "retention.ms", ConfigValue: e.Retention}},
			}}})
			require.NoError(t, err)
			return result, created.Errors[e.Topic]
		case growErrand:
			grown, err := admin.CreatePartitions(ctx, &kafkago.CreatePartitionsRequest{Topics: []kafkago.TopicPartitionsConfig{{Name: e.Topic, Count: e.Partitions}}})
			require.NoError(t, err)
			return result, grown.Errors[e.Topic]
		case describeErrand:
			metadata, err := admin.Metadata(ctx, &kafkago.MetadataRequest{Topics: []string{e.Topic}})
			require.NoError(t, err)
			configs, err := admin.DescribeConfigs(ctx, &kafkago.DescribeConfigsRequest{Resources: []kafkago.DescribeConfigRequestResource{{
				ResourceType: kafkago.ResourceTypeTopic, ResourceName: e.Topic, ConfigNames: []string{"retention.ms"},
			}}})
			require.NoError(t, err)
			result.Partitions = int32(len(metadata.Topics[0].Partitions))
			for _, entry := range configs.Resources[0].ConfigEntries {
				result.Retention = entry.ConfigValue
			}
		case listErrand:
			metadata, err := admin.Metadata(ctx, &kafkago.MetadataRequest{})
			require.NoError(t, err)
			result.Topics = convert(metadata.Topics, func(topic kafkago.Topic) string { return topic.Name })
		case deleteErrand:
			deleted, err := admin.DeleteTopics(ctx, &kafkago.DeleteTopicsRequest{Topics: []string{e.Topic}})
			require.NoError(t, err)
			return result, deleted.Errors[e.Topic]
		case sendErrand:
			var messages []kafkago.Message
			for partition, value := range e.Values {
				messages = append(messages, kafkago.Message{Topic: e.Topic, Key: []byte{byte(partition)}, Value: []byte(value)})
			}
			err = writer.WriteMessages(ctx, messages...)
		case subscribeErrand:
			member := kafkago.NewReader(kafkago.ReaderConfig{
				Brokers: c.Addrs(), GroupID: e.Group, Topic: e.Topic, MaxWait: brisk, JoinGroupBackoff: brisk, MaxAttempts: retries,
			})
			t.Cleanup(func() { member.Close() })
			reader = member
		case pollErrand:
			ctx, cancel := context.WithTimeout(ctx, brisk)
			defer cancel()
			var m kafkago.Message
			if m, err = reader.FetchMessage(ctx); errors.Is(err, context.DeadlineExceeded) {
				return result, nil
			}
			result.Records = []polled{{int32(m.Partition), m.Offset, string(m.Value)}}
		case commitErrand:
			var last []kafkago.Message
			for partition, offset := range e.Offsets {
				last = append(last, kafkago.Message{Topic: e.Topic, Partition: partition, Offset: offset - 1})
			}
			err = reader.CommitMessages(ctx, last...)
		case leaveErrand:
			err = reader.Close()
		}
		return result, err
	}
}

// openKcat sends with a process for each record, since kcat holds back input until it has a buffer full.
func openKcat(t *testing.T, ctx context.Context, c *cluster.Cluster) application {
	records := make(inbox)
	var member *cluster.Process

	return func(e errand) (result outcome, err error) {
		switch e.Action {
		case sendErrand:
			for partition, value := range e.Values {
				cmd := exec.CommandContext(ctx, "kcat", "-P", "-E", "-b", c.Bootstrap(), "-t", e.Topic, "-p", fmt.Sprint(partition), "-X", "enable.idempotence=true")
				cmd.Stdin = strings.NewReader(value)
				outputs(t, cmd)
			}
		case subscribeErrand:
			cmd := exec.CommandContext(ctx, "kcat", "-b", c.Bootstrap(), "-E", "-u", "-f", `%p %o %s\n`,
				"-X", "auto.offset.reset=earliest", "-X", "auto.commit.interval.ms="+briskMillis, "-G", e.Group, e.Topic)
			stdout, err := cmd.StdoutPipe()
			require.NoError(t, err)
			var reading sync.WaitGroup
			t.Cleanup(reading.Wait)
			member, _ = background(t, cmd)
			reading.Go(func() {
				for lines := bufio.NewScanner(stdout); lines.Scan(); {
					var record polled
					_, err := fmt.Sscan(lines.Text(), &record.Partition, &record.Offset, &record.Value)
					assert.NoError(t, err)
					records.put(t.Context(), record)
				}
			})
		case pollErrand:
			result = records.poll(ctx)
		case commitErrand: // It commits by itself.
		case leaveErrand:
			require.NoError(t, member.Signal(syscall.SIGTERM))
			_, err = member.Wait(ctx)
		}
		return result, err
	}
}
