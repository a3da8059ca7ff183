package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/urfave/cli/v2"
)

type consumeOptions struct {
	partition int32
	// offset may be earliestOffset or latestOffset.
	offset    int64
	count     int64
	untilEnd  bool
	isolation isolation
	groupSettings
}

func consumeCommand() *cli.Command {
	o := consumeOptions{partition: everyPartition, count: math.MaxInt64}
	return clientCommand(&cli.Command{
		Name: "consume", ArgsUsage: "TOPIC", Usage: "print a topic's records, and wait for more",
		Flags: append([]cli.Flag{
			option(&o.partition, "partition", "", between[int32](0, math.MaxInt32), "read only partition `N`"),
			option(&o.offset, "offset", "earliest", startOffset, "start each partition at `OFFSET`: earliest, latest or a number"),
			option(&o.count, "count", "", between[int64](1, math.MaxInt64), "stop after `N` records"),
			toggle(&o.untilEnd, "until-end", "stop where the partitions ended when the command began"),
			option(&o.isolation, "isolation", "read_uncommitted", oneOf(map[string]isolation{"read_committed": readCommitted, "read_uncommitted": readUncommitted}),
				"read at `LEVEL`: read_uncommitted for every record, or read_committed for none of an open or aborted transaction"),
		}, o.flags()...),
	}, func(c *cli.Context, cl *client) error {
		if err := o.check(c); err != nil {
			return err
		}
		if o.group != "" {
			return o.consumeInGroup(c, cl)
		}
		return unlessInterrupted(c.Context, o.consume(c, cl))
	})
}

func startOffset(text string) (int64, error) {
	switch strings.ToLower(text) {
	case "earliest":
		return earliestOffset, nil
	case "latest":
		return latestOffset, nil
	}
	offset, err := between[int64](0, math.MaxInt64)(text)
	if err != nil {
		return 0, errors.New("give earliest, latest or a whole number from 0")
	}
	return offset, nil
}

func (o *consumeOptions) consume(c *cli.Context, cl *client) error {
	topic := c.Args().First()
	unread, err := o.plan(c, cl, topic)
	if err != nil || len(unread) == 0 {
		return err
	}
	starts := map[int32]kgo.Offset{}
	for partition, offsets := range unread {
		starts[partition] = kgo.NewOffset().At(offsets.start)
	}
	consumer, err := cl.newKafka(
		kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{topic: starts}),
		kgo.ConsumeResetOffset(kgo.NoResetOffset()),
		kgo.KeepControlRecords(), // One may be a partition's last.
		o.isolation.option(),
	)
	if err != nil {
		return err
	}
	defer consumer.Close()

	out, format := bufio.NewWriter(cl.out), recordFormat(cl)
	advance := func(partition int32, next int64) {
		if offsets, wanted := unread[partition]; next < offsets.end {
			unread[partition] = offsetRange{max(next, offsets.start), offsets.end}
		} else if wanted {
			delete(unread, partition)
			consumer.RemoveConsumePartitions(map[string][]int32{topic: {partition}})
		}
	}
	for left, heard := o.count, time.Now(); left > 0 && len(unread) > 0; {
		fetches, failure := o.poll(c, consumer)
		if fetches.Empty() && errors.Is(failure, context.DeadlineExceeded) {
			for partition, next := range cl.skipHidden(c.Context, topic, unread, o.isolation) {
				advance(partition, next)
			}
			// The records are known to exist, so a long silence is a failure.
			if len(unread) > 0 && time.Since(heard) > stallTimeout {
				var silent []topicPartition
				for _, partition := range slices.Sorted(maps.Keys(unread)) {
					silent = append(silent, topicPartition{topic, partition})
				}
				return fmt.Errorf("nothing came from %s for %v; \"troupe cluster status\" shows what is down",
					someOf(silent), stallTimeout)
			}
			continue
		}
		for record := range fetches.RecordsAll() {
			offsets := unread[record.Partition]
			advance(record.Partition, record.Offset+1)
			if left == 0 || record.Offset >= offsets.end || record.Attrs.IsControl() {
				continue
			}
			if err := format(out, record); err != nil {
				return err
			}
			left--
		}
		if err := errors.Join(out.Flush(), failure); err != nil {
			return err
		}
		heard = time.Now()
	}
	return nil
}

