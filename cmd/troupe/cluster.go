package main

import "github.com/urfave/cli/v2"

func clusterCommand() *cli.Command {
	return &cli.Command{
		Name:        "cluster",
		Usage:       "look at the cluster as a whole, change its brokers, or recover it",
		Subcommands: []*cli.Command{clusterStatusCommand(), clusterRebalanceCommand(), clusterRemoveCommand(), clusterRecoverCommand()},
	}
}
