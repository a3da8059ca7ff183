package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/troupe/troupe/tests/checker"
	"github.com/troupe/troupe/tests/compat/cluster"
)

const (
	// roundLength is the longest that faults go on between two judgements.
	roundLength = 3 * time.Minute
	// fullRun is the least duration in which every kind of event must occur.
	fullRun = 5 * time.Minute
	// patience bounds each wait on a cluster that has no fault. It turns a hang into a message.
	patience = 90 * time.Second

	progressInterval = 30 * time.Second
	violationsShown  = 20
)

// settings make the brokers notice a fault, and tidy up after it, within seconds.
var settings = []string{
	"broker.session.timeout.ms=1000", "replica.lag.time.max.ms=2000", "leader.imbalance.check.interval.seconds=5",
	"log.cleaner.backoff.ms=2000",
	fmt.Sprint("offsets.topic.num.partitions=", partitions), "offsets.topic.segment.bytes=1048576",
	fmt.Sprint("transaction.state.log.num.partitions=", partitions), "transaction.state.log.segment.bytes=1048576",
	"transaction.abort.timed.out.transaction.cleanup.interval.ms=1000",
	"group.initial.rebalance.delay.ms=0", "group.min.session.timeout.ms=3000",
	"group.consumer.session.timeout.ms=3000", "group.consumer.min.session.timeout.ms=3000",
	"group.consumer.heartbeat.interval.ms=500", "group.consumer.min.heartbeat.interval.ms=500",
}

// A trial is one cluster under one commit rule, from its founding to the last judgement.
type trial struct {
	options
	tally tally
	// faults has a line for all that was done to the cluster, timed as the brokers' logs are.
	faults []string

	cluster  *cluster.Cluster
	clients  *clients
	saboteur *saboteur
	logs     *logReader
}

func newTrial(rule string, o options) *trial {
	o.rule = rule
	return &trial{options: o, tally: tally{counts: checker.Tally{}}}
}

func (t *trial) note(format string, args ...any) {
	t.faults = append(t.faults, time.Now().Format("15:04:05.000 ")+fmt.Sprintf(format, args...))
}

func (t *trial) run(ctx context.Context, troupe cluster.Troupe, dir string) (err error) {
	if err := os.Mkdir(dir, 0o700); err != nil {
		return err
	}
	setUp, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if t.cluster, err = cluster.StartLinked(setUp, troupe, dir, append([]string{"troupe.commit.rule=" + t.rule}, settings...)...); err != nil {
		return err
	}
	defer t.cluster.Close()
	if err := createTopics(setUp, t.cluster); err != nil {
		return err
	}

	// A client that is told something impossible ends the trial, with that as the cause.
	ctx, fail := context.WithCancelCause(ctx)
	t.clients = newClients(t.cluster, &t.tally, t.duration, fail)
	t.saboteur = newSaboteur(t.cluster, &t.tally, t.note)
	t.logs = newLogReader(t.cluster, &t.tally)
	var consumers sync.WaitGroup
	defer consumers.Wait()
	defer fail(nil)
	t.clients.startConsumers(ctx, &consumers)

	rounds := int((t.duration + roundLength - 1) / roundLength)
	schedule := newSchedule(t.seed)
	for round := 1; round <= rounds; round++ {
		name := fmt.Sprintf("%s, round %d of %d", t.rule, round, rounds)
		if err := t.round(ctx, name, schedule.episodes(t.duration/time.Duration(rounds))); err != nil {
			if ctx.Err() != nil {
				err = context.Cause(ctx)
			}
			return errors.Join(err, t.logs.read())
		}
	}
	if missing := t.tally.snapshot().Missing(requiredKinds()...); len(missing) > 0 && t.duration >= fullRun {
		return fmt.Errorf("it shows too little, since these never occurred: %s", strings.Join(missing, "; "))
	}
	return context.Cause(ctx)
}

// round leaves the brokers stopped, since it ends by reading their files.
func (t *trial) round(ctx context.Context, name string, episodes []episode) error {
	t.note("%s begins", name)
	if err := t.saboteur.reviveAll(ctx); err != nil {
		return err
	}
	if err := await(ctx, func(ctx context.Context) error { return whole(ctx, t.cluster.Brokers...) }); err != nil {
		return err
	}
	writers := t.clients.startWriters(ctx)
	defer writers.abandon()
	reported := time.Now()
	for _, e := range episodes {
		if err := errors.Join(t.saboteur.play(ctx, e), t.logs.read()); err != nil {
			return err
		}
		if time.Since(reported) > progressInterval {
			reported = time.Now()
			log.Printf("%s: %s", name, t.tally.brief())
		}
	}

	t.note("all is healed")
	if err := await(ctx, func(ctx context.Context) error { return whole(ctx, t.cluster.Brokers...) }); err != nil {
		return fmt.Errorf("broken: %s. %w", checker.ServesAgain, err)
	}
	if err := writers.finish(); err != nil {
		return fmt.Errorf("broken: %s. %w", checker.ServesAgain, err)
	}
	ending, err := t.ending(ctx)
	if err != nil {
		return err
	}
	if err := errors.Join(describe(t.clients.history.Check(ending)), t.logs.read()); err != nil {
		return err
	}
	log.Printf("%s has passed: %s", name, t.tally.brief())
	return nil
}

func describe(violations []checker.Violation) error {
	if len(violations) == 0 {
		return nil
	}
	text := fmt.Sprintf("violations: %d", len(violations))
	for _, violation := range violations[:min(len(violations), violationsShown)] {
		text += "\n" + violation.String()
	}
	return errors.New(text)
}

// await polls for a condition that a cluster with no fault must come to.
func await(ctx context.Context, condition func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	return cluster.Await(ctx, func() error { return condition(ctx) })
}

// sleep reports false if ctx ends first.
func sleep(ctx context.Context, duration time.Duration) bool {
	select {
	case <-time.After(duration):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
