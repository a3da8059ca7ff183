package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe/troupe/tests/compat/cluster"
)

const fewBytes = 90 * megabyte

// A growth is a load that is put on a new cluster at one size, and on another at ten times that.
type growth struct {
	name string
	few  int
	// load calls measure while the brokers bear it, with how long it took to put on them.
	load func(ctx context.Context, c *cluster.Cluster, size int, measure func(took time.Duration) error) ([]figure, error)
}

var growths = []growth{
	{"partitions", manyPartitions / 10, growPartitions},
	{"connections", 500, growConnections},
	{"MB in a partition", fewBytes / megabyte, growLog},
}

func growthBenchmark() benchmark {
	return benchmark{
		name: "Ten times the load", part: "growth", troupeOnly: true, roundBytes: 11*fewBytes + 4*manyPartitions*4096,
		unstarted: func(ctx context.Context, system cluster.System, dir string) (figures []figure, _ error) {
			for _, g := range growths {
				var found [2][]figure
				for i, size := range []int{g.few, 10 * g.few} {
					var err error
					if found[i], err = g.measure(ctx, system, dir, size); err != nil {
						return nil, fmt.Errorf("%d %s: %w", size, g.name, err)
					}
				}
				for i, few := range found[0] {
					what, _, _ := strings.Cut(few.name, ",")
					figures = append(figures,
						figure{measure{fmt.Sprintf("%d %s: %s", g.few, g.name, few.name), few.decimals}, few.value},
						figure{measure{fmt.Sprintf("Ten times the %s: %s, as a multiple", g.name, what), 1}, found[1][i].value / few.value})
				}
			}
			return figures, nil
		},
	}
}

func (g growth) measure(ctx context.Context, system cluster.System, parent string, size int) (figures []figure, err error) {
	dir, err := os.MkdirTemp(parent, "")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	c, err := cluster.Start(ctx, system, dir, settings...)
	if err != nil {
		return nil, err
	}
	defer c.Close()
	resident := func() (float64, error) {
		err := settle(ctx, c)
		usage, usageErr := c.Usage()
		return float64(usage.RSS) / mebibyte, errors.Join(err, usageErr)
	}
	empty, err := resident()
	if err != nil {
		return nil, err
	}
	more, err := g.load(ctx, c, size, func(took time.Duration) error {
		loaded, err := resident()
		figures = []figure{{measure{"time, s", 2}, took.Seconds()}, {measure{"memory above an empty cluster's, MiB", 1}, loaded - empty}}
		return err
	})
	return append(figures, more...), errors.Join(err, c.Crashes())
}

func growPartitions(ctx context.Context, c *cluster.Cluster, size int, measure func(time.Duration) error) ([]figure, error) {
	began := time.Now()
	if err := (topic{c, "wide", int32(size)}).open(ctx); err != nil {
		return nil, err
	}
	return nil, measure(time.Since(began))
}

// growConnections has each connection ask for Metadata.
func growConnections(ctx context.Context, c *cluster.Cluster, size int, measure func(time.Duration) error) ([]figure, error) {
	began := time.Now()
	for n := range size {
		client, err := dial(ctx, c.Brokers[n%cluster.Size].Addr)
		if err != nil {
			return nil, err
		}
		defer client.Close()
		if _, err := call[*kmsg.MetadataResponse](client, &kmsg.MetadataRequest{Version: 12}); err != nil {
			return nil, err
		}
	}
	return nil, measure(time.Since(began))
}

// growLog also times a restart of every broker after a kill, until a write is acknowledged again.
func growLog(ctx context.Context, c *cluster.Cluster, size int, done func(time.Duration) error) ([]figure, error) {
	one := usual
	one.partitions, one.configs = 1, map[string]string{"segment.bytes": fmt.Sprint(32 * mebibyte)}
	w, err := one.open(ctx, c)
	if err != nil {
		return nil, err
	}
	defer w.hangUp()
	if err := touchMemory(cluster.Size * int64(size) * megabyte); err != nil {
		return nil, err
	}
	began := time.Now()
	if _, err := w.write(ctx, int64(size)*megabyte); err != nil {
		return nil, err
	}
	if err := done(time.Since(began)); err != nil {
		return nil, err
	}
	c.Close()
	began = time.Now()
	if err := c.Each(ctx, (*cluster.Broker).Launch); err != nil {
		return nil, err
	}
	if err := w.topic.touchAnew(ctx); err != nil {
		return nil, err
	}
	restart := time.Since(began)
	w.acked.Add(1)
	return []figure{{measure{"restart after `kill -9` of all, s", 2}, restart.Seconds()}}, w.check(ctx)
}
