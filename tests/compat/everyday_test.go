//go:build full

package compat_test

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/troupe/troupe/tests/compat/cluster"
	"github.com/troupe/troupe/tests/compat/load"
)

const everydayPartitions = 3

// A day is one application's use of a cluster: a topic that it writes, and reads in a group.
type day struct {
	group
	library
	run application

	rounds int
	sent   []string
	read   map[string]bool
	next   []int64 // each partition's offset after the last record read
}

// Each library has a cluster to itself, so that one's failure leaves the others' results standing.
func TestEachLibraryDoesItsEverydayWork(t *testing.T) {
	for _, l := range libraries {
		t.Run(l.name, func(t *testing.T) {
			t.Parallel()
			ctx, c := start(t, subject, "group.initial.rebalance.delay.ms=0", "min.insync.replicas=2", "auto.create.topics.enable=false")
			d := &day{library: l, run: l.open(t, ctx, c), read: map[string]bool{}, next: make([]int64, everydayPartitions)}
			d.group = newGroup(t, ctx, c, nil, "everyday", classicProtocol, everydayPartitions)
			if l.administers {
				d.administer("scratch")
			}

			d.do(errand{Action: subscribeErrand})
			d.round()
			// Every leader and coordinator is on one of these.
			for _, b := range c.Brokers {
				d.rideOut(b)
			}
			d.requireStored()

			// Were the commits lost or ignored, a new member would start with the first round.
			d.do(errand{Action: leaveErrand})
			d.do(errand{Action: subscribeErrand})
			assert.ElementsMatch(t, d.values(d.rounds+1), d.round(), "what a new member read")
			if l.transacts {
				d.transact()
			}
		})
	}
}

func (d *day) try(e errand) (outcome, error) {
	e.Group = d.id
	if e.Topic == "" {
		e.Topic = d.topic
	}
	return d.run(e)
}

func (d *day) do(e errand) outcome {
	d.t.Helper()
	result, err := d.try(e)
	require.NoError(d.t, err, "%+v", e)
	return result
}

// await repeats an errand until its outcome will do. Brokers learn of a change after its answer.
func (d *day) await(e errand, good func(outcome) bool) {
	d.t.Helper()
	require.NoError(d.t, cluster.Await(d.ctx, func() error {
		result, err := d.try(e)
		if err == nil && !good(result) {
			err = fmt.Errorf("%s gave %+v", e.Action, result)
		}
		return err
	}))
}

func (d *day) administer(topic string) {
	const retention = "123456789"
	create := errand{Action: createErrand, Topic: topic, Partitions: 2, Retention: retention}
	d.do(create)
	_, err := d.try(create)
	require.Error(d.t, err, "a second topic of the same name")
	assert.Regexp(d.t, "(?i)exists", err.Error())

	d.do(errand{Action: growErrand, Topic: topic, Partitions: 5})
	d.await(errand{Action: describeErrand, Topic: topic}, func(o outcome) bool { return o.Partitions == 5 && o.Retention == retention })
	require.NoError(d.t, d.cluster.AwaitInSync(d.ctx, topic))
	d.await(errand{Action: listErrand}, func(o outcome) bool { return slices.Contains(o.Topics, topic) })
	d.do(errand{Action: deleteErrand, Topic: topic})
	d.await(errand{Action: listErrand}, func(o outcome) bool {
		return slices.Contains(o.Topics, d.topic) && !slices.Contains(o.Topics, topic)
	})
}

func (*day) values(round int) (values []string) {
	for partition := range everydayPartitions {
		values = append(values, fmt.Sprintf("round-%d-%d", round, partition))
	}
	return values
}

// round sends a record to each partition, reads them and commits. It returns all that it read.
func (d *day) round() []string {
	d.t.Helper()
	d.rounds++
	values := d.values(d.rounds)
	d.do(errand{Action: sendErrand, Values: values})
	d.sent = append(d.sent, values...)
	read := d.pollFor(values)

	// Libraries leave it to the application to commit again if the coordinator has moved.
	require.NoError(d.t, cluster.Await(d.ctx, func() error {
		_, refused := d.try(errand{Action: commitErrand, Offsets: d.next})
		committed, err := d.committed()
		if err = errors.Join(refused, err); err == nil && !slices.Equal(committed, d.next) {
			err = fmt.Errorf("the group has committed %v, not %v", committed, d.next)
		}
		if err != nil {
			read = append(read, d.poll()...) // Some join again only in a poll.
		}
		return err
	}))
	return read
}

func (d *day) poll() (values []string) {
	d.t.Helper()
	for _, record := range d.do(errand{Action: pollErrand}).Records {
		values, d.read[record.Value] = append(values, record.Value), true
		d.next[record.Partition] = max(d.next[record.Partition], record.Offset+1)
	}
	return values
}

func (d *day) pollFor(values []string) (read []string) {
	d.t.Helper()
	for slices.ContainsFunc(values, func(value string) bool { return !d.read[value] }) {
		require.NoError(d.t, d.ctx.Err(), "waiting for %q, it read %q", values, read)
		read = append(read, d.poll()...)
	}
	return read
}

// rideOut kills a broker while a round is under way. No send and no poll may fail.
func (d *day) rideOut(b *cluster.Broker) {
	d.t.Helper()
	var killing sync.WaitGroup
	defer killing.Wait()
	killing.Go(b.Kill)
	d.round()
	killing.Wait()
	d.round()
	require.NoError(d.t, b.Restart(d.ctx))
	awaitAllInSync(d.t, d.ctx, d.cluster)
	d.round()
}

func (d *day) requireStored() {
	d.t.Helper()
	records, err := load.ReadCommitted(d.ctx, d.cluster, d.topic)
	require.NoError(d.t, err)
	stored := convert(records, func(r *kgo.Record) string { return string(r.Value) })
	if !d.idempotent {
		stored = slices.Compact(slices.Sorted(slices.Values(stored)))
	}
	require.ElementsMatch(d.t, d.sent, stored, "the topic's records")
}

// transact aborts one transaction and commits another. Each sends records and offsets.
func (d *day) transact() {
	before := slices.Clone(d.next)
	first, second := d.values(d.rounds+1), d.values(d.rounds+2)
	d.do(errand{Action: transactErrand, Values: first, Offsets: []int64{1, 1, 1}})
	d.requireCommitted(before...)

	d.do(errand{Action: transactErrand, Values: second, Offsets: []int64{2, 2, 2}, Commit: true})
	d.awaitCommitted(2)
	assert.ElementsMatch(d.t, second, d.pollFor(second), "what it read under read_committed")
	d.sent = append(d.sent, second...)
	d.requireStored()

	all, err := load.ReadAll(d.ctx, d.cluster, d.topic)
	require.NoError(d.t, err)
	assert.Subset(d.t, convert(all, func(r *kgo.Record) string { return string(r.Value) }), first, "the aborted records were never written")
}
