package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log"
	"os"
	"path/filepath"
	"syscall"

	"github.com/troupe/troupe/tests/compat/cluster"
)

// An entrant is a system, and what has been found of it so far.
type entrant struct {
	name   string
	system cluster.System

	// dir holds the data of its clusters.
	dir string
	// kept is the cluster of the warm benchmarks, while they last.
	kept *site

	values   map[measure][]float64
	warmUps  map[string]warmUp // by benchmark
	logBytes int64             // the size of every replica's .log files, as each cluster ended
}

func newEntrant(name string, system cluster.System, dir string) *entrant {
	return &entrant{name: name, system: system, dir: dir, values: map[measure][]float64{}, warmUps: map[string]warmUp{}}
}

func enter(ctx context.Context, name, dir string) ([]*entrant, error) {
	var entrants []*entrant
	if name == "troupe" || name == "both" {
		troupe, err := cluster.BuildTroupe(ctx, dir)
		if err != nil {
			return nil, err
		}
		entrants = append(entrants, newEntrant("Troupe", troupe, dir))
	}
	if name == "kafka" || name == "both" {
		kafka, err := cluster.FindKafka(ctx)
		if err != nil {
			return nil, err
		}
		java, err := kafka.JavaVersion(ctx)
		if err != nil {
			return nil, err
		}
		entrants = append(entrants, newEntrant(fmt.Sprintf("Kafka %s (%s)", kafka.Version, java), kafka, dir))
	}
	if len(entrants) == 0 {
		return nil, errors.New("-system must be troupe, kafka or both")
	}
	return entrants, nil
}

func (b benchmark) admits(system cluster.System) bool {
	_, troupe := system.(cluster.Troupe)
	return troupe || !b.troupeOnly
}

// A site is a running cluster and its data.
type site struct {
	*cluster.Cluster
	entrant *entrant
	dir     string
}

func (e *entrant) start(ctx context.Context, b benchmark) (*site, error) {
	dir, err := os.MkdirTemp(e.dir, "cluster-")
	if err != nil {
		return nil, err
	}
	start := cluster.Start
	if b.linked {
		start = cluster.StartLinked
	}
	c, err := start(ctx, e.system, dir, settings...)
	if err != nil {
		return nil, err
	}
	return &site{c, e, dir}, nil
}

func (e *entrant) runUnstarted(ctx context.Context, b benchmark) ([]figure, error) {
	dir, err := os.MkdirTemp(e.dir, "cluster-")
	if err != nil {
		return nil, err
	}
	syscall.Sync() // A start syncs files, and would wait for what came before it.
	figures, err := b.unstarted(ctx, e.system, dir)
	return figures, errors.Join(err, os.RemoveAll(dir))
}

// check adds any crash of a broker to what some work returned, and shows the
// brokers' logs if either is an error.
func (s *site) check(err error) error {
	if err = errors.Join(err, s.Crashes()); err == nil {
		return nil
	}
	if !errors.Is(err, context.Canceled) {
		log.Print("\n", s.Logs())
	}
	return fmt.Errorf("%s: %w", s.entrant.name, err)
}

// end stops the cluster, and deletes its data.
func (s *site) end() error {
	s.Close()
	err := filepath.WalkDir(s.dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || filepath.Ext(path) != ".log" {
			return err
		}
		info, err := entry.Info()
		if err == nil {
			s.entrant.logBytes += info.Size()
		}
		return err
	})
	return errors.Join(err, os.RemoveAll(s.dir))
}
