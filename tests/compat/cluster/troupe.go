package cluster

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// Troupe runs `troupe serve`.
type Troupe struct {
	// LogLevel is the brokers' --log-level, if it is not empty.
	LogLevel string

	binary string
}

// BuildTroupe builds this checkout's troupe command into dir.
func BuildTroupe(ctx context.Context, dir string) (Troupe, error) {
	root, err := Root(ctx)
	if err != nil {
		return Troupe{}, err
	}
	binary := filepath.Join(dir, "troupe")
	build := exec.CommandContext(ctx, "go", "build", "-trimpath", "-o", binary, "./cmd/troupe")
	build.Dir, build.Env = root, append(os.Environ(), "CGO_ENABLED=0")
	if output, err := build.CombinedOutput(); err != nil {
		return Troupe{}, fmt.Errorf("build troupe: %w\n%s", err, output)
	}
	return Troupe{binary: binary}, nil
}

// TroupeAt is a build that was made elsewhere.
func TroupeAt(binary string) Troupe { return Troupe{binary: binary} }

// Root returns the top folder of the checkout. The working directory must be
// within tests/compat.
func Root(ctx context.Context) (string, error) {
	dir, err := exec.CommandContext(ctx, "go", "list", "-m", "-f", "{{.Dir}}", "github.com/troupe/troupe/tests/compat").Output()
	if err != nil {
		return "", fmt.Errorf("find the checkout: %w; run this from tests/compat", err)
	}
	return filepath.Join(strings.TrimSpace(string(dir)), "..", ".."), nil
}

// Environ is our environment without the variables that stand for Troupe's flags.
func Environ() []string {
	return slices.DeleteFunc(os.Environ(), func(entry string) bool { return strings.HasPrefix(entry, "TROUPE_") })
}

func (Troupe) String() string { return "Troupe" }

func (t Troupe) command(_ context.Context, b *Broker) (*exec.Cmd, error) {
	peers := b.cluster.peers("=", func(peer *Broker) string {
		if link := b.LinkTo(peer); link != nil {
			return link.addr
		}
		return peer.peerAddr
	})
	cmd := exec.Command(t.binary, "serve", "--id", fmt.Sprint(b.ID), "--data-dir", b.DataDir,
		"--bus", b.peerAddr, "--http", b.spareAddr, "--peers", peers)
	if files := b.cluster.Credentials; b.identity != "" {
		cmd.Args = append(cmd.Args, "--listen", "SSL://"+b.Addr, "--tls-cert", b.identity, "--tls-ca", files.Authority,
			"--secret-file", files.Secret, "--observer-secret-file", files.ObserverSecret)
	} else if b.SASLAddr != "" {
		cmd.Args = append(cmd.Args, "--listen", b.Addr+",SASL_PLAINTEXT://"+b.SASLAddr)
	} else {
		cmd.Args = append(cmd.Args, "--listen", b.Addr)
	}
	if t.LogLevel != "" {
		cmd.Args = append(cmd.Args, "--log-level", t.LogLevel)
	}
	for _, setting := range b.cluster.settings {
		cmd.Args = append(cmd.Args, "--set", setting)
	}
	cmd.Env = Environ()
	return cmd, cmd.Err
}

// Command returns a command of the binary under test.
func (t Troupe) Command(args ...string) *exec.Cmd {
	cmd := exec.Command(t.binary, args...)
	cmd.Env = Environ()
	return cmd
}

// BusAddr is where a broker of Troupe's has its bus.
func (b *Broker) BusAddr() string { return b.peerAddr }

// HTTPAddr is where a broker of Troupe's has its HTTP port.
func (b *Broker) HTTPAddr() string { return b.spareAddr }

// Trace returns the command that prints what a cluster of Troupe's does, as JSON.
func (t Troupe) Trace(ctx context.Context, c *Cluster) *exec.Cmd {
	cmd := exec.CommandContext(ctx, t.binary, "trace", "--json", "--bus", c.Brokers[0].peerAddr)
	cmd.Env = Environ()
	return cmd
}

func (Troupe) serving(ctx context.Context, b *Broker) error {
	return probe(ctx, b.spareAddr, "/readyz", b.cluster.TLS)
}

// Ready returns nil if the Troupe broker with this HTTP address says it serves.
func Ready(ctx context.Context, httpAddr string) error { return probe(ctx, httpAddr, "/readyz", nil) }

// CaughtUp returns nil if every broker of a cluster of Troupe's says that it has.
func (c *Cluster) CaughtUp(ctx context.Context) error {
	return c.Each(ctx, func(b *Broker, ctx context.Context) error { return probe(ctx, b.spareAddr, "/syncz", c.TLS) })
}

func probe(ctx context.Context, httpAddr, path string, secure *tls.Config) error {
	scheme := "http://"
	if secure != nil {
		scheme = "https://"
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, scheme+httpAddr+path, nil)
	if err != nil {
		return err
	}
	response, err := (&http.Transport{TLSClientConfig: secure, DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		reason, _ := io.ReadAll(response.Body) // The status says enough without it.
		return fmt.Errorf("%s answers %s: %s", path, response.Status, strings.TrimSpace(string(reason)))
	}
	return nil
}

func (Troupe) controller(ctx context.Context, b *Broker) (int32, error) {
	metadata, err := b.Metadata(ctx)
	if err != nil {
		return 0, err
	}
	return metadata.ControllerID, nil
}

func (Troupe) linkTarget(b *Broker, _ string) string { return b.peerAddr }

func (Troupe) partitionGlob(topic string, partition int32) string {
	return fmt.Sprintf("partitions/%s-%d.*", topic, partition)
}

func (Troupe) cleanExit() int { return 0 }
