package main

import (
	"bytes"
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe/troupe/tests/compat/cluster"
)

// maxInFlight is the most requests that an idempotent producer may leave unanswered.
const maxInFlight = 5

// An identity is what makes a producer idempotent.
type identity struct {
	id    int64
	epoch int16
}

var anonymous = identity{-1, -1}

func newIdentity(ctx context.Context, b *cluster.Broker) (producer identity, _ error) {
	err := cluster.AwaitClosely(ctx, func() error {
		given, err := ask[*kmsg.InitProducerIDResponse](ctx, b.Addr, &kmsg.InitProducerIDRequest{Version: 4, ProducerID: -1, ProducerEpoch: -1})
		if err != nil {
			return err
		}
		producer = identity{given.ProducerID, given.ProducerEpoch}
		return kerr.ErrorForCode(given.ErrorCode)
	})
	return producer, err
}

// produceRequest sends the same batch to each of some partitions, with acks=all.
func produceRequest(topic string, partitions []int32, batch []byte) *kmsg.ProduceRequest {
	wanted := kmsg.ProduceRequestTopic{Topic: topic}
	for _, partition := range partitions {
		wanted.Partitions = append(wanted.Partitions, kmsg.ProduceRequestTopicPartition{Partition: partition, Records: batch})
	}
	return &kmsg.ProduceRequest{Version: produceVersion, Acks: -1, TimeoutMillis: 30_000, Topics: []kmsg.ProduceRequestTopic{wanted}}
}

const produceVersion = 12

// A stream is one producer's connection to one leader. It sends the same request again
// and again, and only numbers its batches anew, so it costs little beside the brokers.
// One goroutine may send while another awaits.
type stream struct {
	*connection
	producer identity
	frame    []byte
	// batches lie in the frame.
	batches         [][]byte
	count, sequence int32
	reply           kmsg.ProduceResponse
}

func newStream(ctx context.Context, addr, topic string, partitions []int32, producer identity, t template) (*stream, error) {
	batch := t.batch(producer)
	s := &stream{producer: producer, count: t.count, frame: formatter.AppendRequest(nil, produceRequest(topic, partitions, batch), 0)}
	s.reply.Version = produceVersion
	for rest := s.frame; len(s.batches) < len(partitions); {
		_, rest, _ = bytes.Cut(rest, batch)
		end := len(s.frame) - len(rest)
		s.batches = append(s.batches, s.frame[end-len(batch):end])
	}
	var err error
	s.connection, err = dial(ctx, addr)
	return s, err
}

func (s *stream) send() error {
	for _, batch := range s.batches {
		renumber(batch, s.producer, s.sequence)
	}
	s.sequence += s.count
	_, err := s.Write(s.frame)
	return err
}

// await reads one answer. Nothing is retried, so a refusal fails the run.
func (s *stream) await() error {
	if err := s.receive(&s.reply); err != nil {
		return err
	}
	for _, partition := range s.reply.Topics[0].Partitions {
		if err := kerr.ErrorForCode(partition.ErrorCode); err != nil {
			return fmt.Errorf("write to partition %d: %w", partition.Partition, err)
		}
	}
	return nil
}

// pipeline sends for as long as more says so, with up to depth requests unanswered.
func pipeline(depth int, more func() bool, send, await func() error) (err error) {
	unanswered := 0
	for err == nil {
		switch {
		case unanswered < depth && more():
			unanswered, err = unanswered+1, send()
		case unanswered > 0:
			unanswered, err = unanswered-1, await()
		default:
			return nil
		}
	}
	return err
}
