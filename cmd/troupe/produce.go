package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/urfave/cli/v2"
)

type produceOptions struct {
	lineFormat
	partition int32
	producerSettings
}

func produceCommand() *cli.Command {
	o := produceOptions{partition: everyPartition}
	return clientCommand(&cli.Command{
		Name: "produce", ArgsUsage: "TOPIC [FILE]", Usage: "write a record for each line of a file, or of standard input",
		Flags: append([]cli.Flag{
			option(&o.separator, "key-separator", "", someText, "take what is before a line's first `TEXT` as its key"),
			toggle(&o.tombstones, "empty-as-tombstone", "write a key that has nothing after its separator as a tombstone"),
			option(&o.partition, "partition", "", between[int32](0, math.MaxInt32), "write to partition `N` (default: chosen by key)"),
		}, o.flags()...),
	}, o.produce)
}

func (o *produceOptions) produce(c *cli.Context, cl *client) error {
	if err := o.check(c); err != nil {
		return err
	}
	if o.tombstones && o.separator == "" {
		return usagef("--empty-as-tombstone is for records with keys; add --key-separator")
	}
	topic, input := c.Args().First(), c.App.Reader
	if path := c.Args().Get(1); c.NArg() > 1 && path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return fmt.Errorf("cannot read %q (%w); give a file with a record on each line", path, rootCause(err))
		}
		defer file.Close()
		input = file
	}
	maxBatchBytes, err := o.inspect(c.Context, cl, topic)
	if err != nil {
		return err
	}
	options := append(o.options(cl.security.dial, maxBatchBytes), kgo.DefaultProduceTopic(topic))
	if o.partition != everyPartition {
		options = append(options, kgo.RecordPartitioner(kgo.ManualPartitioner()))
	}
	producer, err := cl.newKafka(options...)
	if err != nil {
		return err
	}
	defer producer.Close()

	if isTerminal(input) {
		fmt.Fprintln(c.App.ErrWriter, "Type a record on each line; Ctrl-D ends.")
	}
	lines := newLineReader(input, o.lineFormat, maxBatchBytes)
	if o.transactionalID != "" {
		count, err := o.transact(c.Context, cl, producer, lines)
		if err != nil {
			return err
		}
		return cl.print(produced{Topic: topic, RecordCount: count, TransactionalID: o.transactionalID})
	}
	count, err := o.send(c.Context, producer, lines)
	if err != nil {
		return fmt.Errorf("%w (%s sent)", err, counted(count, "record"))
	}
	return cl.print(produced{Topic: topic, RecordCount: count})
}

// inspect checks that the topic and partition can take the records, and returns the topic's largest batch.
func (o *produceOptions) inspect(ctx context.Context, cl *client, name string) (maxBatchBytes int, err error) {
	topic, err := cl.topic(ctx, name)
	if err != nil {
		return 0, err
	}
	if topic.Internal {
		return 0, fmt.Errorf("only the brokers write to %s; choose another topic", name)
	}
	if _, err := topic.choose(o.partition); err != nil {
		return 0, err
	}
	configs, _, err := cl.topicConfigs(ctx, name)
	if errors.Is(err, kerr.TopicAuthorizationFailed) {
		// A producer's ACLs seldom let it read configs.
		return defaultBatchLimit, nil
	}
	if err != nil {
		return 0, err
	}
	// The broker says so too, but kgo passes on only the error's code.
	if o.separator == "" && strings.Contains(configs["cleanup.policy"], "compact") {
		return 0, fmt.Errorf("topic %q is compacted, so every record needs a key; start each line with one, and give what ends it as --key-separator", name)
	}
	if maxBatchBytes, err = strconv.Atoi(configs["max.message.bytes"]); err != nil {
		return 0, fmt.Errorf("the broker gave no max.message.bytes for topic %q: %w", name, err)
	}
	return min(maxBatchBytes, largestBatchLimit), nil
}

var (
	errInterrupted = errors.New("interrupted before the end of the input")
	errAbandoned   = fmt.Errorf("interrupted, and some records were still not acknowledged after %v", leaderPatience)
)

