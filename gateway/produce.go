package gateway

// Produce, versions 3 to 13. Version 13 names topics by id.
//
// Unlike Kafka:
//   - Requests on one connection replicate side by side. They are still appended,
//     and answered, in order.
//   - A partition that is named twice has both its batches appended, where Kafka
//     drops the first without a word.

import (
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe/troupe/coordinator/producer"
	"github.com/troupe/troupe/partitions/access"
	"github.com/troupe/troupe/partitions/batch"
	"github.com/troupe/troupe/partitions/catalog"
	"github.com/troupe/troupe/partitions/config"
	"github.com/troupe/troupe/partitions/refusal"
	"github.com/troupe/troupe/partitions/replica"
)

const (
	firstProduceWithZstd      = 7
	firstProduceWithHints     = 10
	firstProduceWithAbortable = 11
	firstProduceThatEnlists   = 12
	// minProduceTimeout leaves time for the leader's own append, which Kafka does
	// not count against the request's timeout.
	minProduceTimeout = 500 * time.Millisecond
)

var (
	produceStorageError = substitute{kerr.KafkaStorageError, 4, kerr.NotLeaderForPartition}

	errProduceTimedOut = refusal.New(kerr.RequestTimedOut, "the batch was not acknowledged in time, and may yet be stored")
	errUnchecked       = refusal.New(kerr.RequestTimedOut, "the batch is not stored, since those before it in the request took too long to decompress")
	errBadAcks         = refusal.New(kerr.InvalidRequiredAcks, "acks must be 0, 1 or all")
	errInternalTopic   = refusal.New(kerr.InvalidTopicException, "clients cannot write to an internal topic")
	errTransactional   = refusal.New(kerr.TransactionalIDAuthorizationFailed, "a batch of a transaction needs its transactional id")
	errZstdTooEarly    = refusal.New(kerr.UnsupportedCompressionType, "zstd needs Produce version %d or later", firstProduceWithZstd)

	produceTimedOutMessage = new(errProduceTimedOut.Error())
)

// production is a Produce request in flight.
type production struct {
	*gathering
	request *request
	parsed  produceRequest
	// topics is in step with those of result.
	topics []topicRef
	result kmsg.ProduceResponse
	// checkBy is when the checking of its batches ends. A few bytes may take long
	// to decompress, and a request may have thousands of such batches.
	checkBy time.Time
	// throttledUntil is zero for a client that has no quota.
	throttledUntil time.Time
	// writes has an entry for each batch, if someone watched when the request came.
	watched bool
	writes  []tracedWrite
}

func startProduce(c *connection, r *request) (task, error) {
	parsed := r.produce
	patience := max(millis(parsed.timeoutMillis), minProduceTimeout)
	if parsed.acks != replica.AcksAll {
		patience = max(patience, replicaPatience) // The timeout is for replication only.
	}
	p := &production{request: r, parsed: parsed, topics: make([]topicRef, len(parsed.topics)), watched: c.tracing()}
	p.gathering = newGathering(c, &p.result, patience)
	p.checkBy = time.Now().Add(min(patience, replicaPatience))
	p.result.Version, p.result.Topics = r.version, make([]kmsg.ProduceResponseTopic, len(parsed.topics))

	view := c.gateway.options.Catalog.Current()
	p.throttledUntil = c.throttleProduce(view, r)
	refused := c.authorizeTransactional(&parsed)
	for i, topic := range parsed.topics {
		if r.version >= firstProduceByID {
			p.topics[i] = topicByID(view, topic.id)
		} else {
			p.topics[i] = topicByName(view, topic.name)
		}
		if refused != nil {
			p.topics[i] = topicRef{name: p.topics[i].name, err: refused}
		} else {
			p.topics[i] = c.authorizeTopic(access.Write, p.topics[i])
		}
		results := make([]kmsg.ProduceResponseTopicPartition, len(topic.partitions))
		p.result.Topics[i] = kmsg.ProduceResponseTopic{Topic: topic.name, TopicID: topic.id, Partitions: results}
		for j, partition := range topic.partitions {
			p.send(view, p.topics[i], partition, &results[j])
		}
	}
	r.produce.topics, p.parsed.topics = nil, nil
	p.start()
	return p, nil
}

// authorizeTransactional refuses the whole of a request that has a batch of a transaction
// which is not the client's to write.
func (c *connection) authorizeTransactional(parsed *produceRequest) error {
	if c.gateway.authorizer() == nil {
		return nil
	}
	for _, topic := range parsed.topics {
		for _, partition := range topic.partitions {
			switch header, _ := batch.ParseHeader(partition.records); {
			case header.Transactional && parsed.anonymous:
				return errTransactional
			case header.Transactional:
				return c.authorize(access.Write, access.TransactionalID(parsed.transactionalID))
			}
		}
	}
	return nil
}

