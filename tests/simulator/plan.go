package simulator

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/troupe/troupe/actors/actorstest"
	"github.com/troupe/troupe/coordinator/group"
	"github.com/troupe/troupe/coordinator/transaction"
	"github.com/troupe/troupe/partitions/catalog"
	"github.com/troupe/troupe/partitions/config"
	"github.com/troupe/troupe/tests/checker"
)

// The topics that a plan may have.
const (
	// events has idempotent and plain producers, and feeds the pipeline.
	events = "events"
	// recent loses its oldest records, to retention and to DeleteRecords.
	recent = "recent"
	// table is compacted.
	table = "table"
	// ledger is written in transactions, and results by the pipeline.
	ledger  = "ledger"
	results = "results"
	// reckless allows unclean elections.
	reckless = "reckless"
	// late is created among the faults, and scratch is created and deleted over and over.
	late    = "late"
	scratch = "scratch"
)

// plan is what a seed has chosen. Each has only some of the workloads and faults,
// since a run with all of them would seldom get far with any one.
type plan struct {
	rule              config.CommitRule
	brokers, replicas int
	// retiree is the one broker that may be removed, or 0.
	retiree catalog.BrokerID
	// minimums are the values that min.insync.replicas may take. It starts with the first.
	minimums []int
	// flushes means flush.messages=1, which promises to survive any loss of power.
	flushes  bool
	settings map[string]string
	topics   []topicPlan

	// churn gives up the variety for few topics, whose leaders keep changing while their
	// logs differ. The faults of replication that take several epochs to show need that.
	churn bool

	plain, commits, transactions, pipeline bool
	// pace is the most that a client rests between two requests.
	pace time.Duration

	duration time.Duration
	weather  weather
	faults   []*fault
	// faultGap is the most time between two faults, and ambush the chance that a decision draws one more.
	faultGap time.Duration
	ambush   float64
	// spells are the bounds from which a fault draws how long it lasts.
	spells []time.Duration
	// relay has each fault last until the next instead, so that a deposed leader comes
	// back just as its successor goes.
	relay bool
	// regicide is the chance that a fault is aimed at a leader.
	regicide float64
	// sluggish is the chance that an actor is kept from its next message for some milliseconds.
	sluggish float64
}

type topicPlan struct {
	name       string
	partitions int32
	configs    map[string]string
	excuses    checker.Topic
}

func drawPlan(s *actorstest.Scheduler, rule config.CommitRule) plan {
	p := plan{
		rule: rule, brokers: pick(s, 3, 3, 3, 4, 5, 5), replicas: 3, minimums: pick(s, []int{2}, []int{2}, []int{2}, []int{2, 3}, []int{2, 1}),
		flushes: s.Chance(0.2), pace: millis(pick(s, 20, 60, 200)), duration: 5 * time.Second,
		faultGap: millis(pick(s, 100, 300, 1000)), ambush: pick(s, 0, 0.3, 0.7), sluggish: pick(s, 0, 0, 0.002, 0.02),
		weather: pick(s, weather{}, weather{loss: 0.01, repeats: 0.02, delays: 0.02}, weather{loss: 0.08, repeats: 0.1, delays: 0.1}),
	}
	if p.brokers == 5 && s.Chance(0.4) {
		p.replicas, p.minimums = 5, pick(s, []int{3}, []int{3, 2, 4}, []int{2})
	}
	p.regicide, p.plain, p.churn = 0.5, s.Chance(0.6), s.Chance(0.5)
	p.spells = []time.Duration{20 * time.Millisecond, 300 * time.Millisecond, 1500 * time.Millisecond}
	if p.churn {
		p.relay = s.Chance(0.5)
		p.spells, p.faultGap = []time.Duration{30 * time.Millisecond, 150 * time.Millisecond, 500 * time.Millisecond}, min(p.faultGap, 300*time.Millisecond)
		p.regicide, p.ambush, p.weather = pick(s, 0.6, 0.9), pick(s, 0.3, 0.5, 0.8), weather{recordLoss: pick(s, 0.3, 0.6, 0.8)}
	}
	for len(p.faults) < 2 {
		p.faults = slices.DeleteFunc(slices.Clone(faults), func(f *fault) bool {
			return !s.Chance(map[bool]float64{false: f.share, true: f.churnShare}[p.churn])
		})
	}
	if p.brokers > 3 && slices.ContainsFunc(p.faults, func(f *fault) bool { return f.name == removalFault }) {
		p.retiree = catalog.BrokerID(1 + s.IntN(p.brokers))
	}
	p.drawTopics(s)
	p.settings = map[string]string{
		"troupe.commit.rule": string(rule), "min.insync.replicas": strconv.Itoa(p.minimums[0]),
		"broker.session.timeout.ms": pick(s, "400", "1000"), "replica.lag.time.max.ms": pick(s, "150", "600", "30000"),
		"auto.leader.rebalance.enable": pick(s, "true", "false"), "leader.imbalance.check.interval.seconds": "1",
		"replica.high.watermark.checkpoint.interval.ms": pick(s, "100", "5000"), "log.index.interval.bytes": pick(s, "100", "4096"),
		"log.retention.check.interval.ms": "300", "log.cleaner.backoff.ms": "500", "log.cleaner.dedupe.buffer.size": "16384",
		"log.cleaner.delete.retention.ms": pick(s, "0", "500", "86400000"), "log.segment.delete.delay.ms": pick(s, "0", "1000"),
		"group.min.session.timeout.ms": "100", "group.initial.rebalance.delay.ms": "0", "group.consumer.assignment.interval.ms": "0",
		"group.consumer.min.session.timeout.ms": "1000", "group.consumer.session.timeout.ms": "1000",
		"group.consumer.min.heartbeat.interval.ms": "100", "group.consumer.heartbeat.interval.ms": "100",
		"troupe.disk.reserve.bytes": "65536", "troupe.scrub.interval.ms": strconv.FormatInt(scrubInterval.Milliseconds(), 10),
	}
	if p.flushes {
		p.settings["log.flush.interval.messages"] = "1"
	}
	return p
}

