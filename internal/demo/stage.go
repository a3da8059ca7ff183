package demo

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/troupe/troupe"
)

const (
	// patience bounds a scene. Only one that fails reaches it.
	patience = time.Minute
	glance   = 20 * time.Millisecond
)

// The topic that a stage's methods use unless they take one, and the group that most scenes use.
const orders, billing = "orders", "billing"

// These are the replicas of topics that broker 1 leads.
var everyBroker, oneBroker = []int32{1, 2, 3}, []int32{1}

// calm keeps a busy machine from causing faults of its own, and leaders where the faults put them.
var calm = []string{
	"broker.session.timeout.ms=120000", "replica.lag.time.max.ms=600000", "auto.leader.rebalance.enable=false",
	"offsets.topic.num.partitions=1", "offsets.commit.timeout.ms=120000",
	// What a killed broker remembers of its watermark would otherwise depend on how long it had run.
	"replica.high.watermark.checkpoint.interval.ms=600000",
}

type scene struct {
	title   string
	brokers int
	// settings are the brokers', as NAME=VALUE.
	settings []string
	play     func(*stage)
}

// stage is a scene as it plays. Like a test's, its methods end the scene when they
// fail, so only the scene's own goroutine may call them.
type stage struct {
	story
	ctx      context.Context
	cluster  *troupe.Cluster
	cleanups []func()
	failure  error
}

// perform needs a goroutine of its own, and hands over the stage once that has been cleared.
func (sc scene) perform(ctx context.Context, ending chan<- *stage) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	s := &stage{ctx: ctx}
	defer func() {
		cancel()
		for _, cleanup := range slices.Backward(s.cleanups) {
			cleanup()
		}
		ending <- s
	}()
	s.heading(sc.title)
	settings := pairs(calm)
	maps.Copy(settings, pairs(sc.settings))
	var err error
	s.cluster, err = troupe.Start(ctx, troupe.Config{Brokers: sc.brokers, Settings: settings})
	s.check("start a cluster", err)
	s.atEnd(func() { s.failure = cmp.Or(s.failure, s.cluster.Close()) })
	sc.play(s)
}

func pairs(settings []string) map[string]string {
	values := map[string]string{}
	for _, setting := range settings {
		name, value, _ := strings.Cut(setting, "=")
		values[name] = value
	}
	return values
}

func (s *stage) atEnd(cleanup func()) { s.cleanups = append(s.cleanups, cleanup) }

func (s *stage) fail(err error) {
	s.failure = err
	runtime.Goexit()
}

func (s *stage) check(deed string, err error) {
	if err != nil && s.ctx.Err() != nil { // The error then says only that a client was closed.
		s.fail(fmt.Errorf("gave up after %v, while trying to %s", patience, deed))
	} else if err != nil {
		s.fail(fmt.Errorf("could not %s: %w", deed, err))
	}
}

// expect follows the telling of what happened, so that a failed run shows that too.
func (s *stage) expect(held bool, point string) {
	if !held {
		s.fail(errors.New("it should have shown that " + point))
	}
}

// await looks less often as it goes on, since looking takes time from brokers that are already slow.
func (s *stage) await(what string, condition func() bool) {
	for pause := glance; !condition(); pause = min(pause*5/4, 10*glance) {
		select {
		case <-time.After(pause):
		case <-s.ctx.Done():
			s.fail(fmt.Errorf("gave up after %v, while waiting until %s", patience, what))
		}
	}
}
