package main

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/troupe/troupe"
	"github.com/troupe/troupe/coordinator/controller"
	"github.com/troupe/troupe/internal/broker"
	"github.com/troupe/troupe/internal/certificates"
)

const defaultPort = 9092

type devOptions struct {
	config                     troupe.Config
	listen, advertise          string
	firstPasswordFile          string
	temp, json, exitWithParent bool
	log                        logOptions
}

func devCommand() *cli.Command {
	var o devOptions
	return &cli.Command{
		Name:  "dev",
		Usage: "run a whole cluster in this process",
		Flags: slices.Concat([]cli.Flag{
			option(&o.config.Brokers, "brokers", "3", between(1, 15), "run `N` brokers"),
			option(&o.config.Port, "port", strconv.Itoa(defaultPort), between(0, math.MaxUint16),
				"serve Kafka clients on `PORT` and those after it, or with 0 take free ports for everything"),
			option(&o.listen, "listen", "", someText, "serve them on `NAME://HOST:PORT,...` too, and on the ports after it"),
			option(&o.advertise, "advertise", "", someText, "tell those listeners' clients to connect to `NAME://HOST:PORT,...` (default: --listen)"),
			option(&o.config.Bus, "bus", defaultBus, someText, "run the bus on `HOST:PORT`"),
			httpFlag(&o.config.HTTP),
			httpNameFlag(&o.config.HTTPNames),
			pprofFlag(&o.config.Pprof),
			option(&o.config.DataDir, "data-dir", ".troupe/dev", someText, "keep the data in `DIR`"),
			toggle(&o.temp, "temp", "keep the data in a temporary directory, and remove it on stopping"),
			setFlag(),
			repeatable("topic", "create a topic before being ready, as `NAME:PARTITIONS`"),
			toggle(&o.json, "json", "print the addresses as one line of JSON"),
			toggle(&o.exitWithParent, "exit-with-parent", "stop when the process that started this one has ended"),
			o.log.levelFlag("warn"),
			o.log.formatFlag(),
		}, secretFlags(&o.config.SecretFile, &o.config.ObserverSecretFile, &o.config.Insecure), tlsFlags((*certificates.Files)(&o.config.TLS)),
			firstUserFlags(&o.config.FirstUser, &o.firstPasswordFile)),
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
	if o.config.FirstPassword, err = firstPassword(o.firstPasswordFile); err != nil {
		return err
	}
	if o.config.Topics, err = devTopics(listed(c, "topic")); err != nil {
		return err
	}
	if o.config.Listeners, err = devListeners(o.listen, o.advertise); err != nil {
		return usagef("%v", err)
	}
	for flag, address := range map[string]*string{"bus": &o.config.Bus, "http": &o.config.HTTP} {
		if o.config.Port == 0 && !c.IsSet(flag) {
			*address = "127.0.0.1:0"
		}
	}
	if o.exitWithParent {
		var stopWatching func()
		if c.Context, stopWatching, err = untilParentExits(c.Context); err != nil {
			return err
		}
		defer stopWatching()
	}
	o.config.Logger = o.log.newLogger(c)
	cluster, err := troupe.Start(c.Context, o.config)
	if err != nil {
		return unlessInterrupted(c.Context, err)
	}
	banner := o.banner(cluster).writeTo
	if o.json {
		banner = func(w io.Writer) error { return writeJSON(w, o.addresses(cluster)) }
	}
	return closeAfter(cluster, runUntilStopped(c, cluster, banner))
}

func devTopics(texts []string) (topics []troupe.Topic, err error) {
	for _, text := range texts {
		name, count, counted := strings.Cut(text, ":")
		topic := troupe.Topic{Name: name}
		if counted {
			if topic.Partitions, err = between(1, controller.MaxNewPartitions)(count); err != nil {
				return nil, usagef("--topic %q is not NAME:PARTITIONS; after the colon, %v", text, err)
			}
		}
		topics = append(topics, topic)
	}
	return topics, nil
}

func devListeners(listen, advertise string) (listeners []troupe.Listener, err error) {
	bound, listenErr := broker.ParseListeners("--listen", listen)
	advertised, advertiseErr := broker.ParseListeners("--advertise", advertise)
	if err := cmp.Or(listenErr, advertiseErr); err != nil {
		return nil, err
	}
	for _, each := range slices.Concat(bound, advertised) {
		if each.Name == broker.DefaultListener {
			return nil, fmt.Errorf("--port sets the listener %s; name a further one, as in --listen DOCKER://0.0.0.0:19092", each.Name)
		}
	}
	for _, each := range bound {
		listeners = append(listeners, troupe.Listener{Name: each.Name, Listen: each.Address})
	}
	for _, each := range advertised {
		at := slices.IndexFunc(listeners, func(l troupe.Listener) bool { return l.Name == each.Name })
		if at < 0 {
			return nil, fmt.Errorf("--advertise is for a listener named %s; add it with --listen", each.Name)
		}
		listeners[at].Advertise = each.Address
	}
	return listeners, nil
}

func (o *devOptions) listenerNames() (names []string) {
	for _, listener := range o.config.Listeners {
		names = append(names, listener.Name)
	}
	return names
}

type devAddresses struct {
	BootstrapServers string      `json:"bootstrap_servers"`
	Brokers          []devBroker `json:"brokers"`
	// Listeners holds the bootstrap servers of each further one.
	Listeners map[string]string `json:"listeners,omitempty"`
	Bus       string            `json:"bus"`
	HTTP      *string           `json:"http"`
	DataDir   string            `json:"data_dir"`
}

type devBroker struct {
	ID      int    `json:"id"`
	Address string `json:"address"`
}

func (o *devOptions) addresses(cluster *troupe.Cluster) devAddresses {
	all := devAddresses{BootstrapServers: strings.Join(cluster.Addrs(), ","), Bus: cluster.BusAddr(), DataDir: cluster.DataDir()}
	for i, address := range cluster.Addrs() {
		all.Brokers = append(all.Brokers, devBroker{ID: i + 1, Address: address})
	}
	all.Listeners = map[string]string{}
	for _, name := range o.listenerNames() {
		all.Listeners[name] = strings.Join(cluster.ListenerAddrs(name), ",")
	}
	if address := cluster.HTTPAddr(); address != "" {
		all.HTTP = &address
	}
	return all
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
	if o.config.SecretFile != "" {
		bus += " --secret-file " + o.config.SecretFile
		if files := o.config.TLS; files.Certificate != "" {
			bus += " --tls-ca " + cmp.Or(files.Authorities, files.Certificate)
		}
	}
	program := programName(os.Args[0])
	var p page
	p.line("Troupe is ready, with %s. Ctrl-C stops it.", counted(len(addresses), "broker"))
	p.gap()
	describeAddresses(&p, strings.Join(addresses, ","), o.listenerNames(), cluster, dataDir)
	p.gap()
	p.line("In other terminals, try:")
	p.gap()
	p.line("  %s trace%s", program, bus)
	p.line("  %s topic create greetings%s", program, bootstrap)
	p.line("  echo hello | %s produce greetings%s", program, bootstrap)
	p.line("  %s consume greetings%s", program, bootstrap)
	p.line("  %s fault kill 1%s", program, bus)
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
