package config

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/xrash/smetrics"
)

// A setting is one row of the table.
type setting struct {
	name     string
	rule     rule
	fallback string // the default, in canonical form
	optional bool   // it has no default, and is null until set
	live     bool   // a broker setting that may be altered while the broker runs
	doc      string

	// inherits lists the broker settings that give a topic setting its default.
	// The first that is set wins.
	inherits []synonym
	// ignored is nil for a setting that works. Delete it from a row to stop the
	// warnings once Troupe does what the setting asks.
	ignored *gap
}

// A synonym is a broker setting that stands behind a topic setting.
type synonym struct {
	name string
	unit time.Duration // set when it is coarser than the topic's milliseconds
	rule *rule         // set when it differs from the topic's
}

func from(name string) []synonym { return []synonym{{name: name}} }

// A gap is something that Kafka does and Troupe does not.
type gap struct {
	reason   string
	harmless []string // values that ask for what Troupe does anyway
}

func (g gap) unless(harmless ...string) *gap {
	g.harmless = harmless
	return &g
}

// maxValueBytes is the longest string that Kafka's protocol can describe.
const maxValueBytes = math.MaxInt16

func (s *setting) checkLength(text string) error {
	if len(text) > maxValueBytes {
		return fmt.Errorf("the value of %s has %d bytes; it may have at most %d", s.name, len(text), maxValueBytes)
	}
	return nil
}

// parse returns the canonical form of text.
func (s *setting) parse(text string) (string, error) {
	if err := s.checkLength(text); err != nil {
		return "", err
	}
	value, ok := s.rule.canonical(strings.TrimSpace(text))
	if !ok {
		return "", fmt.Errorf("invalid value %s for %s: it must be %s", quote(text), s.name, s.rule.allowed)
	}
	return value, nil
}

// warning explains a value that the setting ignores.
func (s *setting) warning() string {
	return fmt.Sprintf("%s is accepted, but %s.", s.name, s.ignored.reason)
}

func (s *setting) ignores(value string) bool {
	return s.ignored != nil && !slices.Contains(s.ignored.harmless, value)
}

// A table finds settings by name.
type table map[string]*setting

var (
	topicTable  = newTable(topicSettings)
	brokerTable = newTable(slices.Concat(brokerSettings, securitySettings, groupSettings, transactionSettings, inheritedSettings()))
)

func newTable(rows []setting) table {
	t := table{}
	for i := range rows {
		t[rows[i].name] = &rows[i]
	}
	return t
}

// inheritedSettings derives a broker setting from each synonym. Of several, only
// the last has a default, or it would hide those after it.
func inheritedSettings() []setting {
	var rows []setting
	for _, topic := range topicSettings {
		for i, synonym := range topic.inherits {
			row := topic
			row.name, row.inherits, row.live = synonym.name, nil, i == 0
			row.doc = fmt.Sprintf("The default for a topic's %s. %s", topic.name, topic.doc)
			if synonym.rule != nil {
				row.rule = *synonym.rule
			}
			if i < len(topic.inherits)-1 {
				row.fallback, row.optional = "", true
			} else if synonym.unit != 0 {
				row.fallback = strconv.FormatInt(number(topic.fallback)/synonym.unit.Milliseconds(), 10)
			}
			rows = append(rows, row)
		}
	}
	return rows
}

func (t table) ineffective(values map[string]string) (warnings []string) {
	for _, name := range sortedNames(values) {
		if row, known := t[name]; known {
			if value, err := row.parse(values[name]); err == nil && row.ignores(value) {
				warnings = append(warnings, row.warning())
			}
		}
	}
	return warnings
}

// maxEchoRunes bounds the text that is quoted back or compared for a typo.
const maxEchoRunes = 80

// maxHintEdits is how far a name may be from one that is offered in its place.
const maxHintEdits = 6

// nearest returns the name that is fewest edits away, whatever the letter case, or "" if none is within so many.
func (t table) nearest(name string, within int) (best string) {
	name = strings.ToLower(name[:min(len(name), maxEchoRunes)])
	for _, candidate := range sortedNames(t) {
		if gap := len(name) - len(candidate); max(gap, -gap) > within {
			continue
		}
		if distance := smetrics.WagnerFischer(name, candidate, 1, 1, 1); distance <= within {
			best, within = candidate, distance-1
		}
	}
	return best
}

// quote keeps a user's text short, on one line and free of control characters.
func quote(text string) string { return fmt.Sprintf("%.*q", maxEchoRunes, text) }

func sortedNames[V any](byName map[string]V) []string { return slices.Sorted(maps.Keys(byName)) }
