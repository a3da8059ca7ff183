package config

import (
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe/troupe/partitions/refusal"
)

// layer is the broker settings from one source, in canonical form.
type layer struct {
	source kmsg.ConfigSource
	values map[string]string
}

// layers lists what has been set, from the source that wins to the last.
func (b *Broker) layers() []layer {
	return []layer{
		{kmsg.ConfigSourceDynamicBrokerConfig, b.own},
		{kmsg.ConfigSourceDynamicDefaultBrokerConfig, b.shared},
		{kmsg.ConfigSourceStaticBrokerConfig, b.given},
	}
}

// lookup returns the value that wins among those that have been set.
func (b *Broker) lookup(name string) (value string, source kmsg.ConfigSource, set bool) {
	for _, each := range b.layers() {
		if value, set := each.values[name]; set {
			return value, each.source, true
		}
	}
	return "", kmsg.ConfigSourceDefaultConfig, false
}

// With returns the settings with live overrides laid over those that the broker started
// with: the ones that all brokers share, and over them its own. Both come from AlterBroker.
func (b *Broker) With(shared, own map[string]string) *Broker {
	live := *b
	live.shared, live.own = shared, own
	live.resolve()
	return &live
}

// clusterWide are the settings that elections go by, on which brokers must not differ.
var clusterWide = []string{"min.insync.replicas", "troupe.commit.rule", "unclean.leader.election.enable"}

// AlterBroker returns, in a new map, the overrides that result from all of the changes, or
// refuses them all. They are a broker's own or else the shared ones, as With gave them to b.
func (b *Broker) AlterBroker(own bool, changes []Alteration) (map[string]string, error) {
	if err := checkAlterations(changes); err != nil {
		return nil, err
	}
	altered, next := map[string]string{}, *b
	if own {
		maps.Copy(altered, b.own)
		next.own = altered
	} else {
		maps.Copy(altered, b.shared)
		next.shared = altered
	}
	for _, change := range changes {
		if change.Operation == Delete {
			delete(altered, change.Name)
			continue
		}
		row, err := liveSetting(change.Name, own)
		if err != nil {
			return nil, err
		}
		text, err := row.altered(b.value(row.name), change)
		if err != nil {
			return nil, err
		}
		if altered[row.name], err = row.parse(text); err != nil {
			return nil, refusal.New(kerr.InvalidRequest, "%v", err)
		}
	}
	if err := next.checkCompactionLags(nil); err != nil {
		return nil, refusal.New(kerr.InvalidRequest, "in the log.cleaner settings, %v", err)
	}
	return altered, nil
}

func liveSetting(name string, own bool) (*setting, error) {
	row, known := brokerSetting(name)
	switch {
	case !known:
		return nil, refusal.New(kerr.InvalidRequest, "%v", unknownBrokerSetting(name))
	case !row.live && inheritor(name) != nil:
		return nil, refusal.New(kerr.InvalidRequest, "%s cannot change while a broker runs, but %s can", name, inheritor(name).inherits[0].name)
	case !row.live:
		return nil, refusal.New(kerr.InvalidRequest, "%s cannot change while a broker runs; restart it with --set or --config", name)
	case own && slices.Contains(clusterWide, name):
		return nil, refusal.New(kerr.InvalidConfig, "%s is the same on every broker; alter the brokers' default, or a topic", name)
	}
	return row, nil
}

// DescribeShared returns the live overrides that all brokers share, in order of name.
func (b *Broker) DescribeShared() (entries []Entry) {
	for _, entry := range b.Describe() {
		if value, set := b.shared[entry.Name]; set {
			entry.Value, entry.Source = &value, kmsg.ConfigSourceDynamicDefaultBrokerConfig
			entry.Synonyms = []Synonym{{entry.Name, entry.Value, entry.Source}}
			entries = append(entries, entry)
		}
	}
	return entries
}

// IneffectiveOnBroker is Ineffective for a broker's settings.
func IneffectiveOnBroker(overrides map[string]string) []string {
	return brokerTable.ineffective(overrides)
}
