package main

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/troupe/troupe/internal/broker"
	"github.com/troupe/troupe/partitions/catalog"
	"github.com/troupe/troupe/partitions/config"
)

type serveOptions struct {
	process                       broker.ProcessOptions
	broker                        broker.Options
	configFile, firstPasswordFile string
	log                           logOptions
}

func serveCommand() *cli.Command {
	var o serveOptions
	return &cli.Command{
		Name:  "serve",
		Usage: "run one broker",
		Flags: slices.Concat([]cli.Flag{
			option(&o.broker.ID, "id", "", brokerID, "be broker `N`, counting from 1 (required)"),
			option(&o.broker.DataDir, "data-dir", "", someText, "keep the data in `DIR` (required)"),
			option(&o.broker.Listen, "listen", "127.0.0.1:9092", someText, "serve Kafka clients on `[NAME://]HOST:PORT,...`"),
			option(&o.broker.Advertise, "advertise", "", someText, "tell each listener's clients to connect to `[NAME://]HOST:PORT,...` (default: --listen)"),
			option(&o.process.Bus, "bus", defaultBus, someText, "run this broker's bus on `HOST:PORT`"),
			option(&o.broker.Peers, "peers", "", peerList,
				"every broker's bus, this one's included, as `ID=HOST:PORT,...` (default: stand alone)"),
			httpFlag(&o.process.HTTP),
			httpNameFlag(&o.process.HTTPNames),
			pprofFlag(&o.process.Pprof),
			option(&o.configFile, "config", "", someText, "read Kafka's broker configs from a server.properties `FILE`"),
			setFlag(),
			toggle(&o.process.AllowFaults, "allow-faults", "let whoever may use the bus or the HTTP port kill this broker, and cause other faults; an observer may not"),
			o.log.levelFlag("info"),
			o.log.formatFlag(),
		}, secretFlags(&o.process.Secrets.Own, &o.process.Secrets.Observer, &o.process.Insecure), tlsFlags(&o.process.TLS),
			firstUserFlags(&o.process.FirstUser, &o.firstPasswordFile)),
		Action: o.run,
	}
}

func brokerID(text string) (catalog.BrokerID, error) {
	return between[catalog.BrokerID](1, math.MaxInt32)(text)
}

func peerList(text string) (map[catalog.BrokerID]string, error) {
	peers := map[catalog.BrokerID]string{}
	for peer := range strings.SplitSeq(text, ",") {
		number, address, _ := strings.Cut(peer, "=")
		id, err := brokerID(strings.TrimSpace(number))
		if err != nil {
			return nil, fmt.Errorf("write %q as ID=HOST:PORT, with an id from 1", peer)
		}
		if _, repeated := peers[id]; repeated {
			return nil, fmt.Errorf("id %d is there twice; give each broker its own", id)
		}
		if peers[id], err = remoteAddress(address); err != nil {
			return nil, err
		}
	}
	return peers, nil
}

func (o *serveOptions) run(c *cli.Context) (err error) {
	if o.broker.ID == 0 || o.broker.DataDir == "" {
		return usagef("a broker needs --id and --data-dir; write, for example, troupe serve --id 1 --data-dir .troupe/1")
	}
	o.process.Logger = o.log.newLogger(c)
	if o.process.Settings, err = o.settings(c); err != nil {
		return err
	}
	if o.process.FirstPassword, err = firstPassword(o.firstPasswordFile); err != nil {
		return err
	}
	b, err := broker.OpenProcess(o.process, o.broker)
	if err != nil {
		return err
	}
	if o.process.Settings["authorizer.class.name"] != "" && o.process.Secrets.Own == "" {
		o.process.Logger.Warn("the ACLs do not bind whoever can reach the bus, as any user of this machine can; give --secret-file")
	}
	if err := b.Start(c.Context); err != nil {
		return closeAfter(b, unlessInterrupted(c.Context, err))
	}
	var banner page
	banner.line("Broker %d is ready.", o.broker.ID)
	describeAddresses(&banner, b.Addrs()[0], b.Listeners()[1:], b, o.broker.DataDir)
	return closeAfter(b, runUntilStopped(c, b, banner.writeTo))
}

// settings lays --set over --config, and says which of them a fault is in.
func (o *serveOptions) settings(c *cli.Context) (map[string]string, error) {
	overrides, err := assignments(c, "set")
	if err != nil || o.configFile == "" {
		return overrides, err
	}
	settings, warnings, err := config.ReadProperties(o.configFile)
	if err != nil {
		return nil, err
	}
	for _, warning := range warnings {
		o.process.Logger.Warn(warning, "file", o.configFile)
	}
	check := func(settings map[string]string) error {
		return broker.CheckSettings(settings, max(len(o.broker.Peers), 1))
	}
	inFile, inFlags := check(settings), check(overrides)
	maps.Copy(settings, overrides)
	// Either source may mend a fault of the other, so only a fault that is left counts.
	switch err := check(settings); {
	case err == nil:
		return settings, nil
	case inFlags != nil && inFlags.Error() == err.Error():
		return nil, fmt.Errorf("--set: %w", err)
	case inFile != nil && inFile.Error() == err.Error():
		return nil, fmt.Errorf("the settings file %q: %w", o.configFile, err)
	default:
		return nil, fmt.Errorf("the settings file %q, with --set: %w", o.configFile, err)
	}
}
