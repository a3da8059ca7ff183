package controller

import (
	"slices"
	"strings"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/troupe/troupe/bus"
	"github.com/troupe/troupe/partitions/catalog"
	"github.com/troupe/troupe/partitions/config"
	"github.com/troupe/troupe/partitions/replica"
)

type (
	id  = catalog.BrokerID
	ids = []catalog.BrokerID
)

const (
	sessionTimeout = 3 * time.Second
	beatInterval   = sessionTimeout / heartbeatsPerSession
	// elsewhere is where the controller runs, so that any broker can fail.
	elsewhere id = 100
)

// cluster is the rules with every round committed at once, on a clock of its own.
type cluster struct {
	t require.TestingT
	*rules
	catalog  *catalog.Catalog
	now      time.Time
	contacts map[id]bus.Contact
	// down holds the brokers that send nothing, and stuck the version at which
	// each of some others has stopped applying.
	down      map[id]bool
	stuck     map[id]catalog.Version
	decisions []bus.Decision
	drawn     uint64
}

func newCluster(t require.TestingT, brokers int, settings ...string) *cluster {
	parsed, _, err := config.NewBroker(pairs(append([]string{"auto.leader.rebalance.enable=false"}, settings...)), brokers)
	require.NoError(t, err)
	c := &cluster{
		t: t, catalog: catalog.Empty(), now: time.Unix(1e9, 0),
		contacts: map[id]bus.Contact{}, down: map[id]bool{}, stuck: map[id]catalog.Version{},
	}
	c.rules = newRules(elsewhere, parsed, c.now)
	for n := range id(brokers) {
		c.start(n + 1)
	}
	return c
}

func pairs(settings []string) map[string]string {
	values := map[string]string{}
	for _, setting := range settings {
		name, value, _ := strings.Cut(setting, "=")
		values[name] = value
	}
	return values
}

// round decides commands together.
func (c *cluster) round(commands ...Command) (outcomes []Outcome) {
	round := c.begin(c.catalog, c.contacts, c.now)
	for _, broker := range c.catalog.Brokers() {
		round.voters = append(round.voters, broker.ID)
	}
	for _, command := range commands {
		outcomes = append(outcomes, round.execute(command))
	}
	if change := round.draft.Change(); change != nil {
		c.catalog, _ = c.catalog.Apply(change)
	}
	c.decisions = append(c.decisions, round.decisions...)
	return outcomes
}

func (c *cluster) do(command Command) Outcome { return c.round(command)[0] }

// pass lets time go by, with heartbeats from the brokers that are up.
func (c *cluster) pass(duration time.Duration) {
	for range duration / beatInterval {
		c.now = c.now.Add(beatInterval)
		for _, broker := range c.catalog.Brokers() {
			applied, stuck := c.stuck[broker.ID]
			if !stuck {
				applied = c.catalog.Version
			}
			if !c.down[broker.ID] {
				c.contacts[broker.ID] = bus.Contact{Last: c.now}
				c.heartbeat(c.catalog, broker.ID, &heartbeat{Epoch: broker.Epoch, Applied: applied}, c.now)
			}
		}
		c.round()
	}
}

// registration is what a broker sends when it starts with its data intact.
func (c *cluster) registration(n id) *Register {
	c.drawn++
	command := &Register{
		Broker:            catalog.Broker{ID: n, Incarnation: catalog.Incarnation(c.drawn), RaftID: newRaftID(n, c.drawn<<32)},
		MinInSyncReplicas: c.settings.Topic(nil).MinInSyncReplicas, CommitRule: c.settings.Topic(nil).CommitRule,
	}
	if old := c.catalog.Broker(n); old != nil {
		command.Broker.RaftID, command.Earlier, command.Replaces = old.RaftID, []catalog.Incarnation{old.Incarnation}, old.Epoch
	}
	return command
}

func afterPowerLoss(command *Register) { command.MayHaveLostData = true }

func wiped(command *Register) { command.Broker.RaftID, command.Earlier = command.Broker.RaftID^1, nil }

func (c *cluster) start(n id, changes ...func(*Register)) {
	command := c.registration(n)
	for _, change := range changes {
		change(command)
	}
	c.down[n], c.contacts[n] = false, bus.Contact{Last: c.now}
	require.NoError(c.t, c.do(Command{Register: command}).Err)
}

// kill ends brokers one after another.
func (c *cluster) kill(victims ...id) {
	for _, n := range victims {
		c.down[n], c.contacts[n] = true, bus.Contact{Last: c.now, Refused: true}
		c.round()
	}
}

func creation(name string, partitions int32, factor int16) *CreateTopic {
	return &CreateTopic{Seed: catalog.NewTopicID(), Name: name, Partitions: partitions, ReplicationFactor: factor}
}

// create makes "t", the topic of one partition that most tests are about.
func (c *cluster) create(replicas ids, configs ...string) {
	command := creation("t", -1, -1)
	command.Assignment, command.Configs = []ids{replicas}, pairs(configs)
	require.NoError(c.t, c.do(Command{CreateTopic: command}).Err)
}

func (c *cluster) alter(name, value string) {
	changes := []config.Alteration{{Name: name, Value: &value}}
	require.NoError(c.t, c.do(Command{AlterTopic: &AlterTopic{Name: "t", Alter: Alter{Changes: changes}}}).Err)
}

func (c *cluster) partition() *catalog.Partition { return c.catalog.TopicNamed("t").Partitions[0] }

func (c *cluster) member(n id) replica.Member {
	return replica.Member{ID: n, Epoch: c.catalog.Broker(n).Epoch}
}

// petition fills in the epochs that a broker with the latest catalog would give.
func (c *cluster) petition(from id, petition replica.Petition) Command {
	p := c.partition()
	petition.Partition, petition.From, petition.LeaderEpoch, petition.PartitionEpoch = p.ID, c.member(from), p.LeaderEpoch, p.Epoch
	return Command{Petition: &petition}
}

func (c *cluster) ask(from id, petition replica.Petition) {
	require.NoError(c.t, c.do(c.petition(from, petition)).Err)
}

func (c *cluster) catchUp(n id) {
	c.ask(c.partition().Leader, replica.Petition{Plea: replica.AlterISR, Enter: []replica.Member{c.member(n)}})
}

func (c *cluster) expect(leader id, isr, eligible ids) {
	type roles struct {
		leader        id
		isr, eligible string
	}
	set := func(members ids) string { return catalog.FormatBrokers(slices.Sorted(slices.Values(members))) }
	p := c.partition()
	require.Equal(c.t, roles{leader, set(isr), set(eligible)}, roles{p.Leader, set(p.ISR), set(p.Eligible)})
}

// cause returns that of the latest decision of a kind.
func (c *cluster) cause(kind string) string {
	for _, decision := range slices.Backward(c.decisions) {
		if decision.Kind == kind {
			return decision.Cause
		}
	}
	return ""
}
