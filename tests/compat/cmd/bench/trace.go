package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/troupe/troupe/tests/compat/cluster"
	"github.com/troupe/troupe/tests/compat/load"
)

const (
	tracedTopic = "traced"
	// Records are small, so that a run of large batches can last and yet fit the disk budget.
	tracedValueSize = 10
	tracedOverhead  = 11
	batchingClients = 4
	batchedRecords  = 1_000_000
	// A run of single records ends at whichever of these comes first.
	singleRecords = 50_000
	singleTime    = 3 * time.Second
	singleTurns   = 4

	// traceLinger is how long the brokers go on tracing after their subscriber has gone.
	traceLinger = 2200 * time.Millisecond
	// traceFileBytes bounds a third of what the subscribers of a round print.
	traceFileBytes = 30 * megabyte

	batchedBytes = batchedRecords * (tracedValueSize + tracedOverhead)
	singleBytes  = singleRecords * (tracedValueSize + batchOverhead)
)

func traceBenchmark() benchmark {
	return benchmark{
		name: "Tracing", part: "trace", troupeOnly: true,
		warm:        newTracedLoad,
		warmUpSteps: 1,
		stepBytes:   batchedBytes + singleBytes,
		roundBytes:  4*(batchedBytes+singleTurns*singleBytes) + traceFileBytes,
	}
}

type tracedLoad struct {
	cluster          *cluster.Cluster
	batching, single []*kgo.Client
}

func newTracedLoad(ctx context.Context, c *cluster.Cluster) (warmLoad, error) {
	if err := c.CreateTopic(ctx, tracedTopic, load.Partitions, nil); err != nil {
		return nil, err
	}
	t := &tracedLoad{cluster: c}
	for i := range batchingClients + load.Partitions {
		clients, options := &t.single, []kgo.Opt(nil)
		if i < batchingClients {
			clients, options = &t.batching, []kgo.Opt{kgo.ProducerLinger(5 * time.Millisecond), kgo.MaxBufferedRecords(batchedRecords / 20)}
		}
		client, err := load.NewProducer(c, options...)
		if err != nil {
			return nil, errors.Join(err, t.close(ctx))
		}
		*clients = append(*clients, client)
	}
	return t, nil
}

func (t *tracedLoad) close(context.Context) error {
	for _, client := range append(t.batching, t.single...) {
		client.Close()
	}
	return nil
}

func (t *tracedLoad) warmUp(ctx context.Context) error {
	_, batchesErr := t.writeBatches(ctx)
	_, singlesErr := t.writeSingles(ctx)
	return errors.Join(batchesErr, singlesErr)
}

func (t *tracedLoad) writeBatches(ctx context.Context) (records int64, err error) {
	var clients errgroup.Group
	value := make([]byte, tracedValueSize)
	for _, client := range t.batching {
		clients.Go(func() error {
			var first kgo.FirstErrPromise
			for n := int32(0); n < batchedRecords/batchingClients && ctx.Err() == nil; n++ {
				client.Produce(ctx, &kgo.Record{Topic: tracedTopic, Partition: n % load.Partitions, Value: value}, first.Promise())
			}
			if err := client.Flush(ctx); err != nil {
				return err
			}
			return first.Err()
		})
	}
	return batchedRecords, errors.Join(clients.Wait(), ctx.Err())
}

func (t *tracedLoad) writeSingles(ctx context.Context) (records int64, err error) {
	var (
		clients errgroup.Group
		begun   atomic.Int64
	)
	value, end := make([]byte, tracedValueSize), time.Now().Add(singleTime)
	for partition, client := range t.single {
		clients.Go(func() (err error) {
			for err == nil && time.Now().Before(end) && begun.Add(1) <= singleRecords {
				err = client.ProduceSync(ctx, &kgo.Record{Topic: tracedTopic, Partition: int32(partition), Value: value}).FirstErr()
			}
			return err
		})
	}
	err = clients.Wait()
	return min(begun.Load(), singleRecords), err
}

