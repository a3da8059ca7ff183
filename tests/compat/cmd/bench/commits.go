package main

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/troupe/troupe/tests/compat/cluster"
)

const (
	committingGroups = 100
	stepCommits      = 20_000
	// A round ends at whichever of these comes first.
	roundCommits    = 200_000
	roundCommitTime = 5 * time.Second
)

func commitBenchmark() benchmark {
	return benchmark{
		name: "Commits", part: "groups",
		warm:        newCommitters,
		warmUpSteps: 10,
		stepBytes:   stepCommits * (offsetBytes + batchOverhead),
		roundBytes:  roundCommits * (offsetBytes + batchOverhead),
	}
}

type committers struct {
	cluster *cluster.Cluster
	members []*member
}

func newCommitters(ctx context.Context, c *cluster.Cluster) (warmLoad, error) {
	if err := prepareGroups(ctx, c, 1); err != nil {
		return nil, err
	}
	byAddr, err := coordinators(ctx, c, groupIDs(0, committingGroups))
	if err != nil {
		return nil, err
	}
	load := &committers{cluster: c}
	for addr, groups := range byAddr {
		for _, group := range groups {
			m, err := dialAndJoin(ctx, addr, group, memberTopic, 1)
			if err != nil {
				return nil, errors.Join(err, load.close(ctx))
			}
			load.members = append(load.members, m)
		}
	}
	return load, nil
}

func (c *committers) close(context.Context) error {
	for _, m := range c.members {
		m.connection.Close()
	}
	return nil
}

func (c *committers) warmUp(ctx context.Context) error {
	_, err := commitTogether(ctx, c.members, stepCommits, patience)
	return err
}

func (c *committers) measure(ctx context.Context) ([]figure, error) {
	var commits int64
	spent, err := costOf(c.cluster, func() (err error) {
		commits, err = commitTogether(ctx, c.members, roundCommits, roundCommitTime)
		return err
	})
	if err != nil {
		return nil, err
	}
	return []figure{
		{measure{fmt.Sprintf("Commits a second from %d groups", committingGroups), 0}, float64(commits) / spent.elapsed.Seconds()},
		{measure{"Brokers' CPU time, µs per commit", 0}, float64(spent.cpu.Microseconds()) / float64(commits)},
	}, checkOffsets(ctx, c.cluster, c.members...)
}

// commitTogether has every member commit without a pause, until they have made so
// many requests in all or the time is up. It returns how many were acknowledged.
func commitTogether(ctx context.Context, members []*member, requests int64, limit time.Duration) (int64, error) {
	var begun atomic.Int64
	end := time.Now().Add(limit)
	running, ctx := errgroup.WithContext(ctx)
	for _, m := range members {
		running.Go(func() error {
			return m.connection.during(ctx, func() (err error) {
				for err == nil && time.Now().Before(end) && begun.Add(1) <= requests {
					err = m.commit()
				}
				return err
			})
		})
	}
	err := running.Wait()
	return min(begun.Load(), requests), err
}
