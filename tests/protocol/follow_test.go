package protocol

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe/troupe/bus"
	"github.com/troupe/troupe/internal/trace"
	"github.com/troupe/troupe/partitions/batch"
	"github.com/troupe/troupe/partitions/batch/batchtest"
)

// recording is the trace of a topic, as far as it has been read.
type recording struct {
	t        *testing.T
	observer *bus.Observer
	topic    string
	events   []bus.Event
}

func record(t *testing.T, c *cluster, tp topic) *recording {
	observer, err := bus.Observe(bounded(t), c.BusAddr(), false)
	require.NoError(t, err)
	t.Cleanup(observer.Close)
	return &recording{t: t, observer: observer, topic: tp.name}
}

// follow chooses a write by its offset or, with none, by the number of requests before it.
func (r *recording) follow(offset *int64, skipped int) *trace.Pursuit {
	p := &trace.Pursuit{Filter: &trace.Filter{Topic: r.topic}, Offset: offset}
	for i := 0; !p.Done(); i++ {
		for i == len(r.events) {
			more, err := r.observer.Next()
			require.NoError(r.t, err, "so far: %s", kindsOf(p))
			r.events = slices.Concat(r.events, more)
		}
		if event := &r.events[i]; event.Kind == "produce" && event.About["topic"] == r.topic && skipped > 0 {
			skipped--
		} else {
			p.Take(event)
		}
	}
	return p
}

// kindsOf sorts the kinds, since the two followers race.
func kindsOf(p *trace.Pursuit) string {
	var kinds []string
	for _, step := range p.Steps() {
		kinds = append(kinds, step.Kind)
	}
	slices.Sort(kinds)
	return strings.Join(kinds, " ")
}

const everyStep = "ack ack append produce produce-reply push push watermark"

func TestEachOfManyPipelinedWritesCanBeFollowed(t *testing.T) {
	t.Parallel()
	// Nothing else uses the brokers' ration of events here.
	own := mustStart(3, nil)
	defer own.mustClose()
	for _, rule := range []string{"isr", "quorum"} {
		first, tp := own.newTopic(t, 1, "troupe.commit.rule="+rule, "min.insync.replicas=2")
		first.store(tp, batchtest.Build(batchtest.Spec{Values: []string{"before"}}))
		leader := int(first.describe(tp.name).Partitions[0].Leader)
		recorded := record(t, own, tp)

		// Each producer's batches have another number of records, by which their requests are known.
		const producers, each = 4, 10
		var conns []*conn
		for size := 1; size <= producers; size++ {
			c := own.dial(t, leader)
			id := c.newProducer()
			var requests []kmsg.Request
			for i := range each {
				requests = append(requests, tp.produceRequest(batchtest.Build(batchtest.Spec{
					Values: slices.Repeat([]string{"v"}, size), Producer: &batchtest.Producer{ID: id, Sequence: batch.Sequence(i * size)},
				})))
			}
			c.send(requests...)
			conns = append(conns, c)
		}
		for producer, c := range conns {
			for i := range each {
				size, base := int64(producer+1), c.produced().BaseOffset
				p := recorded.follow(new(base+size-1), 0)
				require.Equal(t, everyStep, kindsOf(p))
				steps := p.Steps()
				require.Regexp(t, fmt.Sprintf("^records=%d .* sequence=%d$", size, int64(i)*size), steps[0].Detail)
				acks, committed := 0, false
				for _, step := range steps[1:] {
					switch step.Kind {
					case "produce-reply":
						require.Equal(t, fmt.Sprint("offset=", base), step.Detail)
						require.True(t, committed)
						continue
					case "ack":
						acks++
					case "watermark":
						committed = true
						require.GreaterOrEqual(t, acks, map[string]int{"isr": 2, "quorum": 1}[rule])
					}
					require.True(t, step.Offsets.From <= base && base+size <= step.Offsets.To, "%+v", step)
				}
				require.NotContains(t, p.Report(), "?")
			}
		}
	}
}

func TestAWriteCanBeFollowedHoweverItEnds(t *testing.T) {
	t.Parallel()
	own := mustStart(3, nil)
	defer own.mustClose()
	c, tp := own.newTopic(t, 1)
	c.store(tp, batchtest.Build(batchtest.Spec{Values: []string{"before"}}))
	id, recorded, sent := c.newProducer(), record(t, own, tp), 0
	follow := func(acks int16, records []byte) *trace.Pursuit {
		request := tp.produceRequest(records)
		request.Acks = acks
		if c.send(request); acks != 0 {
			c.produced()
		}
		sent++
		return recorded.follow(nil, sent-1)
	}
	plain := batchtest.Build(batchtest.Spec{Values: []string{"v"}})
	numbered := func(sequence batch.Sequence) []byte {
		return batchtest.Build(batchtest.Spec{Values: []string{"v"}, Producer: &batchtest.Producer{ID: id, Sequence: sequence}})
	}

	p := follow(1, plain)
	require.Equal(t, everyStep, kindsOf(p))
	require.Contains(t, p.Report(), "reply: offset=1\n")
	p = follow(0, plain)
	require.Equal(t, strings.Replace(everyStep, " produce-reply", "", 1), kindsOf(p))
	require.Contains(t, p.Report(), "With acks=0 the producer gets no reply.")

	require.Equal(t, everyStep, kindsOf(follow(-1, numbered(0))))
	p = follow(-1, numbered(0))
	require.Equal(t, "duplicate produce produce-reply", kindsOf(p))
	require.Regexp(t, `(?s)duplicate: .*offset 3.*reply: offset=3`, p.Report())
	p = follow(-1, numbered(7))
	require.Equal(t, "produce produce-reply", kindsOf(p))
	require.Contains(t, p.Report(), "OUT_OF_ORDER_SEQUENCE_NUMBER")
	require.Empty(t, p.Notes())

	leader := int(c.describe(tp.name).Partitions[0].Leader)
	require.NoError(t, own.LoseProduceReply(bounded(t), leader))
	c.send(tp.produceRequest(plain))
	sent++
	require.Equal(t, "ack ack append hang-up produce push push watermark", kindsOf(recorded.follow(nil, sent-1)))

	c = own.dial(t, leader)
	p = follow(0, plain[:len(plain)-1])
	require.Equal(t, "hang-up produce", kindsOf(p))
}
