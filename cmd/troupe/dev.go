package main

import (
	"log/slog"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/troupe/troupe"
)

const defaultPort = 9092

type devOptions struct {
	config troupe.Config
	temp   bool
	level  slog.Level
}

func devCommand() *cli.Command {
	var o devOptions
	return &cli.Command{
		Name:  "dev",
		Usage: "run a whole cluster in this process",
		Flags: []cli.Flag{
			option(&o.config.Brokers, "brokers", "3", between(1, 15), "run `N` brokers"),
			option(&o.config.Port, "port", strconv.Itoa(defaultPort), between(0, math.MaxUint16),
				"serve Kafka clients on `PORT` and those after it, or on free ports if 0"),
			option(&o.config.Bus, "bus", defaultBus, someText, "run the bus on `HOST:PORT`"),
			httpFlag(&o.config.HTTP),
			httpNameFlag(&o.config.HTTPNames),
			pprofFlag(&o.config.Pprof),
			option(&o.config.DataDir, "data-dir", ".troupe/dev", someText, "keep the data in `DIR`"),
			toggle(&o.temp, "temp", "keep the data in a temporary directory, and remove it on stopping"),
			setFlag(),
			logLevelFlag(&o.level, "warn"),
		},
		Action: o.run,
	}
}

func (o *devOptions) run(c *cli.Context) (err error) {
	if o.temp {
		if c.IsSet("data-dir") {
			return usagef("--temp and --data-dir (or TROUPE_DATA_DIR) both say where the data goes; give only one")
		}
		o.config.DataDir = ""
	}
	if o.config.Settings, err = assignments(c, "set"); err != nil {
		return err
	}
	o.config.Logger = newLogger(c, o.level)
	cluster, err := troupe.Start(c.Context, o.config)
	if err != nil {
		return unlessInterrupted(c.Context, err)
	}
	return closeAfter(cluster, runUntilStopped(c, cluster, o.banner(cluster)))
}

func (o *devOptions) banner(cluster *troupe.Cluster) *page {
	addresses, dataDir := cluster.Addrs(), cluster.DataDir()
	if o.temp {
		dataDir += " (removed on stopping)"
	}
	// The suggested commands work as printed, wherever the cluster listens.
	var bootstrap, bus string
	if o.config.Port != defaultPort {
		bootstrap = " -b " + addresses[0]
	}
	if cluster.BusAddr() != defaultBus {
		bus = " --bus " + cluster.BusAddr()
	}
	program := programName(os.Args[0])
	var p page
	p.line("Troupe is ready, with %s. Ctrl-C stops it.", counted(len(addresses), "broker"))
	p.gap()
	describeAddresses(&p, strings.Join(addresses, ","), cluster, dataDir)
	p.gap()
	p.line("In other terminals, try:")
	p.gap()
	p.line("  %s trace%s", program, bus)
	p.line("  %s topic create greetings%s", program, bootstrap)
	p.line("  echo hello | %s produce greetings%s", program, bootstrap)
	p.line("  %s consume greetings%s", program, bootstrap)
	return &p
}

// goRunPath matches where "go run" puts a program: in a temporary directory, or in the build cache.
var goRunPath = regexp.MustCompile(`[/\\](exe|[0-9a-f]{64}-d)[/\\]troupe(\.exe)?$`)

// programName is what to type to run this program again, given the path that it was started by.
func programName(path string) string {
	switch {
	case goRunPath.MatchString(path):
		return "go run ./cmd/troupe"
	case filepath.Base(path) != "troupe" || strings.Contains(path, " "):
		return "troupe"
	}
	return path
}