func (t *tracedLoad) measure(ctx context.Context) (figures []figure, _ error) {
	for _, kind := range []struct {
		name  string
		turns int
		write func(context.Context) (int64, error)
	}{{"large batches", 1, t.writeBatches}, {"one record a request", singleTurns, t.writeSingles}} {
		var found comparison
		for range kind.turns {
			if err := t.turn(ctx, kind.write, &found); err != nil {
				return nil, err
			}
		}
		figures = append(figures,
			figure{measure{"Records a second with no trace, " + kind.name, 0}, found.without.rate()},
			figure{measure{"Throughput with a trace subscriber / without, " + kind.name, 2}, found.with.rate() / found.without.rate()},
			figure{measure{"Events that the subscriber missed, %, " + kind.name, 0}, 100 * float64(found.missed) / float64(found.missed+found.seen)})
	}
	return figures, nil
}

type comparison struct {
	with, without written
	seen, missed  int64
}

type written struct {
	records int64
	elapsed time.Duration
}

func (w written) rate() float64 { return float64(w.records) / w.elapsed.Seconds() }

// turn has the traced runs in the middle, so that a steady drift favours neither kind.
func (t *tracedLoad) turn(ctx context.Context, write func(context.Context) (int64, error), found *comparison) error {
	run := func(into *written) error {
		if err := settle(ctx, t.cluster); err != nil {
			return err
		}
		began := time.Now()
		records, err := write(ctx)
		into.records, into.elapsed = into.records+records, into.elapsed+time.Since(began)
		return err
	}
	if err := run(&found.without); err != nil {
		return err
	}
	if err := t.traced(ctx, found, func() error { return errors.Join(run(&found.with), run(&found.with)) }); err != nil {
		return err
	}
	time.Sleep(traceLinger)
	return run(&found.without)
}

// traced does work under a real subscriber, whose output is counted only afterwards.
func (t *tracedLoad) traced(ctx context.Context, found *comparison, work func() error) error {
	printed, err := os.Create(filepath.Join(filepath.Dir(t.cluster.Brokers[0].DataDir), "trace.jsonl"))
	if err != nil {
		return err
	}
	defer printed.Close()
	cmd := t.cluster.System().(cluster.Troupe).Trace(ctx, t.cluster)
	cmd.Args, cmd.Stdout = append(cmd.Args, "--heartbeats", "--internal"), printed
	subscriber, said, err := cluster.StartUntilLine(cmd, &cmd.Stderr)
	if err != nil {
		return err
	}
	defer subscriber.Kill()
	if !strings.HasPrefix(said, fmt.Sprintf("Following %d brokers", cluster.Size)) {
		return fmt.Errorf("the trace says %q", said)
	}
	if err := work(); err != nil {
		return err
	}
	if err := subscriber.Signal(syscall.SIGINT); err != nil {
		return err
	}
	if state, err := subscriber.Wait(ctx); err != nil || !state.Success() {
		return errors.Join(err, fmt.Errorf("the trace ended with %v", state))
	}
	if _, err := printed.Seek(0, io.SeekStart); err != nil {
		return err
	}
	return found.count(printed)
}

// count fails if the subscriber did not see the load, or lost events that it could not count.
func (c *comparison) count(printed io.Reader) error {
	writes := 0
	for events := json.NewDecoder(bufio.NewReader(printed)); events.More(); {
		var event struct {
			Kind, Cause string
			Missed      *struct {
				Count int64
				Exact bool
			}
		}
		switch err := events.Decode(&event); {
		case err != nil:
			return err
		case event.Missed == nil:
			c.seen++
		case !event.Missed.Exact:
			return fmt.Errorf("the trace has a hole of unknown size: %s", event.Cause)
		default:
			c.missed += event.Missed.Count
		}
		if event.Kind == "produce" {
			writes++
		}
	}
	if writes == 0 {
		return errors.New("the trace shows no write")
	}
	return nil
}
