package main

import (
	"context"
	"encoding/binary"
	"errors"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/troupe/troupe/tests/compat/cluster"
	"github.com/troupe/troupe/tests/compat/load"
)

const (
	pacedRound = 180 * megabyte
	// singleInterval is long enough for a record to be read before the next is sent.
	singleInterval = 4 * time.Millisecond
	singleRound    = 1200 * (load.RecordSize + batchOverhead)
	// leadIn lets the readers connect before the first send is due.
	leadIn = 50 * time.Millisecond
)

var (
	pacedP99  = measure{"p99 from produce to consume at half Kafka's peak, ms", 2}
	singleP99 = measure{"p99 of one record at a time, ms", 2}
	finalRSS  = measure{"Peak resident memory after all these loads, MiB", 0}
)

// pacedBenchmark takes its rate from the figures for producing, which must come before it.
func pacedBenchmark(p plan, peak func() float64) benchmark {
	bytes := p.scaled(pacedRound)
	return benchmark{
		part: "latency", name: "Latency at half of the peak", rounds: 5, warmUpSteps: 15, stepBytes: floodStep, roundBytes: bytes,
		warm: stateless(func(ctx context.Context, c *cluster.Cluster, bytes int64) (figures []figure, _ error) {
			if peak() == 0 {
				return nil, errors.New("its rate comes from the first load of producing, which -match has left out")
			}
			err := usual.during(ctx, c, bytes, func(w *flooding) error {
				values := float64(len(w.streams[0].batches)) * float64(w.template.values())
				latencies, err := w.pace(ctx, bytes, time.Duration(values/(peak()/2*megabyte)*float64(time.Second)))
				figures = []figure{{pacedP99, percentile(latencies, 99)}, {measure{"Its median, ms", 2}, percentile(latencies, 50)}}
				return err
			})
			return figures, err
		}, floodStep, bytes),
	}
}

func singleBenchmark(p plan) benchmark {
	ones := flood{shape: crowd.shape, crowd: load.Partitions}
	bytes := p.scaled(singleRound)
	return benchmark{
		part: "latency", name: "Latency of one record", rounds: 5, warmUpSteps: 2, stepBytes: bytes, roundBytes: bytes,
		warm: stateless(func(ctx context.Context, c *cluster.Cluster, bytes int64) ([]figure, error) {
			var latencies []time.Duration
			if err := ones.during(ctx, c, bytes, func(w *flooding) (err error) {
				latencies, err = w.pace(ctx, bytes, singleInterval)
				return err
			}); err != nil {
				return nil, err
			}
			usage, err := c.Usage()
			return []figure{
				{singleP99, percentile(latencies, 99)}, {measure{"Median of one record at a time, ms", 2}, percentile(latencies, 50)},
				{finalRSS, float64(usage.PeakRSS) / mebibyte},
			}, err
		}, bytes, bytes),
	}
}

// percentile is in milliseconds.
func percentile(latencies []time.Duration, percent int) float64 {
	if len(latencies) == 0 {
		return 0
	}
	return slices.Sorted(slices.Values(latencies))[len(latencies)*percent/100].Seconds() * 1000
}

// pace has the streams take turns to send a request at each interval. It returns, for each
// batch, the time from when it was due until a consumer had it, so a stall counts for all that it delays.
func (w *flooding) pace(ctx context.Context, bytes int64, interval time.Duration) ([]time.Duration, error) {
	turns := int(bytes / w.requestBytes() / int64(len(w.streams)))
	dues := map[*stream]chan time.Duration{}
	for _, s := range w.streams {
		dues[s] = make(chan time.Duration, turns)
	}
	from, began := w.acked.Load()/int64(w.topic.partitions), time.Now()
	perLeader := int64(turns*len(w.streams)*len(w.streams[0].batches)) * int64(w.template.count) / cluster.Size
	var latencies [cluster.Size][]time.Duration

	running, ctx := errgroup.WithContext(ctx)
	running.Go(func() error {
		return w.topic.read(ctx, from, perLeader, func(leader int, batch []byte) {
			latencies[leader] = append(latencies[leader], time.Since(began)-time.Duration(binary.BigEndian.Uint64(stamp(batch))))
		})
	})
	running.Go(func() error { return w.each(ctx, func(s *stream) error { return w.sendWhenDue(s, dues[s]) }) })
	for n := 0; n < turns*len(w.streams) && ctx.Err() == nil; n++ {
		due := leadIn + time.Duration(n)*interval
		sleepUntil(began.Add(due))
		dues[w.streams[n%len(w.streams)]] <- due
	}
	for _, queue := range dues {
		close(queue)
	}
	err := running.Wait()
	return slices.Concat(latencies[:]...), err
}

// sendWhenDue reads an answer only when it needs the room, since the consumer keeps the time.
func (w *flooding) sendWhenDue(s *stream, dues <-chan time.Duration) error {
	return pipeline(maxInFlight, func() bool {
		due, more := <-dues
		for _, batch := range s.batches {
			binary.BigEndian.PutUint64(stamp(batch), uint64(due))
		}
		return more
	}, s.send, func() error { return w.await(s) })
}

// sleepUntil is finer than Go's timers, which an idle process rounds up to a millisecond.
func sleepUntil(t time.Time) {
	for wait := time.Until(t); wait > 0; wait = time.Until(t) {
		_, _ = unix.Select(0, nil, nil, nil, new(unix.NsecToTimeval(wait.Nanoseconds()))) // If it is interrupted, it is repeated.
	}
}
