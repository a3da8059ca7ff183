package main

import (
	"fmt"

	"github.com/urfave/cli/v2"

	"github.com/troupe/troupe/internal/balance"
)

func clusterRebalanceCommand() *cli.Command {
	var (
		o      moveOptions
		cancel bool
	)
	return clientCommand(&cli.Command{
		Name: "rebalance", Usage: "spread the replicas and their leaders evenly over the brokers",
		Flags: append(o.flags(), consent(&cancel, "cancel", "take back every move that is under way")),
	}, func(c *cli.Context, cl *client) error {
		if cancel && (o.execute || c.IsSet("throttle")) {
			return usagef("--cancel acts at once, and copies nothing; give it alone")
		}
		m := &mover{moveOptions: o, command: c, client: cl}
		now, err := m.layout()
		switch {
		case err != nil:
			return err
		case cancel:
			return m.cancel(now)
		case len(now.fenced) > 0:
			return fmt.Errorf("a fenced broker can take no replicas; start broker %s again, or see \"troupe cluster remove\"", idList(now.fenced))
		}
		plan := m.plan(now, balance.Even(now.serving, now.targets()))
		return m.run(plan, func() error { return m.carryOut(plan) })
	})
}