// plan returns the offsets to read from each partition that has any.
func (o *consumeOptions) plan(c *cli.Context, cl *client, name string) (map[int32]offsetRange, error) {
	topic, err := cl.topic(c.Context, name)
	if err != nil {
		return nil, err
	}
	partitions, err := topic.choose(o.partition)
	if err != nil {
		return nil, err
	}
	stored, ends, err := o.survey(c, cl, partitions)
	if err != nil {
		return nil, fmt.Errorf("%w, and --partition reads another", err)
	}
	plan := map[int32]offsetRange{}
	for _, partition := range partitions {
		offsets := stored[partition]
		switch {
		case o.offset == earliestOffset:
		case o.offset == latestOffset:
			offsets.start = ends[partition]
		case o.offset < offsets.start || o.offset > offsets.end:
			return nil, fmt.Errorf("%v has no offset %d; give an --offset from %d to %d, or another --partition",
				partition, o.offset, offsets.start, offsets.end)
		default:
			offsets.start = o.offset
		}
		if offsets.end = ends[partition]; !o.untilEnd {
			offsets.end = math.MaxInt64
		}
		if offsets.start < offsets.end {
			plan[partition.Partition] = offsets
		}
	}
	return plan, nil
}

// survey is readable, with a warning if an open transaction makes --until-end stop short.
func (o *consumeOptions) survey(c *cli.Context, cl *client, partitions []topicPartition) (map[topicPartition]offsetRange, map[topicPartition]int64, error) {
	stored, ends, err := cl.readable(c.Context, partitions, o.isolation)
	var held []string
	for _, partition := range sortedPartitions(ends) {
		if ends[partition] < stored[partition].end {
			held = append(held, fmt.Sprintf("offset %d of %v", ends[partition], partition))
		}
	}
	if o.untilEnd && len(held) > 0 {
		warn(c, fmt.Sprintf("an open transaction ends the reading at %s; \"troupe transaction list\" shows the open ones first, with their ages", someOf(held)))
	}
	return stored, ends, err
}

// poll may return records along with an error. With --until-end it waits only briefly.
func (o *consumeOptions) poll(c *cli.Context, consumer *kgo.Client) (kgo.Fetches, error) {
	ctx := c.Context
	if o.untilEnd {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, idlePause)
		defer cancel()
	}
	fetches := consumer.PollFetches(ctx)
	for _, failed := range fetches.Errors() {
		if err := explainFetch(c, failed); err != nil {
			return fetches, err
		}
	}
	return fetches, nil
}

// explainFetch returns nil if the reading can go on.
func explainFetch(c *cli.Context, failed kgo.FetchError) error {
	loss, isLoss := errors.AsType[*kgo.ErrDataLoss](failed.Err)
	switch {
	case isLoss:
		warn(c, fmt.Sprintf("%s/%d lost records that were already printed; reading on from offset %d", loss.Topic, loss.Partition, loss.ResetTo))
		return nil
	case errors.Is(failed.Err, kerr.UnknownTopicID), errors.Is(failed.Err, kerr.UnknownTopicOrPartition):
		return deletedWhileRead(failed.Topic)
	}
	return fmt.Errorf("cannot read %s/%d: %w", failed.Topic, failed.Partition, cmp.Or(unauthorised(failed.Err), failed.Err))
}

func deletedWhileRead(topic string) error {
	return fmt.Errorf("topic %q was deleted while it was being read", topic)
}

func recordFormat(cl *client) func(io.Writer, *kgo.Record) error {
	if cl.json {
		return writeRecordJSON
	}
	escape := isTerminal(cl.out)
	return func(w io.Writer, record *kgo.Record) error {
		value := record.Value
		if escape {
			value = []byte(printable(string(value)))
		}
		_, err := fmt.Fprintf(w, "%s\n", value)
		return err
	}
}

type recordJSON struct {
	Topic     string       `json:"topic"`
	Partition int32        `json:"partition"`
	Offset    int64        `json:"offset"`
	Timestamp int64        `json:"timestamp"`
	Key       any          `json:"key"`
	Value     any          `json:"value"`
	Headers   []headerJSON `json:"headers"`
}

type headerJSON struct {
	Key   any `json:"key"`
	Value any `json:"value"`
}

func writeRecordJSON(w io.Writer, record *kgo.Record) error {
	headers := make([]headerJSON, len(record.Headers))
	for i, header := range record.Headers {
		headers[i] = headerJSON{bytesJSON([]byte(header.Key)), bytesJSON(header.Value)}
	}
	return writeJSON(w, recordJSON{
		Topic: record.Topic, Partition: record.Partition, Offset: record.Offset, Timestamp: record.Timestamp.UnixMilli(),
		Key: bytesJSON(record.Key), Value: bytesJSON(record.Value), Headers: headers,
	})
}

// bytesJSON is null, a string, or {"base64": …} for what a JSON string cannot hold.
func bytesJSON(data []byte) any {
	switch {
	case data == nil:
		return nil
	case utf8.Valid(data):
		return string(data)
	}
	return map[string][]byte{"base64": data}
}
