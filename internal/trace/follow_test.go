package trace

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/troupe/troupe/bus"
)

var noon = time.Date(2026, 1, 2, 12, 0, 0, 0, time.Local)

// oneWrite has a step each millisecond: request, append, two pushes, two acks, watermark and reply.
func oneWrite() (events []*bus.Event) {
	add := func(broker bus.NodeID, from, to, kind string, write *bus.Write, offsets *bus.Offsets) {
		events = append(events, &bus.Event{
			Time: noon.Add(time.Duration(len(events)) * time.Millisecond), Broker: broker, From: from, To: to, Kind: kind,
			Summary: bus.Summary{About: map[string]string{"topic": "orders", "partition": "0"}, Write: write, Offsets: offsets},
		})
	}
	write, shared, both := &bus.Write{ID: 9, Acks: "all"}, &bus.Offsets{From: 4, To: 8}, []bus.NodeID{2, 3}
	add(1, "client a", "broker 1", kindProduce, write, nil)
	add(1, "broker 1", "", kindAppend, write, &bus.Offsets{From: 5, To: 7, Followers: both})
	add(1, "broker 1", "broker 2", kindPush, nil, shared)
	add(1, "broker 1", "broker 3", kindPush, nil, shared)
	add(2, "broker 2", "broker 1", kindAck, nil, shared)
	add(3, "broker 3", "broker 1", kindAck, nil, shared)
	add(1, "broker 1", "", kindWatermark, nil, &bus.Offsets{From: 4, To: 8, Followers: both})
	add(1, "broker 1", "client a", kindReply, &bus.Write{ID: 9}, nil)
	return events
}

func pursue(offset *int64, events []*bus.Event) *Pursuit {
	p := &Pursuit{Filter: new(Filter), Offset: offset}
	for _, event := range events {
		p.Take(event)
	}
	return p
}

func TestTimesThatClocksMakeImpossibleAreNotShown(t *testing.T) {
	events := oneWrite()
	events[4].Time, events[5].Time = noon.Add(-time.Minute), noon.Add(time.Minute)
	slices.SortFunc(events, func(a, b *bus.Event) int { return a.Time.Compare(b.Time) })
	for _, offset := range []*int64{nil, new(int64(6))} {
		p := pursue(offset, events)
		require.True(t, p.Done())
		require.Equal(t, `A write to orders/0 from client a at 12:00:00.000

    0.000 ms               client → broker 1    request: 
    1.000 ms    +1.000 ms  broker 1             append: offsets 5 to 6, in leader epoch 0
    2.000 ms    +1.000 ms  broker 1 → broker 2  push: offsets 4 to 7
           ?               broker 2 → broker 1  ack: its log ends at 8
    3.000 ms    +1.000 ms  broker 1 → broker 3  push: offsets 4 to 7
           ?               broker 3 → broker 1  ack: its log ends at 8
    6.000 ms    +3.000 ms  broker 1             high watermark: 4 → 8, held by 1,2,3
    7.000 ms    +1.000 ms  broker 1 → client    reply: 

A time of ? is one that cannot be right, since the brokers' clocks differ or one was set back.
An ack is timed as it leaves, by its follower's clock; all else by the leader's.
`, p.Report())
	}
}

func TestLackingStepsAreNamedAndNoOtherWritesTakeTheirPlace(t *testing.T) {
	all := oneWrite()
	changed := func(i int, offsets bus.Offsets) *bus.Event {
		event := *all[i]
		event.Offsets = &offsets
		return &event
	}
	next, hole := bus.Offsets{From: 8, To: 9}, &bus.Event{Broker: 3, Kind: bus.KindMissed}
	deleted := &bus.Event{Kind: kindTopicDeleted, Summary: all[0].Summary}
	for note, events := range map[string][]*bus.Event{
		"The trace missed these steps, which did happen: the request.":                                                                                                            all[1:],
		"The trace missed these steps, which did happen: the ack of broker 3.":                                                                                                    slices.Concat(all[:5], []*bus.Event{changed(5, next)}, all[6:]),
		"The trace missed these steps, which did happen: the high watermark's passing.":                                                                                           slices.Concat(all[:6], all[7:], []*bus.Event{changed(6, next)}),
		"The trace missed these steps, which did happen: the append and all that followed from it.":                                                                               slices.Concat(all[:1], all[2:]),
		"Not seen: the reply. They had not happened when the trace ended.":                                                                                                        all[:7],
		"Not seen: the reply. The trace has missed events of broker 3, which may be why.":                                                                                         append(all[:7:7], hole),
		"Not seen: the high watermark's passing, the reply. They were not followed further, since its leader's epoch has ended, and the same offsets may now hold other records.": append(all[:6:6], changed(6, bus.Offsets{LeaderEpoch: 1, From: 4, To: 8})),
		"Not seen: the high watermark's passing, the reply. They were not followed further, since the topic was deleted.":                                                         append(all[:6:6], deleted, all[6]),
	} {
		var offset *int64
		if events[0].Kind == kindAppend {
			offset = new(int64(5))
		}
		p := pursue(offset, events)
		require.False(t, p.Done() && p.request != nil, note)
		require.Equal(t, note, p.Notes()[0])
	}
	require.True(t, pursue(new(int64(4)), all).Passed())
}

func TestAnAckThatWasDroppedIsFollowedByTheOneThatCounts(t *testing.T) {
	events := oneWrite()
	dropped := *events[5]
	dropped.Dropped, events[5].Offsets = true, &bus.Offsets{From: 8, To: 8}
	events = slices.Insert(events, 5, &dropped)
	require.Equal(t, events, pursue(nil, events).Steps())
}