func (p *plan) drawTopics(s *actorstest.Scheduler) {
	add := func(name string, partitions int32, excuses checker.Topic, configs map[string]string) {
		all := map[string]string{"internal.segment.bytes": pick(s, "600", "3000", "1000000")}
		if excuses.Compacted {
			all["internal.segment.bytes"], all["cleanup.policy"], all["min.cleanable.dirty.ratio"] = pick(s, "800", "3000"), "compact", "0.1"
		}
		maps.Copy(all, configs)
		p.topics = append(p.topics, topicPlan{name, partitions, all, excuses})
	}
	add(events, pick[int32](s, 1, 2), checker.Topic{}, nil)
	if p.churn {
		if p.transactions = s.Chance(0.15); p.transactions {
			p.weather = weather{repeats: 0.05, delays: 0.05, recordLoss: 0.1}
			add(ledger, 1, checker.Topic{}, nil)
			add(group.Topic, 1, checker.Topic{Compacted: true}, nil)
			add(transaction.Topic, 1, checker.Topic{Compacted: true}, nil)
		}
		return
	}
	if s.Chance(0.3) {
		add(recent, 1, checker.Topic{Expires: true}, map[string]string{"internal.segment.bytes": "600", "retention.bytes": pick(s, "-1", "1500")})
	}
	if s.Chance(0.35) {
		add(table, 1, checker.Topic{Compacted: true}, nil)
	}
	if s.Chance(0.15) {
		add(reckless, 1, checker.Topic{Lossy: true}, map[string]string{"unclean.leader.election.enable": "true", "min.insync.replicas": pick(s, "1", "2")})
	}
	if s.Chance(0.2) {
		add(late, 1, checker.Topic{}, nil)
	}
	p.commits, p.transactions, p.pipeline = s.Chance(0.3), s.Chance(0.45), s.Chance(0.35)
	if p.transactions {
		add(ledger, 2, checker.Topic{}, nil)
	}
	if p.pipeline {
		add(results, 1, checker.Topic{}, nil)
	}
	if p.commits || p.transactions || p.pipeline {
		add(group.Topic, 1, checker.Topic{Compacted: true}, nil)
	}
	if p.transactions || p.pipeline {
		add(transaction.Topic, pick[int32](s, 1, 2), checker.Topic{Compacted: true}, nil)
	}
}

func (p *plan) has(topic string) bool {
	return slices.ContainsFunc(p.topics, func(t topicPlan) bool { return t.name == topic })
}

// losses is how many brokers may lack data at once. A committed record is on
// min.insync.replicas of them, and the metadata on a majority.
func (p *plan) losses() int {
	voters := p.brokers
	if p.retiree != 0 {
		voters--
	}
	return min(slices.Min(p.minimums)-1, (voters-1)/2)
}

func (p *plan) newHistory() *checker.History {
	history := &checker.History{Topics: map[string]checker.Topic{}}
	for _, topic := range p.topics {
		history.Topics[topic.name] = topic.excuses
	}
	if p.pipeline {
		history.Pipelines = []checker.Pipeline{{Group: pipelineGroup, From: events, To: results}}
	}
	return history
}

func (p *plan) String() string {
	var topics, faults []string
	for _, topic := range p.topics {
		topics = append(topics, topic.name)
	}
	for _, f := range p.faults {
		faults = append(faults, f.name)
	}
	return fmt.Sprintf("rule=%s brokers=%d replicas=%d min.insync.replicas=%v flushes=%t topics=%v network=%+v faults=%q",
		p.rule, p.brokers, p.replicas, p.minimums, p.flushes, topics, p.weather, faults)
}

func millis(n int) time.Duration { return time.Duration(n) * time.Millisecond }
