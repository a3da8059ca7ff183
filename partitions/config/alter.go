package config

import (
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe/troupe/partitions/refusal"
)

// Operation is a kind of change to a setting.
type Operation int8

// The operations of IncrementalAlterConfigs, with Kafka's numbers.
const (
	Set Operation = iota
	Delete
	Append
	Subtract
)

// Alteration is a change to one setting. Value may be nil only for Delete.
type Alteration struct {
	Name      string    `cbor:"1,keyasint"`
	Operation Operation `cbor:"2,keyasint"`
	Value     *string   `cbor:"3,keyasint"`
}

// AlterTopic returns the overrides that result from all of the changes, in a
// new map, or refuses them all. Append and Subtract start from the value in
// force, which is the broker's if the topic has no override.
func (b *Broker) AlterTopic(overrides map[string]string, changes []Alteration) (map[string]string, error) {
	if err := checkAlterations(changes); err != nil {
		return nil, err
	}
	altered := map[string]string{}
	maps.Copy(altered, overrides)
	for _, change := range changes {
		switch change.Operation {
		case Set:
			altered[change.Name] = *change.Value
		case Delete:
			delete(altered, change.Name)
		case Append, Subtract:
			row, known := topicTable[change.Name]
			if !known {
				return nil, unknownTopicSetting(change.Name)
			}
			list, err := row.altered(b.topicValue(overrides, row.name), change)
			if err != nil {
				return nil, err
			}
			altered[change.Name] = list
		}
	}
	if err := b.validateTopic(altered); err != nil {
		return nil, err
	}
	return altered, nil
}

// Replacing adds to some changes the deletion of every override that they do not name.
func Replacing(overrides map[string]string, changes []Alteration) []Alteration {
	changes = slices.Clone(changes)
	for _, name := range sortedNames(overrides) {
		if !slices.ContainsFunc(changes, func(change Alteration) bool { return change.Name == name }) {
			changes = append(changes, Alteration{Name: name, Operation: Delete})
		}
	}
	return changes
}

func checkAlterations(changes []Alteration) error {
	seen := map[string]bool{}
	for _, change := range changes {
		switch {
		case seen[change.Name]:
			return refusal.New(kerr.InvalidRequest, "%s is changed twice in one request", quote(change.Name))
		case change.Operation < Set || change.Operation > Subtract:
			return refusal.New(kerr.InvalidRequest, "unknown operation %d on %s", change.Operation, quote(change.Name))
		case change.Operation != Delete && change.Value == nil:
			return refusal.New(kerr.InvalidRequest, "the value of %s is null; delete the setting to restore its default",
				quote(change.Name))
		}
		seen[change.Name] = true
	}
	return nil
}

// altered returns the text that any change but Delete makes of a value.
func (s *setting) altered(value string, change Alteration) (string, error) {
	if change.Operation == Set {
		return *change.Value, nil
	}
	if s.rule.kind != kmsg.ConfigTypeList {
		return "", refusal.New(kerr.InvalidConfig, "%s is not a list, so it can only be set or deleted", s.name)
	}
	if err := s.checkLength(*change.Value); err != nil {
		return "", refusal.New(kerr.InvalidConfig, "%v", err)
	}
	items, operands := splitList(value), splitList(*change.Value)
	if change.Operation == Append && len(items) > 0 && len(operands) == 0 {
		return "", refusal.New(kerr.InvalidConfig, "an empty item cannot be appended to %s", s.name)
	}
	dropped := map[string]bool{"": true}
	if change.Operation == Append {
		items = append(items, operands...)
	} else {
		for _, operand := range operands {
			dropped[operand] = true
		}
	}
	items = slices.DeleteFunc(distinct(items), func(item string) bool { return dropped[item] })
	return strings.Join(items, ","), nil
}
