package main

import (
	"context"
	"errors"
	"math"
	"strings"

	"github.com/mattn/go-runewidth"
	"github.com/urfave/cli/v2"

	"github.com/troupe/troupe/internal/inspect"
	"github.com/troupe/troupe/internal/why"
)

func whyCommand() *cli.Command {
	return &cli.Command{
		Name:  "why",
		Usage: "explain a group, a partition or a transaction",
		Subcommands: []*cli.Command{
			whyAbout("group", "NAME", "who caused its last rebalances, and what holds it up", why.Group),
			whyAbout("partition", "TOPIC/N", "why it is offline, refuses writes or holds back readers", whyPartition),
			whyAbout("transaction", "ID", "whom it holds back, and why it is stuck or was aborted", why.Transaction),
		},
	}
}

func whyAbout(noun, argument, usage string, ask func(ctx context.Context, bus, name string) (why.Answer, error)) *cli.Command {
	var (
		bus    busOptions
		asJSON bool
	)
	return &cli.Command{
		Name: noun, ArgsUsage: argument, Usage: usage,
		Flags: append(bus.flags(), toggle(&asJSON, "json", "print JSON")),
		Action: func(c *cli.Context) error {
			if len(c.Args().First()) > math.MaxInt16 {
				return usagef("%s has at most %d bytes", argument, math.MaxInt16)
			}
			ctx, err := bus.withCredentials(c)
			if err != nil {
				return err
			}
			answer, err := ask(ctx, bus.address, c.Args().First())
			switch {
			case err != nil:
				return surveyFailure(err)
			case asJSON:
				return writeJSON(c.App.Writer, answer)
			}
			var p page
			describeAnswer(&p, answer, isTerminal(c.App.Writer))
			return p.writeTo(c.App.Writer)
		},
	}
}

func whyPartition(ctx context.Context, bus, name string) (why.Answer, error) {
	topic, number, _ := strings.Cut(name, "/")
	index, err := between[int32](0, math.MaxInt32)(number)
	if err != nil || topic == "" {
		return why.Answer{}, usagef("%.300q names no partition; write TOPIC/N, such as orders/0", name)
	}
	return why.Partition(ctx, bus, topic, index)
}

func surveyFailure(err error) error {
	if unreachable, ok := errors.AsType[*inspect.UnreachableError](err); ok {
		return noBus(unreachable.Address, unreachable.Cause)
	}
	return rootCause(err)
}

// proseWidth is where sentences are folded for a terminal. For a pipe each stays on its line.
const proseWidth = 100

func describeAnswer(p *page, answer why.Answer, folded bool) {
	write := func(first, rest, sentence string) {
		line := first
		for i, word := range strings.Split(sentence, " ") {
			if i > 0 && folded && runewidth.StringWidth(line+word) > proseWidth {
				p.row(line)
				line = rest
			}
			line += word + " "
		}
		p.row(line)
	}
	for _, sentence := range answer.Findings {
		write("", "", sentence)
	}
	for _, section := range []struct {
		title     string
		sentences []string
	}{{"What happened", answer.History}, {"What is not known", answer.Gaps}, {"What to do", answer.Advice}} {
		if len(section.sentences) > 0 {
			p.gap()
			p.line("%s:", section.title)
		}
		for _, sentence := range section.sentences {
			write("- ", "  ", sentence)
		}
	}
}
