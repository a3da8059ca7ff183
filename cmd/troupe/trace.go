package main

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/troupe/troupe/bus"
	"github.com/troupe/troupe/internal/trace"
)

type traceOptions struct {
	bus    busOptions
	read   string
	recent bool

	filter       trace.Filter
	since, until *moment
	count        int64
	follow       bool
	offset       *int64

	json, diagram, mermaid bool
	save                   string
}

func traceCommand() *cli.Command {
	var o traceOptions
	return &cli.Command{
		Name:        "trace",
		Usage:       "watch the messages and decisions of every broker",
		Description: describeKinds(),
		Flags: append(o.bus.flags(),
			option(&o.read, "read", "", someText, "read a saved trace from `FILE`, or - for standard input"),
			toggle(&o.recent, "recent", "start with the decisions that the brokers have kept"),

			option(&o.filter.Topic, "topic", "", someText, "show only what concerns `TOPIC`"),
			option(&o.filter.Partition, "partition", "", given(between[int32](0, math.MaxInt32)), "show only what concerns partition `N`"),
			option(&o.filter.Group, "group", "", someText, "show only what concerns `GROUP`"),
			option(&o.filter.Producer, "producer", "", given(between[int64](0, math.MaxInt64)), "show only what concerns the producer `ID`"),
			option(&o.filter.Transaction, "transaction", "", someText, "show only what concerns the transactional `ID`"),
			option(&o.filter.Broker, "broker", "", between[bus.NodeID](1, math.MaxInt32), "show only what concerns the broker `ID`"),
			repeatable("kind", "show only events of this `KIND`"),
			toggle(&o.filter.Heartbeats, "heartbeats", "also show the traffic that flows when nothing happens"),
			toggle(&o.filter.Internal, "internal", "also show the messages that replicate "+strings.Join(trace.InternalTopics, " and ")),

			option(&o.since, "since", "", parseMoment, "begin at `TIME`: a time of day, a date and time, or a span from the trace's start"),
			option(&o.until, "until", "", parseMoment, "end at `TIME`, such as 10s"),
			option(&o.count, "count", "", between[int64](1, math.MaxInt64), "stop after `N` events"),
			toggle(&o.follow, "follow", "show the steps of the next write, with their times"),
			option(&o.offset, "offset", "", given(between[int64](0, math.MaxInt64)), "follow the write that holds `OFFSET` of --topic and --partition"),

			toggle(&o.json, "json", "print a JSON object for each event"),
			toggle(&o.diagram, "diagram", "draw a sequence diagram"),
			toggle(&o.mermaid, "mermaid", "print a sequence diagram as Mermaid"),
			option(&o.save, "save", "", someText, "write the events to the new `FILE`, for --read"),
		),
		Action: o.run,
	}
}

// given is for a flag whose zero value differs from its absence.
func given[T any](parse parser[T]) parser[*T] {
	return func(text string) (*T, error) {
		value, err := parse(text)
		return &value, err
	}
}

// describeKinds is for the command's help.
func describeKinds() string {
	var text strings.Builder
	list := func(title string, kinds []string) {
		text.WriteString(title)
		for row := range slices.Chunk(kinds, 5) {
			text.WriteString("\n  " + strings.Join(row, " "))
		}
	}
	list("Kinds of decision:", trace.DecisionKinds)
	list("\nKinds of message between brokers:", trace.MessageKinds)
	list("\nKinds of step in a write:", trace.StepKinds)
	list("\nKinds of request, each with a KIND"+trace.ReplySuffix+":", trace.RequestKinds)
	return text.String()
}

