package main

import (
	"github.com/urfave/cli/v2"

	"github.com/troupe/troupe/internal/demo"
)

func demoCommand() *cli.Command {
	return &cli.Command{
		Name:      "demo",
		Usage:     "break a temporary cluster to show a guarantee, or list the demos",
		ArgsUsage: "[NAME]",
		Action:    runDemo,
	}
}

func runDemo(c *cli.Context) error {
	if c.NArg() == 0 {
		return listDemos().writeTo(c.App.Writer)
	}
	found, err := demo.Find(c.Args().First())
	if err != nil {
		return usageError(err.Error())
	}
	return found.Run(c.Context, c.App.Writer)
}

func listDemos() *page {
	var p page
	p.line("Each demo starts temporary clusters, breaks them under real clients, and tells what happened.")
	p.gap()
	for _, d := range demo.All() {
		p.row("  troupe demo "+d.Name, d.Question)
	}
	return &p
}
