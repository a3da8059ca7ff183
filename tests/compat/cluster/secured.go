package cluster

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/troupe/troupe/internal/certificates"
	"github.com/troupe/troupe/internal/certificates/certificatestest"
)

// A Host is a network of its own for one broker.
type Host struct {
	IP string
	// Enter is a command that runs its further arguments there, as the same process.
	Enter []string
}

// Credentials are the files of a secured cluster.
type Credentials struct {
	// Authority has signed the brokers' certificates. The secrets are for Troupe's bus.
	Authority, Secret, ObserverSecret string
}

// StartSecured is Start with TLS for clients and between the brokers, each of which has a certificate of its own.
func StartSecured(ctx context.Context, system System, dir string, settings ...string) (*Cluster, error) {
	return StartOn(ctx, system, dir, slices.Repeat([]Host{{IP: "127.0.0.1"}}, Size), settings...)
}

// StartOn is StartSecured with each broker on its host.
func StartOn(ctx context.Context, system System, dir string, hosts []Host, settings ...string) (*Cluster, error) {
	c, err := layOut(system, len(hosts), dir, settings)
	if err != nil {
		return nil, err
	}
	authority, err := certificatestest.NewAuthority(dir)
	if err != nil {
		return nil, err
	}
	for i, b := range c.Brokers {
		if err := b.moveTo(hosts[i], authority); err != nil {
			return nil, err
		}
	}
	c.Credentials = Credentials{Authority: authority.File, Secret: filepath.Join(dir, "secret"), ObserverSecret: filepath.Join(dir, "observer-secret")}
	trust, err := certificates.Open(certificates.Files{Authorities: authority.File}, slog.Default())
	if err := errors.Join(err, writeSecret(c.Credentials.Secret), writeSecret(c.Credentials.ObserverSecret)); err != nil {
		return nil, err
	}
	c.TLS = trust.Client("")
	return c.start(ctx)
}

func writeSecret(path string) error { return os.WriteFile(path, []byte(rand.Text()+"\n"), 0o600) }

// moveTo leaves the broker's key and certificate in one file, which is how Kafka takes them.
func (b *Broker) moveTo(host Host, authority *certificatestest.Authority) error {
	for _, addr := range []*string{&b.Addr, &b.peerAddr, &b.spareAddr} {
		_, port, _ := net.SplitHostPort(*addr) // FreeAddrs has made it.
		*addr = net.JoinHostPort(host.IP, port)
	}
	files, err := authority.Issue(filepath.Base(b.DataDir), host.IP)
	if err != nil {
		return err
	}
	b.enter, b.identity = host.Enter, files.Certificate
	key, keyErr := os.ReadFile(files.Key)
	certificate, certificateErr := os.ReadFile(files.Certificate)
	return errors.Join(keyErr, certificateErr, os.WriteFile(b.identity, append(key, certificate...), 0o600))
}

// onHost returns a command that does the same on the broker's host.
func (b *Broker) onHost(cmd *exec.Cmd) *exec.Cmd {
	if len(b.enter) == 0 {
		return cmd
	}
	entered := exec.Command(b.enter[0], slices.Concat(b.enter[1:], cmd.Args)...)
	entered.Env = cmd.Env
	return entered
}

// NewClient returns a client that reaches the cluster, secured or not. Options override its settings.
func (c *Cluster) NewClient(options ...kgo.Opt) (*kgo.Client, error) {
	return kgo.NewClient(append([]kgo.Opt{kgo.SeedBrokers(c.Addrs()...), kgo.DialTLSConfig(c.TLS)}, options...)...)
}

// Dial connects to a port of a cluster whose [Cluster.TLS] is config.
func Dial(ctx context.Context, addr string, config *tls.Config) (net.Conn, error) {
	if config == nil {
		return new(net.Dialer).DialContext(ctx, "tcp", addr)
	}
	return (&tls.Dialer{Config: config}).DialContext(ctx, "tcp", addr)
}
