package main

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"math"
	"slices"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/troupe/troupe/bus"
	"github.com/troupe/troupe/internal/inspect"
	"github.com/troupe/troupe/internal/nearest"
)

// traceSource is the brokers, or a file.
type traceSource struct {
	// events ends at --until. It calls idle before it may have to wait.
	events func(idle func() error) iter.Seq2[*bus.Event, error]
	since  time.Time
	// opening reports whether an event may be from before every broker was being traced.
	opening func(*bus.Event) bool
	// endIn sets when a live trace ends.
	endIn func(time.Duration)
	close func()
}

// early compares times as they are printed, to the millisecond.
func (s *traceSource) early(event *bus.Event) bool {
	return event.Time.Before(s.since.Truncate(time.Millisecond))
}

func (o *traceOptions) observe(c *cli.Context) (*traceSource, error) {
	if o.until != nil && o.until.form != spanFromStart && o.until.at(time.Now()).Before(time.Now()) && !o.recent {
		return nil, usagef("--until is in the past, and the brokers keep no trace; give --read FILE, or --recent for their decisions")
	}
	credentialed, err := o.bus.withCredentials(c)
	if err != nil {
		return nil, err
	}
	c.Context = credentialed // The survey needs them too.
	ctx, end := context.WithCancel(c.Context)
	observer, err := bus.Observe(ctx, o.bus.address, o.recent)
	if err != nil {
		end()
		return nil, noBus(o.bus.address, err)
	}
	began, ending, batches := time.Now(), time.AfterFunc(math.MaxInt64, end), 0
	s := &traceSource{
		opening: func(event *bus.Event) bool { return batches == 1 && event.Time.Before(began) },
		endIn:   func(span time.Duration) { ending.Reset(span) },
		close: func() {
			ending.Stop()
			observer.Close()
			end()
		},
	}
	if o.since != nil {
		s.since = o.since.at(began)
	}
	// A span goes by our clock alone, so that it holds where the brokers' differ.
	late := func(event *bus.Event) bool { return false }
	if o.until != nil {
		until := o.until.at(began)
		if s.endIn(time.Until(until)); o.until.form != spanFromStart {
			late = lateFor(until)
		}
	}
	if err := o.checkBroker(observer.Brokers()); err != nil {
		s.close()
		return nil, err
	}
	o.survey(c, s)

	s.events = func(idle func() error) iter.Seq2[*bus.Event, error] {
		return func(yield func(*bus.Event, error) bool) {
			var announced []bus.NodeID
			for {
				if found := observer.Brokers(); !slices.Equal(found, announced) {
					announced = found
					fmt.Fprintf(c.App.ErrWriter, "Following %s (%s); %s.\n", counted(len(found), "broker"), idList(found), o.prospect())
				}
				events, err := observer.Next()
				if batches++; err != nil {
					// Any other error says only that the trace has been ended.
					if denial, denied := errors.AsType[bus.Denial](err); denied {
						yield(nil, noBus(o.bus.address, denial))
					}
					return
				}
				for i := range events {
					if !late(&events[i]) && !yield(&events[i], nil) {
						return
					}
				}
				if err := idle(); err != nil {
					yield(nil, err)
					return
				}
			}
		}
	}
	return s, nil
}

// lateFor compares times as they are printed. A hole is told of afterwards, and so is kept a little longer.
func lateFor(until time.Time) func(*bus.Event) bool {
	return func(event *bus.Event) bool {
		if event.Kind == bus.KindMissed {
			return event.Time.After(until.Add(bus.HoleInterval))
		}
		return event.Time.Truncate(time.Millisecond).After(until)
	}
}

func (o *traceOptions) prospect() string {
	switch {
	case o.follow:
		return "waiting for the write"
	case o.diagram || o.mermaid:
		return "Ctrl-C draws what has come"
	}
	return "Ctrl-C stops"
}

func (o *traceOptions) checkBroker(known []bus.NodeID) error {
	if o.filter.Broker == 0 || slices.Contains(known, o.filter.Broker) {
		return nil
	}
	var ids []string
	for _, id := range known {
		ids = append(ids, fmt.Sprint(int32(id)))
	}
	return nearest.Unknown("broker", fmt.Sprint(int32(o.filter.Broker)), ids)
}

// survey only warns of a name that does not exist, since one may well watch for it to come.
func (o *traceOptions) survey(c *cli.Context, s *traceSource) {
	f := &o.filter
	if f.Topic == "" && f.Group == "" && f.Transaction == "" {
		return
	}
	query := inspect.Query{AllGroups: f.Group != "", AllTransactions: f.Transaction != ""}
	partition := inspect.PartitionName{Topic: f.Topic}
	if f.Partition != nil {
		partition.Index = *f.Partition
	}
	if f.Topic != "" {
		query.Partitions = []inspect.PartitionName{partition}
	}
	cluster, err := inspect.Survey(c.Context, o.bus.address, query)
	if err != nil {
		return // The trace itself says what cannot be reached.
	}
	absent := func(err error) { warn(c, err.Error()+"; watching in case it comes") }
	switch count, exists := cluster.PartitionCounts[f.Topic]; {
	case f.Topic == "":
	case !exists || count == 0:
		absent(nearest.Unknown("topic", f.Topic, cluster.TopicNames))
	case int(partition.Index) >= count:
		absent(fmt.Errorf("there is no partition %v, since its topic has %s", partition, counted(count, "partition")))
	}
	if found := cluster.Partition(partition); found != nil && o.offset != nil && int64(found.HighWatermark) > *o.offset {
		s.endIn(0)
	}
	var groups, transactions []string
	for _, group := range cluster.Groups {
		groups = append(groups, group.ID)
	}
	for _, transaction := range cluster.Transactions {
		transactions = append(transactions, transaction.ID)
	}
	if f.Group != "" && !slices.Contains(groups, f.Group) {
		absent(nearest.Unknown("group", f.Group, groups))
	}
	if f.Transaction != "" && !slices.Contains(transactions, f.Transaction) {
		absent(nearest.Unknown("transactional id", f.Transaction, transactions))
	}
}
