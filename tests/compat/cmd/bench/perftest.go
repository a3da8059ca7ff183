package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"regexp"
	"strconv"

	"github.com/troupe/troupe/tests/compat/cluster"
	"github.com/troupe/troupe/tests/compat/load"
)

const perfTestRound, perfTestStep = 480 * megabyte, 100 * megabyte

var (
	perfTestRate = measure{"`kafka-producer-perf-test`, MB/s", 0}
	steadyRate   = regexp.MustCompile(`steady state records sent, ([0-9.]+) records/sec`)
)

func perfTestBenchmark() benchmark {
	return benchmark{
		name: "Kafka's own producer", part: "perf-test", warmUpSteps: 2, stepBytes: perfTestStep, roundBytes: perfTestRound,
		warm: stateless(runPerfTest, perfTestStep, perfTestRound),
	}
}

// runPerfTest leaves the first third of the records to warm the tool's own JVM.
func runPerfTest(ctx context.Context, c *cluster.Cluster, bytes int64) ([]figure, error) {
	kafka, err := cluster.FindKafka(ctx)
	if err != nil {
		return nil, err
	}
	// Without a file, the tool spends most of its time making up values.
	payload := c.Brokers[0].DataDir + ".payload"
	if err := os.WriteFile(payload, logLines(rand.New(rand.NewPCG(1, 2)), load.RecordSize), 0o600); err != nil {
		return nil, err
	}
	t := topic{c, fmt.Sprint("perf", topicsMade.Add(1)), load.Partitions}
	if err := t.open(ctx); err != nil {
		return nil, err
	}
	records := bytes / (load.RecordSize + recordOverhead)
	var output []byte
	spent, err := costOf(c, func() (err error) {
		output, err = kafka.Java(ctx, "org.apache.kafka.tools.ProducerPerformance", "--bootstrap-server", c.Bootstrap(), "--topic", t.name,
			"--num-records", fmt.Sprint(records), "--warmup-records", fmt.Sprint(records/3), "--throughput", "-1", "--payload-file", payload).CombinedOutput()
		return err
	})
	reported := steadyRate.FindSubmatch(output)
	if err != nil || reported == nil {
		return nil, fmt.Errorf("kafka-producer-perf-test gave no rate (%w):\n%s", err, output)
	}
	rate, err := strconv.ParseFloat(string(reported[1]), 64)
	if err != nil {
		return nil, err
	}
	if committed, err := t.committed(ctx); err != nil || committed != records+load.Partitions {
		return nil, fmt.Errorf("kafka-producer-perf-test sent %d records, and %d are committed (%w)", records, committed-load.Partitions, err)
	}
	return []figure{
		{perfTestRate, rate * load.RecordSize / megabyte},
		{measure{"Brokers' CPU under it, s per GB", 2}, spent.cpu.Seconds() * gigabyte / float64(records*load.RecordSize)},
	}, errors.Join(t.checkUndisturbed(ctx), t.delete(ctx))
}