// send hands one partition's batch on, or refuses it.
func (p *production) send(view *catalog.Catalog, topic topicRef, partition producePartition, result *kmsg.ProduceResponseTopicPartition) {
	g := p.connection.gateway
	result.Default()
	result.Partition, result.BaseOffset = partition.index, int64(batch.NoOffset)

	traceID := p.traceBatch(topic.name, partition)
	var admitted batch.Batch
	id, err := topic.partition(partition.index)
	if err == nil {
		admitted, err = p.admit(topic.name, id, partition.records, g.topicSettings.of(g.settings(view), view, topic.topic))
	}
	if err != nil {
		if errors.Is(err, kerr.KafkaStorageError) || errors.Is(err, kerr.RequestTimedOut) {
			// It will be sent again, and until then its successors must not start a sequence.
			if header, err := batch.ParseHeader(partition.records); err == nil {
				g.options.Producers.PutOff(id, header)
			}
		}
		if topic.err == nil {
			g.topicCounters.of(view, topic.topic.ID).refusedBatches.Add(1)
		}
		p.refuse(result, err)
		return
	}

	result.ErrorCode, result.ErrorMessage = kerr.RequestTimedOut.Code, produceTimedOutMessage
	p.expect()
	loan := p.request.lend(id)
	taken := func() { loan.end(&g.stuck) }
	counter, records, size := g.topicCounters.of(view, id.Topic), admitted.Header().Count, len(admitted)
	g.options.Producers.Produce(&replica.Produce{
		Partition: id, Batch: admitted, Acks: p.parsed.acks, Taken: taken, TraceID: traceID,
		Reply: func(produced replica.Produced, err error) {
			taken()
			counter.countProduced(records, size, err)
			p.record(func() { p.fill(result, produced, err) })
		},
	}, producer.Transactional{ID: p.parsed.transactionalID, Manner: mannerOf(p.request.version, firstProduceThatEnlists)})
}

func (p *production) admit(topic string, id catalog.PartitionID, records []byte, settings *config.Topic) (batch.Batch, error) {
	// Bytes with no header pass these checks, and Admit says what is wrong with them.
	header, _ := batch.ParseHeader(records)
	now := time.Now()
	switch {
	case header.Transactional && !header.Control && p.parsed.anonymous:
		return nil, errTransactional
	case header.Transactional && !header.Control && checkTransactionalID(p.parsed.transactionalID) != nil:
		return nil, errBadTransactionalID
	case header.Codec == batch.Zstd && p.request.version < firstProduceWithZstd:
		return nil, errZstdTooEarly
	case p.parsed.acks < replica.AcksAll || p.parsed.acks > replica.AcksLeader:
		return nil, errBadAcks
	case isInternal(topic):
		return nil, errInternalTopic
	case p.connection.gateway.stuck.has(id):
		return nil, errStuck
	case header.Codec != batch.None && now.After(p.checkBy):
		return nil, errUnchecked
	}
	return batch.Admit(records, settings, now)
}

func (p *production) fill(result *kmsg.ProduceResponseTopicPartition, produced replica.Produced, err error) {
	if err != nil {
		p.refuse(result, err)
		return
	}
	result.ErrorCode, result.ErrorMessage = 0, nil
	result.BaseOffset = int64(produced.BaseOffset)
	result.LogAppendTime = int64(produced.LogAppendTime)
	result.LogStartOffset = int64(produced.LogStartOffset)
}

func (p *production) refuse(result *kmsg.ProduceResponseTopicPartition, err error) {
	result.ErrorCode, result.ErrorMessage = explain(err)
	result.ErrorCode = produceStorageError.apply(result.ErrorCode, p.request.version)
	result.ErrorCode = abortableSince(firstProduceWithAbortable).apply(result.ErrorCode, p.request.version)
	if faults, ok := errors.AsType[*batch.RecordsError](err); ok {
		for _, fault := range faults.Records {
			result.ErrorRecords = append(result.ErrorRecords,
				kmsg.ProduceResponseTopicPartitionErrorRecord{RelativeOffset: fault.Index, ErrorMessage: &fault.Message})
		}
	}
}

func (p *production) reply(c *connection, r *request) error {
	if p.parsed.acks == replica.AcksNone {
		return p.firstFailure()
	}
	if r.version >= firstProduceWithHints {
		p.hintAtLeaders(c)
	}
	p.result.ThrottleMillis = millisUntil(p.throttledUntil)
	return c.ready.appendResponse(r, &p.result)
}

// firstFailure is all that a producer with acks=0 hears: as in Kafka, losing its
// connection makes it refresh its metadata.
func (p *production) firstFailure() error {
	for i, topic := range p.result.Topics {
		for _, result := range topic.Partitions {
			if result.ErrorCode != 0 {
				return fmt.Errorf("client %s wrote to partition %d of %s with acks=0, and cannot be told of %s: %s",
					quote(p.request.clientID), result.Partition, quote(p.topics[i].name), codeName(result.ErrorCode), *result.ErrorMessage)
			}
		}
	}
	return nil
}

func (p *production) hintAtLeaders(c *connection) {
	hints := c.leaderHints()
	for i, topic := range p.result.Topics {
		for j := range topic.Partitions {
			result := &topic.Partitions[j]
			if result.ErrorCode != kerr.NotLeaderForPartition.Code {
				continue
			}
			if partition := hints.find(catalog.PartitionID{Topic: p.topics[i].topic.ID, Index: result.Partition}, result.ErrorCode); partition != nil {
				result.CurrentLeader.LeaderID, result.CurrentLeader.LeaderEpoch = int32(partition.Leader), int32(partition.LeaderEpoch)
			}
		}
	}
	for _, broker := range hints.brokers {
		p.result.Brokers = append(p.result.Brokers, kmsg.ProduceResponseBroker{NodeID: broker.id, Host: broker.host, Port: broker.port, Rack: broker.rack})
	}
}
