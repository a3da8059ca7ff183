package main

import (
	"bufio"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/mattn/go-runewidth"
	"github.com/urfave/cli/v2"

	"github.com/troupe/troupe/bus"
	"github.com/troupe/troupe/coordinator/group"
	"github.com/troupe/troupe/coordinator/transaction"
	"github.com/troupe/troupe/internal/trace"
)

type traceOptions struct {
	bus          string
	json, recent bool
	filter       trace.Filter
}

func traceCommand() *cli.Command {
	var o traceOptions
	return &cli.Command{
		Name:        "trace",
		Usage:       "watch the messages and decisions of every broker",
		Description: describeKinds(),
		Flags: []cli.Flag{
			option(&o.bus, "bus", defaultBus, remoteAddress, "find the cluster through the bus at `HOST:PORT`"),
			option(&o.filter.Topic, "topic", "", someText, "show only what concerns `TOPIC`"),
			option(&o.filter.Group, "group", "", someText, "show only what concerns `GROUP`"),
			option(&o.filter.Transaction, "transaction", "", someText, "show only what concerns the transactional `ID`"),
			repeatable("kind", "show only events of this `KIND`"),
			toggle(&o.filter.Heartbeats, "heartbeats", "also show the traffic that flows when nothing happens"),
			toggle(&o.filter.Internal, "internal", "also show the messages that replicate "+group.Topic+" and "+transaction.Topic),
			toggle(&o.recent, "recent", "start with the decisions that the brokers have kept"),
			toggle(&o.json, "json", "print a JSON object for each event"),
		},
		Action: func(c *cli.Context) error {
			o.filter.Kinds = listed(c, "kind")
			for _, kind := range o.filter.Kinds {
				if err := trace.CheckKind(kind); err != nil {
					warn(c, err.Error()) // The brokers may be of a later release.
				}
			}
			return o.trace(c)
		},
	}
}

func (o *traceOptions) trace(c *cli.Context) error {
	observer, err := bus.Observe(c.Context, o.bus, o.recent)
	if err != nil {
		return unlessInterrupted(c.Context, fmt.Errorf(
			"cannot reach a bus at %s (%w); start brokers with \"troupe dev\", or give a broker's --bus address", o.bus, rootCause(err)))
	}
	defer observer.Close()

	out, columns := bufio.NewWriter(c.App.Writer), traceColumns{14, 16, 22, 12}
	var announced []bus.NodeID
	for {
		if found := observer.Brokers(); !slices.Equal(found, announced) {
			announced = found
			fmt.Fprintf(c.App.ErrWriter, "Following %s (%s); Ctrl-C stops.\n", counted(len(found), "broker"), idList(found))
		}
		events, err := observer.Next()
		if err != nil {
			return unlessInterrupted(c.Context, err)
		}
		for _, event := range events {
			switch {
			case !o.filter.Admits(&event):
			case o.json:
				err = writeJSON(out, event)
			default:
				err = columns.write(out, event)
			}
			if err != nil {
				return err
			}
		}
		if err := out.Flush(); err != nil {
			return err
		}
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
	list("\nKinds of request, each with a KIND"+trace.ReplySuffix+":", trace.RequestKinds)
	return text.String()
}

// traceColumns holds the widths of from, to, kind and subject. A stream cannot be
// measured beforehand, so they are what is usual. A longer cell takes room from
// the padding after it, and moves no other line.
type traceColumns [4]int

func (widths traceColumns) write(w io.Writer, event bus.Event) error {
	to := ""
	if event.To != "" {
		to = "→ " + event.To
	}
	subject, detail := describeEvent(event)
	line := event.Time.Local().Format("15:04:05.000")
	edge := len(line)
	for i, cell := range []string{event.From, to, event.Kind, subject} {
		edge += len("  ") + widths[i]
		line = runewidth.FillRight(line+"  "+printable(cell), edge)
	}
	_, err := fmt.Fprintln(w, strings.TrimRight(line+"  "+printable(detail), " "))
	return err
}

func describeEvent(event bus.Event) (subject, detail string) {
	about := maps.Clone(event.About)
	subject = about["topic"]
	delete(about, "topic")
	if partition, found := about["partition"]; found {
		subject += "/" + partition
		delete(about, "partition")
	}
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(about)) {
		value := about[name]
		if strings.ContainsAny(value, ` ="`) {
			value = strconv.Quote(value) // A group's id could pass for further fields.
		}
		parts = append(parts, name+"="+value)
	}
	if event.Detail != "" {
		parts = append(parts, event.Detail)
	}
	if event.Cause != "" {
		parts = append(parts, "(cause: "+event.Cause+")")
	}
	return subject, strings.Join(parts, " ")
}
