package config

import "github.com/twmb/franz-go/pkg/kmsg"

// Entry is a setting as DescribeConfigs reports it.
type Entry struct {
	Name          string
	Value         *string // nil for a setting with no default that is not set
	Source        kmsg.ConfigSource
	Type          kmsg.ConfigType
	ReadOnly      bool
	Documentation string
	Synonyms      []Synonym // from the one that wins to the last resort
}

// Synonym is one of the places that a setting may take its value from.
type Synonym struct {
	Name   string
	Value  *string
	Source kmsg.ConfigSource
}

// DescribeTopic returns every topic setting, in order of name. Like Kafka, it
// leaves out the one meant for tests unless that is set.
func (b *Broker) DescribeTopic(overrides map[string]string) []Entry {
	entries := make([]Entry, 0, len(topicTable))
	for _, name := range sortedNames(topicTable) {
		row := topicTable[name]
		_, set := overrides[name]
		if row.optional && !set {
			continue
		}
		entry := row.entry()
		entry.Value = new(b.topicValue(overrides, name))
		if set {
			entry.Synonyms = []Synonym{{name, entry.Value, kmsg.ConfigSourceDynamicTopicConfig}}
		}
		entry.Synonyms = append(entry.Synonyms, b.brokerSynonyms(row)...)
		if len(entry.Synonyms) > 0 {
			entry.Source = entry.Synonyms[0].Source
		}
		entries = append(entries, entry)
	}
	return entries
}

// Describe returns the broker settings that Troupe knows, in order of name, and then those of single listeners.
func (b *Broker) Describe() []Entry {
	entries := make([]Entry, 0, len(brokerTable))
	for _, name := range sortedNames(brokerTable) {
		row := brokerTable[name]
		entry := row.entry()
		_, source, set := b.lookup(name)
		if entry.ReadOnly, entry.Source = !row.live, source; set || !row.optional {
			entry.Value = new(b.value(name))
		}
		family := from(name)
		if topic := inheritor(name); topic != nil {
			family = topic.inherits
		}
		entry.Synonyms = b.synonyms(name, family)
		entries = append(entries, entry)
	}
	for _, name := range sortedNames(b.given) {
		if listener, _ := splitListenerPrefix(name); listener != "" {
			row, _ := brokerSetting(name)
			entry := row.entry()
			entry.Value, entry.Source, entry.ReadOnly = new(b.given[name]), kmsg.ConfigSourceStaticBrokerConfig, true
			entry.Synonyms = []Synonym{{name, entry.Value, entry.Source}}
			entries = append(entries, entry)
		}
	}
	return entries
}

func (s *setting) entry() Entry {
	entry := Entry{Name: s.name, Source: kmsg.ConfigSourceDefaultConfig, Type: s.rule.kind, Documentation: s.doc}
	if s.ignored != nil {
		entry.Documentation += " " + s.warning()
	}
	return entry
}

func (b *Broker) brokerSynonyms(row *setting) []Synonym {
	if len(row.inherits) == 0 {
		return nil
	}
	return b.synonyms(row.inherits[0].name, row.inherits)
}

// synonyms lists what has been set for the family of a broker setting, then their
// default. As in Kafka, the default of another name is not listed on its own.
func (b *Broker) synonyms(name string, family []synonym) []Synonym {
	var found []Synonym
	for _, member := range family {
		for _, each := range b.layers() {
			if value, set := each.values[member.name]; set {
				found = append(found, Synonym{member.name, &value, each.source})
			}
		}
		if !brokerTable[member.name].optional {
			found = append(found, Synonym{member.name, new(b.fallback(member.name)), kmsg.ConfigSourceDefaultConfig})
		}
	}
	if len(found) > 0 && found[0].Source == kmsg.ConfigSourceDefaultConfig && found[0].Name != name {
		return nil
	}
	return found
}
