package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/urfave/cli/v2"

	"github.com/troupe/troupe/bus"
	"github.com/troupe/troupe/internal/certificates"
	"github.com/troupe/troupe/internal/secrets"
)

// busOptions are what a command needs to use the bus.
type busOptions struct {
	address, secretFile string
	tls                 certificates.Files
}

func (o *busOptions) flags() []cli.Flag { return append(o.flagsButTLS(), tlsFlags(&o.tls)...) }

// flagsButTLS is for a command that has those of TLS as a Kafka client.
func (o *busOptions) flagsButTLS() []cli.Flag {
	return []cli.Flag{
		option(&o.address, "bus", defaultBus, remoteAddress, "find the cluster through the bus at `HOST:PORT`"),
		option(&o.secretFile, "secret-file", "", someText, "give the bus the brokers' or the observer's secret, from `FILE`"),
	}
}

// withCredentials returns the context in which to use the bus. As a broker does, a command
// insists on TLS once it has both a secret and a file for TLS.
func (o *busOptions) withCredentials(c *cli.Context) (context.Context, error) {
	logger := slog.New(slog.NewTextHandler(c.App.ErrWriter, &slog.HandlerOptions{Level: slog.LevelWarn}))
	trust, err := certificates.Open(o.tls, logger)
	if err != nil {
		return nil, err
	}
	known, err := secrets.Open(secrets.Files{Own: o.secretFile}, logger)
	if err != nil {
		return nil, err
	}
	return bus.WithCredentials(c.Context, known.Credentials(trust, trust != nil)), nil
}

// noBus explains why a command could not begin at the bus that it was given.
func noBus(address string, cause error) error {
	if denial, ok := errors.AsType[bus.Denial](cause); ok {
		return fmt.Errorf("cannot use the bus at %s: %w", address, denial)
	}
	return fmt.Errorf("cannot reach a bus at %s (%w); start brokers with \"troupe dev\", or give the --bus address of a broker that runs",
		address, rootCause(cause))
}