// send returns how many records got their acknowledgement. Bad input or an
// interrupt ends the reading, and what was read is still sent, for a while; a record that
// fails ends the sending too. In a transaction, anything that goes wrong ends both.
func (o *produceOptions) send(ctx context.Context, producer *kgo.Client, lines *lineReader) (acknowledged int, err error) {
	sending, fail := context.WithCancelCause(context.WithoutCancel(ctx))
	defer fail(nil)
	transactional := o.transactionalID != ""
	// The coordinator's clock starts a moment after this one, at the first write.
	startClock := sync.OnceFunc(func() { go o.watchTransaction(ctx, sending, fail) })
	defer context.AfterFunc(ctx, func() { time.AfterFunc(leaderPatience, func() { fail(errAbandoned) }) })()
	var pending sync.WaitGroup
	records, inputErr := readAhead(sending, lines)
	for err == nil {
		select {
		case <-sending.Done():
			err = context.Cause(sending)
		case <-ctx.Done():
			err = errInterrupted
		case next, more := <-records:
			if !more {
				err = <-inputErr
				break
			}
			if transactional {
				startClock()
			}
			next.record.Partition = o.partition
			pending.Add(1)
			// kgo runs these callbacks one at a time.
			producer.Produce(sending, next.record, func(_ *kgo.Record, err error) {
				defer pending.Done()
				if err != nil {
					fail(fmt.Errorf("line %d was not acknowledged: %w", next.line, explainDelivery(err)))
					return
				}
				acknowledged++
			})
		}
	}
	if transactional && !errors.Is(err, io.EOF) {
		fail(err)
	}
	if producer.Flush(sending) != nil {
		producer.Close()
	}
	pending.Wait()
	if failure := context.Cause(sending); failure != nil {
		return acknowledged, failure
	}
	if errors.Is(err, io.EOF) {
		return acknowledged, nil
	}
	return acknowledged, err
}

// readAhead reads on a goroutine of its own, since a read from a terminal or a
// pipe cannot be interrupted. Why the records ended is told after the last.
func readAhead(ctx context.Context, lines *lineReader) (<-chan numberedRecord, <-chan error) {
	records, ended := make(chan numberedRecord), make(chan error, 1)
	go func() {
		for {
			next, err := lines.next()
			if err != nil {
				ended <- err
				close(records)
				return
			}
			select {
			case records <- next:
			case <-ctx.Done():
				return
			}
		}
	}()
	return records, ended
}

func explainDelivery(err error) error {
	const look = "\"troupe cluster status\" shows which brokers and partitions are down"
	if isFenced(err) {
		return errFenced
	}
	if errors.Is(err, kerr.ClusterAuthorizationFailed) {
		// That is how a user who may write to no topic is refused a producer id. No right to the cluster would help.
		err = kerr.TopicAuthorizationFailed
	}
	if code, ok := errors.AsType[*kerr.Error](err); ok {
		if code.Code == kerr.KafkaStorageError.Code {
			return fmt.Errorf("%w; a broker's disk is full or has failed, and its log says which", refused(code.Code, nil))
		}
		if code.Retriable {
			return fmt.Errorf("%w; %s", refused(code.Code, nil), look)
		}
		return refused(code.Code, nil)
	}
	switch {
	case errors.Is(err, kgo.ErrRecordTimeout):
		return fmt.Errorf("no leader took it in %v; %s", stallTimeout, look)
	case errors.Is(err, kgo.ErrRecordRetries):
		return fmt.Errorf("its --retries ran out; %s", look)
	}
	return fmt.Errorf("%w; %s", rootCause(err), look)
}

type produced struct {
	Topic           string `json:"topic"`
	RecordCount     int    `json:"record_count"`
	TransactionalID string `json:"transactional_id,omitempty"`
}

func (r produced) describe(p *page) {
	if r.TransactionalID != "" {
		p.line("Committed %s to %s, in one transaction.", counted(r.RecordCount, "record"), r.Topic)
		return
	}
	p.line("Sent %s to %s.", counted(r.RecordCount, "record"), r.Topic)
}
