package bus

import (
	"cmp"
	"container/list"
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"
)

const (
	// historyBytes bounds a broker's history. Past it, the kind of decision that takes
	// the most room loses its oldest, so a storm of one kind flushes no other.
	historyBytes = 8 << 20
	// keptOfAKind is how many decisions of one kind are kept about one subject.
	keptOfAKind = 16
	// keptOverhead is about what a kept decision holds beside its text.
	keptOverhead = 700
	// keptDecisions is how many of the latest an observer is given.
	keptDecisions = 512
)

// Subject is what a decision is filed under, such as one partition or one group.
// A decision that names none is filed under its labels.
type Subject string

// Subject files the decisions about a broker.
func (id NodeID) Subject() Subject { return Subject(id.String()) }

// Facts are a decision's particulars, for programs. Its kind says what type they have.
type Facts []byte

// NewFacts encodes a plain struct.
func NewFacts[T any](facts T) Facts {
	encoded, err := deskEncoding.Marshal(facts)
	if err != nil {
		panic(fmt.Sprintf("cannot encode %T: %v", facts, err))
	}
	return encoded
}

// ReadFacts reports false if there are none, as from a broker of an earlier release.
func ReadFacts[T any](encoded Facts) (facts T, found bool) {
	err := deskDecoding.Unmarshal(encoded, &facts)
	return facts, err == nil
}

// Decision is something that a broker chose to do, and why.
type Decision struct {
	Kind string
	Summary
	Cause string
	// Level is how loudly it is logged; the zero value is Info.
	Level slog.Level
	// Tags are further names under which it is counted, where its kind says too little.
	Tags    []string
	Subject Subject
	Facts   Facts
}

// Decide logs a decision, traces it, and keeps it for those who ask later.
func (t *Tracer) Decide(decision Decision) {
	t.tally.add(&decision)
	event := Event{
		Time: time.Now(), Broker: t.node, From: t.node.String(),
		Kind: decision.Kind, Summary: decision.Summary, Cause: decision.Cause,
	}
	if decision.Subject == "" {
		decision.Subject = Subject(fmt.Sprint(decision.About))
	}
	t.history.keep(decision.Subject, Kept{Event: event, Facts: decision.Facts})
	t.offer(event)

	if !t.logger.Enabled(context.Background(), decision.Level) {
		return
	}
	var attributes []slog.Attr
	for _, name := range slices.Backward(slices.Sorted(maps.Keys(decision.About))) {
		// The logger's own "broker" is the one that writes the line.
		key := name
		if name == "broker" {
			key = "about_broker"
		}
		attributes = append(attributes, slog.String(key, decision.About[name]))
	}
	attributes = append(attributes, slog.String("cause", decision.Cause))
	t.logger.LogAttrs(context.Background(), decision.Level, decision.Kind+": "+decision.Detail, attributes...)
}

// Kept is a decision as it is remembered.
type Kept struct {
	Event Event
	Facts Facts
}

// Recollection is what a broker remembers of one subject.
type Recollection struct {
	// Decisions begins with the oldest.
	Decisions []Kept
	// Forgotten gives, for a kind, the time up to which some may have been dropped.
	Forgotten map[string]time.Time
}

// history holds a broker's decisions in memory, by kind and then by subject.
type history struct {
	mu     sync.Mutex
	kinds  map[string]*drawer
	bytes  int
	serial uint64
}

// drawer holds the decisions of one kind.
type drawer struct {
	// byAge and each folder hold the same entries, oldest first.
	byAge   list.List
	folders map[Subject]*folder
	bytes   int
	// forgotten is the latest time from a folder that was dropped whole.
	forgotten time.Time
}

type folder struct {
	entries   []*list.Element
	forgotten time.Time
}

type entry struct {
	Kept
	subject Subject
	serial  uint64
	bytes   int
}

func (h *history) keep(subject Subject, kept Kept) {
	added := &entry{Kept: kept, subject: subject}
	added.bytes = keptOverhead + len(subject) + len(kept.Event.Detail) + len(kept.Event.Cause) + len(kept.Facts)
	for _, label := range kept.Event.About {
		added.bytes += len(label)
	}

	h.mu.Lock()
	defer h.mu.Unlock()
	if h.kinds == nil {
		h.kinds = map[string]*drawer{}
	}
	d := h.kinds[kept.Event.Kind]
	if d == nil {
		d = &drawer{folders: map[Subject]*folder{}}
		h.kinds[kept.Event.Kind] = d
	}
	f := d.folders[subject]
	if f == nil {
		f = &folder{forgotten: d.forgotten}
		d.folders[subject] = f
	}
	h.serial++
	added.serial, h.bytes, d.bytes = h.serial, h.bytes+added.bytes, d.bytes+added.bytes
	if f.entries = append(f.entries, d.byAge.PushBack(added)); len(f.entries) > keptOfAKind {
		h.forgetOldest(d, subject)
	}
	for h.bytes > historyBytes {
		for _, other := range h.kinds {
			if other.bytes > d.bytes {
				d = other
			}
		}
		h.forgetOldest(d, d.byAge.Front().Value.(*entry).subject)
	}
}

func (h *history) forgetOldest(d *drawer, subject Subject) {
	f := d.folders[subject]
	oldest := d.byAge.Remove(f.entries[0]).(*entry)
	f.entries, f.forgotten = slices.Delete(f.entries, 0, 1), oldest.Event.Time
	h.bytes, d.bytes = h.bytes-oldest.bytes, d.bytes-oldest.bytes
	if len(f.entries) == 0 {
		delete(d.folders, subject)
		d.forgotten = f.forgotten
	}
}

// Recall returns what is remembered of a subject.
func (t *Tracer) Recall(subject Subject) Recollection {
	var found []*entry
	recalled := Recollection{Forgotten: map[string]time.Time{}}
	t.history.mu.Lock()
	for kind, d := range t.history.kinds {
		forgotten := d.forgotten
		if f := d.folders[subject]; f != nil {
			forgotten = f.forgotten
			for _, element := range f.entries {
				found = append(found, element.Value.(*entry))
			}
		}
		if !forgotten.IsZero() {
			recalled.Forgotten[kind] = forgotten
		}
	}
	t.history.mu.Unlock()
	for _, e := range inOrder(found) {
		recalled.Decisions = append(recalled.Decisions, e.Kept)
	}
	return recalled
}

// Decisions returns the latest decisions, oldest first.
func (t *Tracer) Decisions() (events []Event) {
	var found []*entry
	t.history.mu.Lock()
	for _, d := range t.history.kinds {
		for element, n := d.byAge.Back(), 0; element != nil && n < keptDecisions; element, n = element.Prev(), n+1 {
			found = append(found, element.Value.(*entry))
		}
	}
	t.history.mu.Unlock()
	for _, e := range inOrder(found)[max(len(found)-keptDecisions, 0):] {
		events = append(events, e.Event)
	}
	return events
}

func inOrder(entries []*entry) []*entry {
	slices.SortFunc(entries, func(a, b *entry) int { return cmp.Compare(a.serial, b.serial) })
	return entries
}
