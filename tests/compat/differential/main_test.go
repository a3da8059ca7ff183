// Package differential_test puts the same requests to one Kafka broker and one of
// Troupe's, and compares the answers. docs/differences.md says what may differ.
package differential_test

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"
)

var (
	firstSeed   = flag.Uint64("seed", 1, "the first seed of each random walk")
	seeds       = flag.Uint64("seeds", 6, "how many seeds each random walk takes")
	transcripts = flag.Bool("transcripts", false, "log every request, with Kafka's answer")
)

// A script is played once for each version that Troupe advertises of its API, and sends
// other APIs at their newest. It may use the ids that its broker gives it, but must
// send both brokers the same steps.
type script struct {
	api  kmsg.Key
	name string
	play func(*session)
	// alone is for a script that reads or changes what all share.
	alone bool
	// guarded is for a script that is played on the brokers with users and ACLs.
	guarded bool
	// covers is nil if it is for every version.
	covers func(version int16) bool
}

var scripts = slices.Concat(
	clusterScripts, adminScripts, topicScripts, configScripts, produceScripts, readScripts,
	classicScripts, consumerScripts, offsetScripts, transactionScripts, accessScripts,
)

// A walk is a script of random requests, each at a random version.
type walk struct {
	name string
	play func(*session)
}

var walks = []walk{
	{"log", walkLog}, {"topics", walkTopics}, {"classic", walkClassicGroup},
	{"consumers", walkConsumerGroup}, {"transactions", walkTransactions},
}

// sideBySide is how many cases run at once. They mostly wait.
const sideBySide = 6

// A trial is one case: a script at a version, or a walk with a seed.
type trial struct {
	script
	version int16
	seed    uint64
}

func (c trial) isWalk() bool { return c.api == noAPI }

const noAPI kmsg.Key = -1

func TestSameAnswers(t *testing.T) {
	kafka, troupe := startBrokers(t, false)
	guardedKafka, guardedTroupe := startBrokers(t, true)

	var trials []trial
	for _, api := range slices.Sorted(maps.Keys(troupe.versions)) {
		before := len(trials)
		for _, s := range scripts {
			for version := troupe.versions[api].MinVersion; s.api == api && version <= troupe.versions[api].MaxVersion; version++ {
				if s.covers != nil && !s.covers(version) {
					continue
				}
				c := trial{script: s, version: version}
				c.name = fmt.Sprintf("%s/%s/v%d", api.Name(), s.name, version)
				trials = append(trials, c)
			}
		}
		assert.Greater(t, len(trials), before, "Troupe advertises %s, and no script is about it", api.Name())
	}
	for _, s := range scripts {
		assert.Contains(t, troupe.versions, s.api, "a script is about %s, and Troupe does not advertise it", s.api.Name())
	}
	for _, w := range walks {
		for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
			trials = append(trials, trial{script: script{api: noAPI, name: fmt.Sprintf("walk/%s/%d", w.name, seed), play: w.play}, seed: seed})
		}
	}

	var (
		excuses          = newExcuses()
		played, compared atomic.Int64
	)
	run := func(i int) {
		t.Run(trials[i].name, func(t *testing.T) {
			kafka, troupe := kafka, troupe
			if trials[i].guarded {
				kafka, troupe = guardedKafka, guardedTroupe
			}
			prefix := fmt.Sprintf("case%d-", i)
			want, got := trials[i].playOn(t, kafka, prefix), trials[i].playOn(t, troupe, prefix)
			trials[i].judge(t, want, got, excuses)
			played.Add(1)
			compared.Add(int64(len(want)))
		})
	}
	var together errgroup.Group
	together.SetLimit(sideBySide)
	for i, c := range trials {
		if !c.alone {
			together.Go(func() error { run(i); return nil })
		}
	}
	_ = together.Wait() // The cases report to t.
	for i, c := range trials {
		if c.alone {
			run(i)
		}
	}

	t.Logf("compared %d answers in %d cases", compared.Load(), played.Load())
	if int(played.Load()) == len(trials) {
		for _, unused := range excuses.unused() {
			t.Errorf("this difference no longer occurs, so take it off the list and the page: %+v", unused)
		}
	}
}

// playOn returns what was asked and answered, even if the script fails on the way.
func (c trial) playOn(t *testing.T, b *broker, prefix string) []exchange {
	var s *session
	t.Run(b.String(), func(t *testing.T) {
		s = newSession(t, b, prefix)
		s.api, s.version = c.api, c.version
		if c.isWalk() {
			s.random = rand.New(rand.NewPCG(c.seed, 0))
		}
		defer func() {
			if cause := recover(); cause != nil {
				t.Errorf("the script could not use an answer: %v", cause)
			}
		}()
		c.play(s)
		about := func(sent *step) bool {
			return sent.request.Key() == int16(c.api) && sent.request.GetVersion() == c.version
		}
		assert.True(t, c.isWalk() || slices.ContainsFunc(s.steps, about), "the script never sent its own API and version")
	})
	if s == nil {
		return nil // -run left this broker out.
	}
	return s.transcript()
}

func (c trial) judge(t *testing.T, kafka, troupe []exchange, excuses *excuses) {
	story := func(steps int) string { return strings.Join(each(kafka[:steps], exchange.String), "\n") }
	for i := range min(len(kafka), len(troupe)) {
		want, got := kafka[i], troupe[i]
		failed := false
		for _, d := range differences("", want.answer, got.answer) {
			if !excuses.cover(want, d) {
				t.Errorf("%s v%d, %q: %s", want.api.Name(), want.version, want.label, d)
				failed = true
			}
		}
		if failed && c.isWalk() {
			// The brokers may now be in different states, so the rest means nothing.
			t.Logf("the walk so far, with Kafka's answers:\n%s", story(i+1))
			return
		}
	}
	assert.Equal(t, len(kafka), len(troupe), "the number of steps")
	if *transcripts {
		t.Log("\n" + story(len(kafka)))
	}
}
