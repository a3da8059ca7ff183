package demo

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

var replay = Demo{
	Name:     "replay",
	Question: "Where does a consumer start, and can it read again?",
	premise: `Reading removes nothing. A group has only a committed offset, the place where it will go on, and an
		operator may move that. If it has no valid offset, the consumer's auto.offset.reset decides.`,
	scenes: []scene{
		{title: "Without a reset of the group's offset, and with one", brokers: 1, play: rewind},
		{title: "With no valid offset", brokers: 1, settings: []string{"log.retention.check.interval.ms=50"}, play: startWithoutAnOffset},
	},
	advice: `To replay, stop the group, run "troupe group reset GROUP --to-earliest --execute" or kafka-consumer-groups, and start it
		again. Where records that are skipped in silence would do harm, choose auto.offset.reset=none.`,
}

func rewind(s *stage) {
	s.create(orders, 1, oneBroker)
	producer := s.client("producer")
	run := func() (client, values) {
		consumer := s.member("consumer", billing)
		records := s.drain(consumer)
		s.say("consumer", "starts, reads %v, and commits offset %d", valuesOf(records), s.commit(consumer, records))
		return consumer, valuesOf(records)
	}
	stop := func(consumer client) {
		s.check("leave the group", consumer.LeaveGroupContext(s.ctx))
		s.say("consumer", "stops")
	}
	s.say("producer", "writes m0, m1 and m2, at %s", some("offset", s.write(producer, "m0", "m1", "m2")))
	consumer, _ := run()
	stop(consumer)
	s.say("producer", "writes m3, at %s", some("offset", s.write(producer, "m3")))
	consumer, resumed := run()

	refusal, refused := errors.AsType[*kerr.Error](s.reset(billing, 0))
	s.expect(refused && refusal == kerr.UnknownMemberID, "a reset is refused while the group has members")
	s.say("operator", "tries a reset to offset 0 while the group has a member: it is refused with %s, and the offset stays at %d",
		refusal.Message, s.committed(billing))
	stop(consumer)
	s.check("reset the group", s.reset(billing, 0))
	s.say("operator", "tries again, and the offset is now %d", s.committed(billing))
	_, replayed := run()
	s.conclude("A restart alone read %s. After the reset it read %s.", list(resumed), list(replayed))
	s.expect(len(resumed) == 1 && slices.Equal(replayed, s.stored(1, orders)), "only a reset makes a group read again")
}

// policy is a value of auto.offset.reset, as franz-go spells it.
type policy struct {
	name   string
	offset kgo.Offset
}

var policies = []policy{{"earliest", kgo.NewOffset().AtStart()}, {"latest", kgo.NewOffset().AtEnd()}, {"none", kgo.NewOffset().AtCommitted()}}

func startWithoutAnOffset(s *stage) {
	const day = 24 * time.Hour
	s.create(orders, 1, oneBroker)
	producer := s.client("producer")
	var old []*kgo.Record
	for _, value := range []string{"m0", "m1", "m2"} {
		old = append(old, &kgo.Record{Topic: orders, Value: []byte(value), Timestamp: time.Now().Add(-2 * day)})
	}
	s.check("write old records", producer.ProduceSync(s.ctx, old...).FirstErr())
	for _, p := range policies {
		s.check("commit", s.reset("old-"+p.name, 1))
	}
	stale, had := s.committed("old-none"), s.stored(1, orders)
	s.say("on disk", "%v, two days old; an old group has committed offset %d, and a new one nothing", had, stale)
	retention := strconv.FormatInt(day.Milliseconds(), 10)
	altered, err := s.admin().AlterTopicConfigs(s.ctx, []kadm.AlterConfig{{Name: "retention.ms", Value: &retention}}, orders)
	s.check("lower the retention", err)
	s.check("lower the retention", altered[0].Err)
	s.say("operator", "lowers retention.ms to one day")
	deletion := s.decision("deletion", "")
	s.await("the old records' files are gone", func() bool { return len(s.stored(1, orders)) < len(had) })
	deleted, _ := had.compare(s.stored(1, orders))
	s.because(deletion, deletion.Broker.String(), "deletes %v", deleted)
	before := s.write(producer, "m3", "m4")

	var beginners []*beginner
	for _, p := range policies {
		beginners = append(beginners, s.begin("new-"+p.name, p), s.begin("old-"+p.name, p))
	}
	for _, b := range beginners {
		s.await("each consumer has found its place, or failed to", b.settled)
	}
	after := s.write(producer, "m5")
	s.say("producer", "writes m3 and m4 (%s) before the consumers start, and m5 (%s) after", some("offset", before), some("offset", after))

	rows := [][]string{{"auto.offset.reset", "the new group", fmt.Sprintf("the old group, whose offset %d is gone", stale)}}
	var results []string
	for pair := range slices.Chunk(beginners, 2) {
		fresh, expired := pair[0].result(s, "m5"), pair[1].result(s, "m5")
		rows, results = append(rows, []string{pair[0].policy.name, fresh, expired}), append(results, fresh, expired)
	}
	s.table(rows...)
	s.expect(slices.Equal(results, []string{
		"reads m3 m4 m5", "reads m3 m4 m5", "reads m5", "reads m5", failsWithoutOffset, "fails: " + kerr.OffsetOutOfRange.Message,
	}), "earliest gives the start, latest the end, and none an error")
	s.conclude(`In both groups "earliest" %s, "latest" %s, and "none" fails.`, results[0], results[2])
}

const failsWithoutOffset = "fails: no offset"

// beginner is a consumer that has to find its place.
type beginner struct {
	client
	policy policy
	// asked means that it has looked up an offset, and placed that it has then begun to fetch.
	asked, placed atomic.Bool
	read          values
	err           error
}

func (s *stage) begin(group string, p policy) *beginner {
	b := &beginner{policy: p}
	b.client = s.member(group, group, kgo.ConsumeResetOffset(p.offset), kgo.WithHooks(b))
	return b
}

// OnBrokerWrite implements kgo.HookBrokerWrite.
func (b *beginner) OnBrokerWrite(_ kgo.BrokerMetadata, key int16, _ int, _, _ time.Duration, _ error) {
	if kmsg.Key(key) == kmsg.ListOffsets {
		b.asked.Store(true)
	} else if kmsg.Key(key) == kmsg.Fetch && b.asked.Load() {
		b.placed.Store(true)
	}
}

func (b *beginner) settled() bool {
	fetches := b.PollFetches(nil) //nolint:staticcheck // A nil context is how kgo is told not to wait.
	b.read, b.err = append(b.read, valuesOf(fetches.Records())...), cmp.Or(b.err, fetches.Err())
	return b.err != nil || b.placed.Load()
}

func (b *beginner) result(s *stage, last string) string {
	s.await("each consumer has read "+last, func() bool { return b.settled() && (b.err != nil || slices.Contains(b.read, last)) })
	if refusal, ok := errors.AsType[*kerr.Error](b.err); ok {
		return "fails: " + refusal.Message
	}
	if b.err != nil && strings.Contains(b.err.Error(), "no prior committed offset") { // kgo has no type for it.
		return failsWithoutOffset
	}
	s.check("read", b.err)
	return fmt.Sprint("reads ", b.read)
}
