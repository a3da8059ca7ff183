package gateway

import (
	"fmt"
	"strconv"

	"github.com/troupe/troupe/bus"
	"github.com/troupe/troupe/partitions/batch"
	"github.com/troupe/troupe/partitions/catalog"
)

// tracedWrite is what the events that answer a batch repeat of its request.
type tracedWrite struct {
	id            bus.WriteID
	producer      batch.ProducerID
	transactional bool
}

func (p *production) about(topic string, partition int32, write tracedWrite) map[string]string {
	about := catalog.About(topic, partition)
	if write.producer > batch.NoProducerID {
		about["producer"] = strconv.FormatInt(int64(write.producer), 10)
	}
	if write.transactional && p.parsed.transactionalID != "" {
		about["transaction"] = p.parsed.transactionalID
	}
	return about
}

// traceBatch is called for each batch in turn, and gives it an id even if its event is shed.
func (p *production) traceBatch(topic string, partition producePartition) bus.WriteID {
	if !p.watched {
		return 0
	}
	write := tracedWrite{id: p.connection.gateway.options.Tracer.NextWrite(), producer: batch.NoProducerID}
	header, err := batch.ParseHeader(partition.records)
	if err == nil {
		write.producer, write.transactional = header.ProducerID, header.Transactional
	}
	if p.writes = append(p.writes, write); p.connection.traces(topic) {
		acks := p.parsed.acks.String()
		detail := fmt.Sprintf("records=%d bytes=%d acks=%s", header.Count, len(partition.records), acks)
		if write.producer > batch.NoProducerID {
			detail += fmt.Sprintf(" epoch=%d sequence=%d", header.ProducerEpoch, header.BaseSequence)
		}
		p.connection.traceIn(p.request, bus.Summary{
			About: p.about(topic, partition.index, write), Detail: detail, Write: &bus.Write{ID: write.id, Acks: acks},
		})
	}
	return write.id
}

// traceAnswer traces, for each batch, the reply or else the hang-up that takes its place.
func (p *production) traceAnswer(hangUp error) {
	c, count := p.connection, 0
	if !c.tracing() {
		return
	}
	for i, topic := range p.result.Topics {
		for _, result := range topic.Partitions {
			write := tracedWrite{producer: batch.NoProducerID}
			if p.watched {
				write = p.writes[count]
			}
			if count++; !c.traces(p.topics[i].name) {
				continue
			}
			summary := bus.Summary{
				About: p.about(p.topics[i].name, result.Partition, write), Write: &bus.Write{ID: write.id},
				Detail: errorOr(result.ErrorCode, "offset=%d", result.BaseOffset),
			}
			if result.ErrorCode != 0 {
				summary.Write.Error = codeName(result.ErrorCode)
				summary.Detail += " (" + orEmpty(result.ErrorMessage) + ")"
			}
			if hangUp == nil {
				c.traceOut(p.request, summary)
				continue
			}
			summary.Detail = "the connection is closed, in place of a reply with " + summary.Detail
			c.gateway.options.Tracer.Message(c.gateway.options.Broker.String(), p.request.client(), "hang-up", summary)
		}
	}
}

// traceProduced is told what became of a reply, which a fault may have lost. With acks=0 there is none.
func traceProduced(r *request, replied bool, hangUp error) {
	if p, ok := r.task.(*production); ok && (replied || hangUp != nil) {
		p.traceAnswer(hangUp)
	}
}

// A consumer polls all its partitions again and again, so those of which there is
// nothing to say share an event.
type idlePartitions struct {
	count   int
	topic   string
	first   *fetchPartition
	several []bus.Mention
}

func (idle *idlePartitions) add(topic string, p *fetchPartition) {
	if idle.count++; idle.count == 1 {
		idle.topic, idle.first = topic, p
	}
	idle.several = catalog.Mention(idle.several, topic, p.index)
}

func (idle *idlePartitions) summary(ifAlone func(*fetchPartition) string) bus.Summary {
	if idle.count == 1 {
		return bus.Summary{About: catalog.About(idle.topic, idle.first.index), Detail: ifAlone(idle.first), Heartbeat: true}
	}
	summary := bus.Summary{Also: idle.several, Detail: fmt.Sprintf("partitions=%d", idle.count), Heartbeat: true}
	if len(idle.several) == 1 {
		summary.About = map[string]string{"topic": idle.topic}
	}
	return summary
}

func (c *connection) traceFetch(r *request, topics []fetchTopic) {
	if !c.traces(r.api.kind) {
		return
	}
	var idle idlePartitions
	for _, topic := range topics {
		for i := range topic.partitions {
			idle.add(topic.name, &topic.partitions[i])
		}
	}
	c.traceIn(r, idle.summary(func(p *fetchPartition) string { return fmt.Sprintf("offset=%d", p.query.Offset) }))
}

func (c *connection) traceFetched(r *request, topics []fetchTopic) {
	if !c.tracing() {
		return
	}
	var idle idlePartitions
	for _, topic := range topics {
		for i := range topic.partitions {
			if p := &topic.partitions[i]; !p.notable() && p.fetched.Records.Size() == 0 {
				idle.add(topic.name, p)
			} else if c.traces(topic.name) {
				c.traceOut(r, bus.Summary{About: catalog.About(topic.name, p.index), Detail: describeFetched(p)})
			}
		}
	}
	if idle.count > 0 && c.traces(r.api.kind) {
		c.traceOut(r, idle.summary(describeFetched))
	}
}

func describeFetched(p *fetchPartition) string {
	if diverged := p.fetched.Diverged; diverged != nil {
		return fmt.Sprintf("diverged: epoch %d ends at offset %d", diverged.Epoch, diverged.End)
	}
	if preferred := p.fetched.Preferred; preferred != nil && p.code == 0 {
		return fmt.Sprintf("offset=%d: read from %v, in the same rack", p.query.Offset, *preferred)
	}
	return errorOr(p.code, "offset=%d bytes=%d high-watermark=%d", p.query.Offset, p.fetched.Records.Size(), p.fetched.HighWatermark)
}
