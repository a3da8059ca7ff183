package trace

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/troupe/troupe/bus"
	"github.com/troupe/troupe/internal/inert"
)

// timeOf holds a step within those that must have come before and after it. A time that
// had to be moved is not believed: two clocks differ, or one was set back.
func (p *Pursuit) timeOf(event *bus.Event) (at time.Time, believed bool) {
	causes := []*bus.Event{p.request}
	switch event.Kind {
	case kindPush, kindWatermark:
		causes = append(causes, p.stored)
	case kindAck:
		causes = append(causes, p.stored, p.pushTo(event.From))
	case kindReply, kindHangUp:
		if causes = append(causes, p.stored); event.Write.Error == "" && p.chosen.Write.Acks == "all" {
			causes = append(causes, p.watermark)
		}
	}
	at = event.Time
	if event.Kind == kindAck && p.watermark != nil && slices.Contains(p.watermark.Offsets.Followers, event.Broker) && at.After(p.watermark.Time) {
		at = p.watermark.Time
	}
	for _, cause := range causes {
		if cause != nil && at.Before(cause.Time) {
			at = cause.Time
		}
	}
	return at, at.Equal(event.Time)
}

// Report tells of a write that was chosen, with the time of each step since the first.
func (p *Pursuit) Report() string {
	var out strings.Builder
	paragraph := func(text string) { out.WriteString(strings.Join(wrap(text, pageWidth), "\n") + "\n") }
	steps := p.Steps()
	paragraph(p.heading(steps[0].Time))
	out.WriteString("\n")

	width := 0
	for _, event := range steps {
		width = max(width, len([]rune(route(event))))
	}
	began, before := steps[0].Time, steps[0].Time
	for _, event := range steps {
		timing := fmt.Sprintf("%12s %12s", "?", "")
		if at, believed := p.timeOf(event); event == steps[0] {
			timing = fmt.Sprintf("%12s %12s", millis(0), "")
		} else if believed {
			timing, before = fmt.Sprintf("%12s %12s", millis(at.Sub(began)), "+"+millis(at.Sub(before))), at
		}
		lead := fmt.Sprintf("%s  %-*s  ", timing, width, route(event))
		told := shorten(p.tell(event), 400)
		if event.Dropped {
			told += " " + droppedNote
		}
		for i, text := range wrap(told, max(pageWidth-len([]rune(lead)), 30)) {
			if i > 0 {
				lead = strings.Repeat(" ", len([]rune(lead)))
			}
			out.WriteString(lead + text + "\n")
		}
	}
	if notes := p.Notes(); len(notes) > 0 {
		out.WriteString("\n")
		for _, note := range notes {
			paragraph(note)
		}
	}
	return out.String()
}

func millis(span time.Duration) string { return fmt.Sprintf("%.3f ms", span.Seconds()*1000) }

// route leaves a client's name to the heading.
func route(event *bus.Event) string {
	short := func(name string) string {
		if BrokerNamed(name) == 0 {
			return "client"
		}
		return name
	}
	if event.To == "" {
		return short(event.From)
	}
	return short(event.From) + " → " + short(event.To)
}

func (p *Pursuit) heading(began time.Time) string {
	text := fmt.Sprintf("A write to %s/%s", p.chosen.About[roleTopic], p.chosen.About[rolePartition])
	if p.request != nil {
		text += " from " + participant(p.request.From)
	}
	if producer := p.chosen.About[roleProducer]; producer != "" {
		text += " (producer " + producer + ")"
	}
	return shorten(text, 400) + " at " + began.Local().Format(clockLayout)
}

func describeOffsets(o *bus.Offsets) string {
	if o.To == o.From+1 {
		return fmt.Sprintf("offset %d", o.From)
	}
	return fmt.Sprintf("offsets %d to %d", o.From, o.To-1)
}

