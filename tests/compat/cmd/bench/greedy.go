package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/troupe/troupe/tests/compat/cluster"
	"github.com/troupe/troupe/tests/compat/load"
)

const (
	greedyConnections = 1000
	greedyTime        = 10 * time.Second
	greedyMemoryLimit = 512 * mebibyte
	// greedyPartitions makes replies and long polls large.
	greedyPartitions = 1000

	// A well-behaved client writes a record of politeBytes and reads it back, and
	// does so again after politePause.
	politeBytes = 200_000
	politePause = 250 * time.Millisecond
	// politePatience is request.timeout.ms, as clients have it by default.
	politePatience = 30 * time.Second
)

func greedyBenchmark() benchmark {
	return benchmark{
		name: "Greedy clients", part: "greedy", fresh: measureGreed, troupeOnly: true,
		// Only one broker has the records.
		roundBytes: int64(len(abuses)) * int64(greedyTime/politePause+1) * politeBytes / cluster.Size,
	}
}

// measureGreed gives each abuse a new process, since a broker is still working off
// one crowd's requests for a while after it has gone.
func measureGreed(ctx context.Context, c *cluster.Cluster) (figures []figure, err error) {
	victim := c.Brokers[0]
	if err := createGreedTopics(ctx, victim); err != nil {
		return nil, err
	}
	for _, a := range abuses {
		victim.Kill()
		if err := victim.Restart(ctx); err != nil {
			return nil, err
		}
		if _, err := c.Leader(ctx, politeTopic, 0); err != nil {
			return nil, err
		}
		peak, longest, err := suffer(ctx, c, victim, a)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", a.name, err)
		}
		log.Printf("  %s: %d MiB, %.2f s", a.name, peak/mebibyte, longest.Seconds())
		if peak > greedyMemoryLimit {
			return nil, fmt.Errorf("%s: the broker held %d MiB, which is over %d", a.name, peak/mebibyte, greedyMemoryLimit/mebibyte)
		}
		figures = append(figures,
			figure{measure{a.name + ": peak resident memory, MiB", 0}, float64(peak) / mebibyte},
			figure{measure{a.name + ": longest write and read of another client, s", 2}, longest.Seconds()})
	}
	return figures, nil
}

func suffer(ctx context.Context, c *cluster.Cluster, victim *cluster.Broker, a abuse) (peak uint64, longest time.Duration, err error) {
	abusing, stop := context.WithCancel(ctx)
	var crowd sync.WaitGroup
	defer crowd.Wait()
	defer stop()
	misbehave, failures := a.prepare(), make(chan error, greedyConnections)
	for range greedyConnections {
		first, err := dialNarrow(abusing, victim.Addr)
		if err != nil {
			return 0, 0, err
		}
		crowd.Go(func() { failures <- keepAt(abusing, first, misbehave) })
	}
	if longest, err = behave(ctx, c); err != nil {
		return 0, 0, fmt.Errorf("a well-behaved client was not served: %w", err)
	}
	select {
	case err := <-failures:
		return 0, 0, fmt.Errorf("a greedy client could not go on: %w", err)
	default:
		return victim.PeakRSS(), longest, nil
	}
}

// behave returns the longest that a record took to be written and read back.
func behave(ctx context.Context, c *cluster.Cluster) (longest time.Duration, err error) {
	client, err := load.NewProducer(c, kgo.FetchMaxBytes(politeBytes))
	if err != nil {
		return 0, err
	}
	defer client.Close()
	echo := func(first bool) error {
		ctx, cancel := context.WithTimeout(ctx, politePatience)
		defer cancel()
		record := &kgo.Record{Topic: politeTopic, Value: []byte(rand.Text() + strings.Repeat("v", politeBytes))}
		if err := client.ProduceSync(ctx, record).FirstErr(); err != nil {
			return err
		}
		if first {
			client.AddConsumePartitions(map[string]map[int32]kgo.Offset{politeTopic: {0: kgo.NewOffset().At(record.Offset)}})
		}
		fetches := client.PollRecords(ctx, 1)
		if read := fetches.Records(); len(read) == 0 || !bytes.Equal(read[0].Value, record.Value) {
			return errors.Join(errors.New("its record did not come back"), fetches.Err())
		}
		return nil
	}
	for end := time.Now().Add(greedyTime); time.Now().Before(end); time.Sleep(politePause) {
		began := time.Now()
		if err := echo(longest == 0); err != nil {
			return 0, err
		}
		longest = max(longest, time.Since(began))
	}
	return longest, nil
}