func (o *traceOptions) check() error {
	for _, kind := range o.filter.Kinds {
		if err := trace.CheckKind(kind); err != nil {
			return usagef("%v", err)
		}
	}
	if o.offset != nil && (o.filter.Topic == "" || o.filter.Partition == nil) {
		return usagef("an offset belongs to one partition; give --topic and --partition with --offset%s", fromVariables([]string{"offset"}))
	}
	o.follow = o.follow || o.offset != nil
	for _, rivals := range []map[string]bool{
		{"json": o.json, "diagram": o.diagram, "mermaid": o.mermaid, "save": o.save != ""},
		{"read": o.read != "", "recent": o.recent},
		{"follow": o.follow, "recent": o.recent},
		{"follow": o.follow, "count": o.count > 0},
		{"follow": o.follow, "group": o.filter.Group != ""},
		{"follow": o.follow, "kind": len(o.filter.Kinds) > 0},
		{"follow": o.follow, "heartbeats": o.filter.Heartbeats},
	} {
		var flags []string
		for flag, set := range rivals {
			if set {
				flags = append(flags, flag)
			}
		}
		if slices.Sort(flags); len(flags) > 1 {
			return usagef("--%s and --%s do not go together; give only one%s", flags[0], flags[1], fromVariables(flags))
		}
	}
	switch {
	case (o.diagram || o.mermaid) && o.count > maxDiagram:
		return usagef("a diagram holds at most %d events; lower --count", maxDiagram)
	case o.since != nil && o.until != nil && o.since.form == o.until.form && o.since.form != timeOfDay && o.until.at(time.Now()).Before(o.since.at(time.Now())):
		return usagef("--until is earlier than --since, which leaves nothing to show")
	}
	return nil
}

func (o *traceOptions) run(c *cli.Context) error {
	o.filter.Kinds = listed(c, "kind")
	if err := o.check(); err != nil {
		return err
	}
	open := o.observe
	if o.read != "" {
		open = o.openFile
	}
	from, err := open(c)
	if err != nil {
		return unlessInterrupted(c.Context, err)
	}
	defer from.close()
	to, err := o.view(c)
	if err != nil {
		return err
	}
	if o.follow {
		err = o.pursue(c, from, to)
	} else {
		err = o.pass(c, from, to)
	}
	// What came before a bad line is still shown.
	if ending := to.end(); err == nil {
		err = ending
	}
	return err
}

// pass shows the events that the filter and the stretch admit.
func (o *traceOptions) pass(c *cli.Context, from *traceSource, to *traceView) error {
	limit, shown := o.count, int64(0)
	if limit == 0 && (o.diagram || o.mermaid) {
		limit = defaultDiagram
	}
	for event, err := range from.events(to.flush) {
		if err != nil {
			return err
		}
		if !o.filter.Admits(event) || from.early(event) {
			continue
		}
		if err := to.show(event); err != nil {
			return err
		}
		if event.Kind == bus.KindMissed {
			continue
		}
		if shown++; shown == limit {
			if o.count == 0 {
				warn(c, fmt.Sprintf("the diagram ends after %d events; --since, --until and --count choose another stretch", limit))
			}
			break
		}
	}
	return nil
}

// A live write that lacks steps is given up so long after it is found, or else answered.
const (
	answerPatience = 35 * time.Second
	stepPatience   = 2 * time.Second
)

func (o *traceOptions) pursue(c *cli.Context, from *traceSource, to *traceView) error {
	pursuit := trace.Pursuit{Filter: &o.filter, Offset: o.offset}
	var (
		chosen, answered bool
		failure          error
	)
	for event, err := range from.events(to.flush) {
		if failure = err; err != nil {
			break
		}
		if from.early(event) || from.opening(event) && o.offset == nil {
			pursuit.Note(event)
		} else {
			pursuit.Take(event)
		}
		if pursuit.Done() {
			break
		}
		switch {
		case pursuit.Passed():
			from.endIn(0)
		case o.until != nil:
		case pursuit.Answered() && !answered:
			from.endIn(stepPatience)
		case pursuit.Chosen() && !chosen:
			from.endIn(answerPatience)
		}
		chosen, answered = pursuit.Chosen(), pursuit.Answered()
	}
	switch {
	case pursuit.Chosen():
		return errors.Join(failure, to.showWrite(&pursuit))
	case failure != nil:
		return failure
	case o.offset != nil:
		return unlessInterrupted(c.Context, fmt.Errorf("the trace has no append of offset %d to %s/%d: that came before it, or after it, or was missed",
			*o.offset, o.filter.Topic, *o.filter.Partition))
	}
	return unlessInterrupted(c.Context, errors.New("the trace has no write that the filters admit"))
}
