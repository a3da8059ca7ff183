package consumer

import (
	"cmp"
	"encoding/binary"
	"hash/fnv"
	"maps"
	"slices"

	"github.com/troupe/troupe/bus"
	"github.com/troupe/troupe/coordinator/group/internal/assignor"
	"github.com/troupe/troupe/coordinator/group/report"
	"github.com/troupe/troupe/coordinator/pattern"
	"github.com/troupe/troupe/coordinator/shard"
	"github.com/troupe/troupe/partitions/catalog"
)

// review starts a new epoch if there is a cause, or if the topics have changed,
// and computes the target once that is due.
func (g *Group) review(change report.Change, step *shard.Step) {
	if change.Cause != "" || g.checked != step.Catalog.Version {
		names, _ := g.Subscriptions(step.Catalog)
		hash, before := hashTopics(names, step.Catalog)+g.hashWatches(step.Catalog), g.topics
		g.checked, g.topics = step.Catalog.Version, report.Existing(names, step.Catalog)
		if change.Cause == "" && hash != g.topicsHash {
			if change = g.change(report.TopicsChanged, nil, "a topic that it subscribes to was created, deleted or enlarged", step); before != nil {
				report.Compare(&change, before, g.topics)
			}
		}
		if change.Cause != "" {
			step.Decide("rebalance", change.Cause, "epoch %d ends", g.epoch).Facts = bus.NewFacts(change)
			g.epoch, g.topicsHash = g.epoch+1, hash
			g.storeEpoch(step)
		}
	}
	// Changes that come in a burst share one assignment.
	due := len(g.owners) == 0 || !step.Now.Before(g.assignedAt.Add(g.settings.AssignmentInterval))
	if g.assignmentEpoch < g.epoch && due {
		g.assign(step)
	}
}

func (g *Group) assign(step *shard.Step) {
	members := g.ordered()
	input := make([]assignor.Member, len(members))
	for i, m := range members {
		input[i] = assignor.Member{ID: m.id, InstanceID: m.instanceID, Topics: g.topicsOf(m, step.Catalog), Current: m.target}
	}
	for i, target := range assignor.Named[g.assignor()](input) {
		if slices.SortFunc(target, comparePartitions); !slices.Equal(target, members[i].target) {
			members[i].target = target
			g.storeTarget(members[i], step)
		}
	}
	g.assignmentEpoch, g.assignedAt, g.unsettled = g.epoch, step.Now, len(members)
	g.storeAssignmentEpoch(step)
	if len(members) == 0 {
		step.Decide("group-empty", "its last member has gone", "epoch %d has no members", g.epoch)
	}
}

// assignor returns the one that most members ask for.
func (g *Group) assignor() string {
	votes := map[string]int{}
	for _, m := range g.members {
		votes[m.assignor]++
	}
	return slices.MaxFunc(g.settings.Assignors, func(a, b string) int { return cmp.Compare(votes[a], votes[b]) })
}

// Subscriptions returns the topics that the members read.
func (g *Group) Subscriptions(c *catalog.Catalog) (topics map[string]bool, known bool) {
	topics = map[string]bool{}
	for name := range g.byName {
		topics[name] = true
	}
	used := map[string]bool{}
	for watch := range g.byPattern {
		used[watch.pattern] = true
	}
	for text, unused := range g.patterns {
		if !used[text] {
			g.patternBytes -= unused.Size
			delete(g.patterns, text)
		}
	}
	for watch := range g.byPattern {
		for _, name := range g.visible(watch, c) {
			topics[name] = true
		}
	}
	return topics, true
}

func hashTopics(names map[string]bool, c *catalog.Catalog) int64 {
	hash := fnv.New64a()
	for _, name := range slices.Sorted(maps.Keys(names)) {
		if topic := c.TopicNamed(name); topic != nil {
			hash.Write(binary.BigEndian.AppendUint32(topic.ID[:], uint32(len(topic.Partitions))))
		}
	}
	return int64(hash.Sum64())
}

// topicsOf returns the topics that a member subscribes to and that exist, by name.
func (g *Group) topicsOf(m *member, c *catalog.Catalog) (topics []*catalog.Topic) {
	names := m.topics
	if matched := g.visible(m.watch(), c); len(matched) > 0 {
		names = slices.Compact(slices.Sorted(slices.Values(slices.Concat(names, matched))))
	}
	for _, name := range names {
		if topic := c.TopicNamed(name); topic != nil {
			topics = append(topics, topic)
		}
	}
	return topics
}

// matcher is a pattern, and the topics that it matched in one catalog.
type matcher struct {
	*pattern.Pattern
	version catalog.Version
	matched []string
}

// checkPattern returns the size of a pattern that is new to the group.
func (g *Group) checkPattern(text *string) (size int, err error) {
	if orEmpty(text) == "" || g.patterns[*text] != nil {
		return 0, nil
	}
	compiled, err := pattern.Compile(*text)
	if err != nil {
		return 0, err
	}
	return compiled.Size, nil
}

func (g *Group) matches(text string, c *catalog.Catalog) []string {
	if text == "" {
		return nil
	}
	p := g.patterns[text]
	if p == nil {
		compiled, err := pattern.CompileStored(text)
		if err != nil {
			panic(err) // It was checked when its member brought it.
		}
		if g.patterns == nil {
			g.patterns = map[string]*matcher{}
		}
		p = &matcher{Pattern: compiled}
		g.patterns[text] = p
		g.patternBytes += p.Size
	}
	if p.version != c.Version {
		p.version, p.matched = c.Version, nil
		for topic := range c.UnorderedTopics() {
			if p.Matches(topic.Name) {
				p.matched = append(p.matched, topic.Name)
			}
		}
	}
	return p.matched
}
