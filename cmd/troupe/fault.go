package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/troupe/troupe/internal/fault"
	"github.com/troupe/troupe/internal/trace"
)

type faultOptions struct {
	bus   busOptions
	fault fault.Fault
	json  bool
}

func faultCommand() *cli.Command {
	var o faultOptions
	links := func() []cli.Flag {
		return []cli.Flag{
			repeatable("kind", "touch only messages of this `KIND`, such as push or ack (default: all)"),
			option(&o.fault.Broker, "from", "", brokerID, "touch only what `BROKER` sends"),
			option(&o.fault.To, "to", "", brokerID, "touch only what is sent to `BROKER`"),
		}
	}
	command := &cli.Command{
		Name:  "fault",
		Usage: "break a running cluster on purpose, and heal it",
		Subcommands: []*cli.Command{
			o.causing(fault.Kill, "BROKER", "stop a broker as SIGKILL would"),
			o.causing(fault.Restart, "BROKER", "start a broker again from its files"),
			o.causing(fault.Pause, "BROKER", "freeze a broker as SIGSTOP would"),
			o.causing(fault.Resume, "BROKER", "let a paused broker go on"),
			o.causing(fault.LosePower, "BROKER", "kill a broker, and lose what it has not synced"),
			o.causing(fault.StopReplicas, "BROKER", "kill all of a broker but its vote on metadata"),
			o.causing(fault.Cut, "BROKER [OTHER]", "cut a broker's link with another, or with all others",
				toggle(&o.fault.OneWay, "one-way", "lose only what BROKER sends")),
			o.causing(fault.Delay, "DURATION", "hold messages between brokers for a time, such as 500ms", links()...),
			o.causing(fault.Drop, "", "lose messages between brokers", links()...),
			o.causing(fault.LoseProduceReply, "[BROKER]", "carry out the next Produce request, and lose its reply"),
			o.causing(fault.Crash, "BROKER ACTOR", `make one actor panic, such as "replica orders/0"`),
			{Name: "list", Usage: "list the faults that are in force", Action: o.list},
			o.causing(fault.Heal, "[BROKER]", "end every fault, or those of one broker"),
		},
	}
	for _, subcommand := range command.Subcommands {
		subcommand.Flags = slices.Concat(subcommand.Flags, o.bus.flags(), []cli.Flag{toggle(&o.json, "json", "print JSON")})
	}
	return command
}

func (o *faultOptions) causing(action fault.Action, arguments, usage string, flags ...cli.Flag) *cli.Command {
	return &cli.Command{Name: string(action), ArgsUsage: arguments, Usage: usage, Flags: flags, Action: func(c *cli.Context) error {
		o.fault.Action, o.fault.Kinds = action, listed(c, "kind")
		for _, kind := range o.fault.Kinds {
			if known := trace.BusKinds(); !slices.Contains(known, kind) {
				return usagef("%v", fault.Unknown("kind of bus message", kind, known))
			}
		}
		for i, text := range c.Args().Slice() {
			name := strings.Trim(strings.Fields(arguments)[i], "[]")
			if err := o.takeArgument(name, text); err != nil {
				return usagef("%s cannot be %q: %v", name, text, err)
			}
		}
		ctx, err := o.bus.withCredentials(c)
		if err != nil {
			return err
		}
		if err := fault.Cause(ctx, o.bus.address, o.fault); err != nil {
			return o.explain(err)
		}
		if o.json {
			return writeJSON(c.App.Writer, o.fault)
		}
		return describeFaults(o.fault).writeTo(c.App.Writer)
	}}
}

func (o *faultOptions) takeArgument(name, text string) (err error) {
	switch name {
	case "BROKER":
		o.fault.Broker, err = brokerID(text)
	case "OTHER":
		o.fault.To, err = brokerID(text)
	case "ACTOR":
		o.fault.Actor, err = someText(text)
	case "DURATION":
		span, invalid := duration(text)
		if o.fault.DelayMs = span.Milliseconds(); invalid != nil || span > fault.MaxDelay {
			err = fmt.Errorf("give a span from 1ms to %.0fm with its unit, such as 500ms", fault.MaxDelay.Minutes())
		}
	}
	return err
}

func (o *faultOptions) list(c *cli.Context) error {
	ctx, err := o.bus.withCredentials(c)
	if err != nil {
		return err
	}
	faults, err := fault.List(ctx, o.bus.address)
	switch {
	case err != nil:
		return o.explain(err)
	case o.json:
		return writeJSON(c.App.Writer, map[string][]fault.Fault{"faults": faults})
	}
	p := describeFaults(faults...)
	if len(faults) == 0 {
		p.line("No fault is in force.")
	}
	return p.writeTo(c.App.Writer)
}

func describeFaults(faults ...fault.Fault) *page {
	var p page
	for _, f := range faults {
		text := f.String()
		p.line("%s%s.", strings.ToUpper(text[:1]), text[1:])
	}
	return &p
}

func (o *faultOptions) explain(err error) error {
	if errors.Is(err, fault.ErrNoBus) {
		return noBus(o.bus.address, err)
	}
	return err
}
