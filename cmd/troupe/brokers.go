package main

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"regexp"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/troupe/troupe/coordinator/controller"
)

const defaultHTTP = "127.0.0.1:9680"

func httpFlag(into *string) cli.Flag {
	return option(into, "http", defaultHTTP, anyText, "serve the console, the probes and the metrics on `HOST:PORT`, or nowhere if empty")
}

var hostNamePattern = regexp.MustCompile(`^[\w-]+(\.[\w-]+)*\.?$`)

func httpNameFlag(into *[]string) cli.Flag {
	hostName := func(text string) (string, error) {
		if !hostNamePattern.MatchString(text) {
			return "", errors.New("give whole host names, such as kafka.example.com, with no scheme or port")
		}
		return text, nil
	}
	return option(into, "http-name", "", commaSeparated(hostName), "let the HTTP port be reached as `NAME,...` too, such as a proxy's")
}

func pprofFlag(into *bool) cli.Flag {
	return toggle(into, "pprof", "serve Go's profiles on the HTTP port, under /debug/pprof/")
}

func secretFlags(own, observer *string, insecure *bool) []cli.Flag {
	return []cli.Flag{
		option(own, "secret-file", "", someText, "guard the bus and the HTTP port with the brokers' secret in `FILE`, and with --tls-cert by TLS too"),
		option(observer, "observer-secret-file", "", someText, "let whoever has the secret in `FILE` trace and ask, and do no more"),
		toggle(insecure, "insecure", "let the bus and the HTTP port be off loopback with no secret"),
	}
}

func firstUserFlags(name, passwordFile *string) []cli.Flag {
	return []cli.Flag{
		option(name, "first-user", "", someText, "create the user `NAME` if the cluster has none"),
		option(passwordFile, "first-password-file", "", someText, "read that user's password from `FILE`"),
	}
}

// firstPassword returns "" if there is no file.
func firstPassword(path string) (string, error) {
	if path == "" {
		return "", nil
	}
	password, err := readPasswordFile(path)
	if err != nil {
		return "", fmt.Errorf("--first-password-file: %w", err)
	}
	return password, nil
}

func setFlag() cli.Flag {
	return repeatable("set", "set one of Kafka's broker configs, as `NAME=VALUE`")
}

type logOptions struct {
	level slog.Level
	json  bool
}

func (o *logOptions) levelFlag(fallback string) cli.Flag {
	levels := map[string]slog.Level{"debug": slog.LevelDebug, "info": slog.LevelInfo, "warn": slog.LevelWarn, "error": slog.LevelError}
	return option(&o.level, "log-level", fallback, oneOf(levels), "log from `LEVEL` up: debug, info, warn or error")
}

func (o *logOptions) formatFlag() cli.Flag {
	return option(&o.json, "log-format", "text", oneOf(map[string]bool{"text": false, "json": true}), "log in `FORMAT`: text or json")
}

func (o *logOptions) newLogger(c *cli.Context) *slog.Logger {
	options := &slog.HandlerOptions{Level: o.level}
	if o.json {
		return slog.New(slog.NewJSONHandler(c.App.ErrWriter, options))
	}
	return slog.New(slog.NewTextHandler(c.App.ErrWriter, options))
}

// brokers is one broker, or a cluster of them, that has started.
type brokers interface {
	ListenerAddrs(name string) []string
	BusAddr() string
	ConsoleURL() string
	Failed() <-chan error
	Close() error
}

// describeAddresses writes the middle of a start-up banner.
func describeAddresses(p *page, kafka string, furtherListeners []string, b brokers, dataDir string) {
	p.row("  Kafka", kafka)
	for _, name := range furtherListeners {
		p.row("  Kafka, "+name, strings.Join(b.ListenerAddrs(name), ","))
	}
	p.row("  Bus", b.BusAddr())
	if console := b.ConsoleURL(); console != "" {
		p.row("  Console", console)
	}
	p.row("  Data", dataDir)
}

// runUntilStopped prints the banner, and returns nil once asked to stop.
func runUntilStopped(c *cli.Context, b brokers, banner func(io.Writer) error) error {
	tuneCollector()
	if err := banner(c.App.Writer); err != nil {
		return err
	}
	select {
	case <-c.Done():
		return nil
	case err := <-b.Failed():
		if errors.Is(err, controller.ErrRemoved) { // A service manager would restart it for any failure.
			_, err = fmt.Fprintln(c.App.Writer, "The broker has been removed from its cluster, and stops. Its data directory can be deleted.")
		}
		return err
	}
}

// closeAfter stops the brokers, and reports the first thing that went wrong.
func closeAfter(b brokers, failure error) error {
	if err := b.Close(); err != nil && failure == nil {
		return fmt.Errorf("the stop was not clean: %w", err)
	}
	return failure
}
