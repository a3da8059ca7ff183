// Package deploy_test puts the files under deploy/ through the parsers of the programs that read them, and
// then runs their command lines on loopback. It needs no container engine. Run it with `make deploy-check`.
//
// It is a module of its own, so that what those parsers require changes no version in the product or its other tests.
package deploy_test

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"fmt"
	"log"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/troupe/troupe/internal/certificates"
	"github.com/troupe/troupe/internal/certificates/certificatestest"
	"github.com/troupe/troupe/tests/compat/cluster"
)

// patience is there to turn a hang into a message.
const patience = 2 * time.Minute

// binary is this checkout's troupe.
var binary string

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "troupe-deploy-")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	if _, err := cluster.BuildTroupe(context.Background(), dir); err != nil {
		panic(err)
	}
	binary = filepath.Join(dir, "troupe")
	m.Run()
}

// source reads a file by its path in the checkout.
func source(t *testing.T, path string) string {
	t.Helper()
	return textOf(t, filepath.Join("..", "..", path))
}

func textOf(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(text)
}

// A machine is a host, a container or a pod, as a file describes it.
type machine struct {
	host    string
	command []string
	// variables are each NAME=VALUE.
	variables []string
	// tlsDir holds tls.crt, tls.key and ca.crt, and secretsDir the secrets that docs/installing.md names. Either may be "".
	tlsDir, secretsDir string
	// probes are URLs, as the machine itself would fetch them.
	probes []string
}

// A rehearsal runs machines as processes. Each port of each machine becomes a free one on
// loopback, and each machine's paths go into a folder of its own.
type rehearsal struct {
	t       *testing.T
	ctx     context.Context
	abandon context.CancelCauseFunc
	// published takes an address on localhost to the machine's that it stands for.
	published map[string]string

	hosts     map[string]bool
	addresses map[string]string
	tls       certificates.Files
	secrets   map[string]string
}

var (
	addressPattern = regexp.MustCompile(`[\w.-]+:\d{4,5}\b`)
	pathPattern    = regexp.MustCompile(`/(etc|var/lib)/troupe\b`)
	openPort       = regexp.MustCompile(`(?i)(bus|http)=0\.0\.0\.0`)
	guardOrWaiver  = regexp.MustCompile(`--secret-file=|TROUPE_SECRET_FILE=|--insecure`)
)

func newRehearsal(t *testing.T) *rehearsal {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	ctx, abandon := context.WithCancelCause(ctx)
	authority, err := certificatestest.NewAuthority(t.TempDir())
	require.NoError(t, err)
	files, err := authority.Issue("broker")
	require.NoError(t, err)
	return &rehearsal{
		t: t, ctx: ctx, abandon: abandon, published: map[string]string{}, hosts: map[string]bool{}, addresses: map[string]string{}, tls: files,
		secrets: map[string]string{"secret": rand.Text(), "observer-secret": rand.Text(), "admin-password": rand.Text()},
	}
}

// move rewrites the addresses in a text, as one machine would understand them.
func (r *rehearsal) move(text, self string) string {
	return addressPattern.ReplaceAllStringFunc(text, func(address string) string {
		if target, found := r.published[address]; found {
			address = target
		}
		host, port, err := net.SplitHostPort(address)
		require.NoError(r.t, err)
		if host == "0.0.0.0" || host == "127.0.0.1" {
			host = self
		}
		require.True(r.t, r.hosts[host], "%s leads to no machine", address)
		if address = net.JoinHostPort(host, port); r.addresses[address] == "" {
			free, err := cluster.FreeAddrs(1)
			require.NoError(r.t, err)
			r.addresses[address] = free[0]
		}
		return r.addresses[address]
	})
}