func (p *Pursuit) tell(event *bus.Event) string {
	switch o := event.Offsets; event.Kind {
	case kindProduce:
		return "request: " + event.Detail
	case kindAppend:
		return fmt.Sprintf("append: %s, in leader epoch %d", describeOffsets(o), o.LeaderEpoch)
	case kindDuplicate:
		return fmt.Sprintf("duplicate: not appended, since it has %s already", describeOffsets(o))
	case kindPush:
		if event != p.pushTo(event.To) {
			return "push again: " + describeOffsets(o)
		}
		return "push: " + describeOffsets(o)
	case kindAck:
		return fmt.Sprintf("ack: its log ends at %d", o.To)
	case kindWatermark:
		var holders []string
		for _, follower := range slices.Sorted(slices.Values(append([]bus.NodeID{event.Broker}, o.Followers...))) {
			holders = append(holders, fmt.Sprint(int32(follower)))
		}
		return fmt.Sprintf("high watermark: %d → %d, held by %s", o.From, o.To, strings.Join(holders, ","))
	case kindReply:
		return "reply: " + event.Detail
	}
	return event.Kind + ": " + event.Detail
}

// Notes say which steps are lacking and why, and which times are in doubt.
func (p *Pursuit) Notes() (notes []string) {
	var missed, unseen []string
	lacks := func(what string, happened bool) {
		if happened {
			missed = append(missed, what)
		} else {
			unseen = append(unseen, what)
		}
	}
	write, succeeded := p.chosen.Write, p.answer != nil && p.answer.Write.Error == ""
	switch {
	case write == nil:
		notes = append(notes, "A coordinator wrote this, so it has no request and no reply.")
	case write.ID == 0:
		notes = append(notes, "The request came before the trace began, so neither it nor its reply can be shown.")
	case p.request == nil:
		lacks("the request", true)
	}
	if appended := succeeded || p.answer != nil && p.answer.Write.Error == afterAppend; p.stored == nil && (appended || !p.Done()) {
		lacks("the append and all that followed from it", appended)
	}
	if p.stored != nil && p.stored.Kind == kindAppend {
		p.checkReplication(succeeded && write.Acks == "all", lacks)
	}
	if p.answer == nil && p.awaitsAnswer() {
		lacks("the reply", false)
	} else if p.answer == nil && write != nil && write.Acks == "0" {
		notes = append(notes, "With acks=0 the producer gets no reply.")
	}

	if len(missed) > 0 {
		notes = append(notes, "The trace missed these steps, which did happen: "+strings.Join(missed, ", ")+".")
	}
	if len(unseen) > 0 {
		why := "They had not happened when the trace ended."
		if p.ended != "" {
			why = "They were not followed further, since " + p.ended + "."
		} else if len(p.holes) > 0 {
			why = fmt.Sprintf("The trace has missed events of %s, which may be why.", strings.Trim(strings.ReplaceAll(fmt.Sprint(p.holes), " b", ", b"), "[]"))
		}
		notes = append(notes, "Not seen: "+strings.Join(unseen, ", ")+". "+why)
	}
	if slices.ContainsFunc(p.Steps(), func(event *bus.Event) bool { _, believed := p.timeOf(event); return !believed }) {
		notes = append(notes, "A time of ? is one that cannot be right, since the brokers' clocks differ or one was set back.")
	}
	if len(p.acks) > 0 {
		notes = append(notes, "An ack is timed as it leaves, by its follower's clock; all else by the leader's.")
	}
	for i := range notes {
		notes[i] = inert.Text(notes[i])
	}
	return notes
}

func (p *Pursuit) checkReplication(committed bool, lacks func(what string, happened bool)) {
	for _, follower := range p.stored.Offsets.Followers {
		name := follower.String()
		acked := p.passed[step{kindAck, name}] || p.watermark != nil && slices.Contains(p.watermark.Offsets.Followers, follower)
		if p.pushTo(name) == nil {
			lacks("the push to "+name, acked || p.passed[step{kindPush, name}])
		}
		if p.ackOf(name) == nil {
			lacks("the ack of "+name, acked)
		}
	}
	if p.watermark == nil {
		lacks("the high watermark's passing", committed || p.passed[step{kind: kindWatermark}])
	}
}
