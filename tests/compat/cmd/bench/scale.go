package main

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/troupe/troupe/tests/compat/cluster"
)

const (
	fewGroups, manyGroups = 2_000, 20_000

	// These shape the requests that fill a coordinator's log.
	loadedPartitions, loadingConnections = 10, 32
	mostOffsets                          = 1_000_000
)

func groupMemoryBenchmark() benchmark {
	return benchmark{
		name: "Memory of groups", part: "groups", troupeOnly: true, fresh: measureGroupMemory,
		roundBytes: manyGroups * (memberBytes + offsetBytes + 2*batchOverhead),
	}
}

func measureGroupMemory(ctx context.Context, c *cluster.Cluster) ([]figure, error) {
	if err := prepareGroups(ctx, c, 1); err != nil {
		return nil, err
	}
	var resident []float64
	made := 0
	for _, groups := range []int{0, fewGroups, manyGroups} {
		if err := makeGroups(ctx, c, groupIDs(made, groups)); err != nil {
			return nil, err
		}
		made = groups
		if err := settle(ctx, c); err != nil {
			return nil, err
		}
		usage, err := c.Usage()
		if err != nil {
			return nil, err
		}
		resident = append(resident, float64(usage.RSS)/mebibyte)
	}
	few, many := resident[1]-resident[0], resident[2]-resident[0]
	return []figure{
		{measure{"Resident memory with no group, MiB", 0}, resident[0]},
		{measure{fmt.Sprintf("Memory above that with %d groups, MiB", fewGroups), 0}, few},
		{measure{fmt.Sprintf("Memory above that with %d groups, MiB", manyGroups), 0}, many},
		{measure{"The second over the first", 1}, many / few},
	}, nil
}

// makeGroups uses the same few connections however many groups there are.
func makeGroups(ctx context.Context, c *cluster.Cluster, groups []string) error {
	const connectionsEach = 8
	if len(groups) == 0 {
		return nil
	}
	byAddr, err := coordinators(ctx, c, groups)
	if err != nil {
		return err
	}
	running, ctx := errgroup.WithContext(ctx)
	for addr, groups := range byAddr {
		for share := range slices.Chunk(groups, len(groups)/connectionsEach+1) {
			running.Go(func() error {
				coordinator, err := dial(ctx, addr)
				if err != nil {
					return err
				}
				defer coordinator.Close()
				return coordinator.during(ctx, func() error {
					for _, group := range share {
						m, err := join(ctx, coordinator, group, memberTopic, 1)
						if err == nil {
							err = m.commit()
						}
						if err != nil {
							return err
						}
					}
					return nil
				})
			})
		}
	}
	return running.Wait()
}

func loadTimeBenchmark() benchmark {
	return benchmark{
		name: "Load time", part: "groups", troupeOnly: true, fresh: measureLoadTimes,
		roundBytes: mostOffsets * (offsetBytes + recordOverhead + batchOverhead/loadedPartitions),
	}
}

func measureLoadTimes(ctx context.Context, c *cluster.Cluster) (figures []figure, _ error) {
	const group = "loaded"
	if err := prepareGroups(ctx, c, loadedPartitions); err != nil {
		return nil, err
	}
	coordinator, err := c.Coordinator(ctx, group)
	if err != nil {
		return nil, err
	}
	m, err := dialAndJoin(ctx, coordinator.Addr, group, memberTopic, loadedPartitions)
	if err != nil {
		return nil, err
	}
	m.connection.Close()

	var committed int64
	for _, offsets := range []int64{mostOffsets / 100, mostOffsets / 10, mostOffsets} {
		if coordinator, err = c.Coordinator(ctx, group); err != nil {
			return nil, err
		}
		if m, err = fillLog(ctx, coordinator, m, (offsets-committed)/loadedPartitions); err != nil {
			return nil, err
		}
		committed = offsets
		records, took, err := killAndLoad(ctx, c, coordinator, m)
		if err != nil {
			return nil, err
		}
		figures = append(figures,
			figure{measure{fmt.Sprintf("Coordinator's load time after %d commits, ms", offsets), 1}, took.Seconds() * 1000},
			figure{measure{fmt.Sprintf("Records that it read, after %d commits", offsets), 0}, records})
		if err := coordinator.Restart(ctx); err != nil {
			return nil, err
		}
		if err := c.AwaitInSync(ctx, offsetsTopic); err != nil {
			return nil, err
		}
	}
	return figures, nil
}

// fillLog makes so many requests in m's name, and returns the member that made the last.
func fillLog(ctx context.Context, coordinator *cluster.Broker, m *member, requests int64) (*member, error) {
	var twins []*member
	for range loadingConnections {
		connection, err := dial(ctx, coordinator.Addr)
		if err != nil {
			return nil, err
		}
		defer connection.Close()
		twins = append(twins, m.over(connection))
	}
	if _, err := commitTogether(ctx, twins, requests-1, patience); err != nil {
		return nil, err
	}
	// The last goes alone, so that it is known which offsets must survive.
	_, err := commitTogether(ctx, twins[:1], 1, patience)
	return twins[0], err
}

var loadDecision = regexp.MustCompile(`coordinates here: groups=1 records=(\d+) load-time=([^\s"]+)`)

// killAndLoad returns what the next coordinator logs of its loading.
func killAndLoad(ctx context.Context, c *cluster.Cluster, coordinator *cluster.Broker, m *member) (records float64, took time.Duration, _ error) {
	earlier := map[*cluster.Broker]int{}
	for _, b := range c.Brokers {
		log, err := b.Log()
		if err != nil {
			return 0, 0, err
		}
		earlier[b] = len(log)
	}
	coordinator.Kill()
	if err := checkOffsets(ctx, c, m); err != nil {
		return 0, 0, err
	}
	for b, length := range earlier {
		log, err := b.Log()
		if err != nil {
			return 0, 0, err
		}
		if found := loadDecision.FindStringSubmatch(log[length:]); found != nil {
			if records, err = strconv.ParseFloat(found[1], 64); err == nil {
				took, err = time.ParseDuration(found[2])
			}
			return records, took, err
		}
	}
	return 0, 0, fmt.Errorf("no broker's log matches %q", loadDecision)
}
