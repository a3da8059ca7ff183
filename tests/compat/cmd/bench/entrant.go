package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"syscall"

	"github.com/troupe/troupe/tests/compat/cluster"
)

// An entrant is a system that is measured.
type entrant struct {
	name   string
	system cluster.System

	// dir holds the data of its clusters.
	dir string
	// kept is the cluster of the warm benchmarks, while they last.
	kept *site
}

func enter(ctx context.Context, name, against, dir string) ([]*entrant, error) {
	var entrants []*entrant
	if name == "troupe" || name == "both" {
		troupe, err := cluster.BuildTroupe(ctx, dir)
		if err != nil {
			return nil, err
		}
		entrants = append(entrants, &entrant{name: "Troupe", system: troupe, dir: dir})
	}
	if against != "" {
		if name != "both" {
			return nil, errors.New("-against takes Kafka's place, so it does not go with -system")
		}
		return append(entrants, &entrant{name: filepath.Base(against), system: cluster.TroupeAt(against), dir: dir}), nil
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
		entrants = append(entrants, &entrant{name: fmt.Sprintf("Kafka %s (%s)", kafka.Version, java), system: kafka, dir: dir})
	}
	if len(entrants) == 0 {
		return nil, errors.New("-system must be troupe, kafka or both")
	}
	return entrants, nil
}

func (e *entrant) isTroupe() bool {
	_, troupe := e.system.(cluster.Troupe)
	return troupe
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
	switch {
	case b.linked:
		start = cluster.StartLinked
	case b.secured:
		start = cluster.StartSecured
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
	return os.RemoveAll(s.dir)
}