// start runs machines until the test ends, and returns once their probes pass.
func (r *rehearsal) start(machines ...machine) {
	for _, m := range machines {
		r.hosts[m.host] = true
	}
	for _, m := range machines {
		r.launch(m)
	}
	trust, err := certificates.Open(certificates.Files{Authorities: r.tls.Authorities}, slog.Default())
	require.NoError(r.t, err)
	for _, m := range machines {
		for _, probe := range m.probes {
			url := r.move(probe, m.host)
			require.NoError(r.t, cluster.Await(r.ctx, func() error { return fetch(r.ctx, url, trust.Client("127.0.0.1")) }))
		}
	}
}

func (r *rehearsal) launch(m machine) {
	t, root := r.t, r.t.TempDir()
	// On loopback the broker would not insist.
	if all := strings.Join(append(m.command, m.variables...), " "); openPort.MatchString(all) {
		require.Regexp(t, guardOrWaiver, all)
	}
	place := func(dir string, files map[string]string) {
		for name, content := range files {
			if dir != "" {
				require.NoError(t, os.MkdirAll(filepath.Join(root, dir), 0o700))
				require.NoError(t, os.WriteFile(filepath.Join(root, dir, name), []byte(content), 0o440))
			}
		}
	}
	place(m.tlsDir, map[string]string{"tls.crt": textOf(t, r.tls.Certificate), "tls.key": textOf(t, r.tls.Key), "ca.crt": textOf(t, r.tls.Authorities)})
	place(m.secretsDir, r.secrets)
	moved := func(texts ...string) (moved []string) {
		for _, text := range texts {
			moved = append(moved, pathPattern.ReplaceAllString(r.move(text, m.host), root+"$0"))
		}
		return moved
	}

	// env finds the program on the PATH that it is given.
	cmd := exec.Command("env", moved(m.command...)...)
	// The default addresses must move too.
	cmd.Env = append(moved(append([]string{"TROUPE_BUS=127.0.0.1:4292", "TROUPE_HTTP=127.0.0.1:9680"}, m.variables...)...),
		"PATH="+filepath.Dir(binary)+":"+os.Getenv("PATH"))
	log, err := os.Create(filepath.Join(root, "log"))
	require.NoError(t, err)
	defer log.Close()
	cmd.Dir, cmd.Stdout, cmd.Stderr = root, log, log
	process, err := cluster.StartProcess(cmd, syscall.SIGKILL)
	require.NoError(t, err)
	t.Cleanup(func() {
		process.Kill()
		if t.Failed() {
			t.Logf("log of %s:\n%s", m.host, textOf(t, log.Name()))
		}
	})
	go func() {
		// A command line that is refused need not be waited for.
		if _, err := process.Wait(r.ctx); err == nil {
			r.abandon(fmt.Errorf("%s has ended", m.host))
		}
	}()
}

func fetch(ctx context.Context, url string, trust *tls.Config) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	response, err := (&http.Transport{TLSClientConfig: trust, DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s answers %s", url, response.Status)
	}
	return nil
}

// asAdmin is the variables of the first user's client.
func (r *rehearsal) asAdmin() []string {
	return []string{"TROUPE_TLS_CA=" + r.tls.Authorities, "TROUPE_USER=admin", "TROUPE_PASSWORD=" + r.secrets["admin-password"]}
}

// client runs a command that must come to succeed, and to print want.
func (r *rehearsal) client(bootstrap string, variables []string, line, want string) {
	require.NoError(r.t, cluster.Await(r.ctx, func() error {
		cmd := exec.CommandContext(r.ctx, binary, append(strings.Fields(line), "-b", r.move(bootstrap, ""))...)
		cmd.Env = append([]string{}, variables...)
		if printed, err := cmd.CombinedOutput(); err != nil || !regexp.MustCompile(want).Match(printed) {
			return fmt.Errorf("troupe %s printed no %s in:\n%s", line, want, printed)
		}
		return nil
	}))
}

// reaches checks that a client is told of so many brokers, at addresses where they answer.
func (r *rehearsal) reaches(brokers int, bootstrap string, variables ...string) {
	r.client(bootstrap, variables, "cluster status --json", fmt.Sprintf(`"brokers":\[(\{[^}]*"fenced":false,"reachable":true[^}]*\},?){%d}\]`, brokers))
}
