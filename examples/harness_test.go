// Package examples_test runs each example as a process against `troupe dev`, and kills it.
package examples_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

const patience = time.Minute

// programs is the folder of the binaries, and brokers is the cluster's addresses.
var programs, brokers string

func TestMain(m *testing.M) {
	if err := withCluster(m); err != nil {
		log.Fatal(err)
	}
}

func withCluster(m *testing.M) (err error) {
	if programs, err = os.MkdirTemp("", "troupe-examples-"); err != nil {
		return err
	}
	defer os.RemoveAll(programs)
	for module, packages := range map[string]string{"..": "./cmd/troupe", ".": "./..."} {
		if output, err := exec.Command("go", "build", "-C", module, "-o", programs, packages).CombinedOutput(); err != nil {
			return fmt.Errorf("build %s: %w\n%s", packages, err, output)
		}
	}

	dev := exec.Command(filepath.Join(programs, "troupe"), "dev", "--temp", "--port=0", "--json", "--exit-with-parent")
	dev.Env, dev.Stderr = []string{}, os.Stderr // A TROUPE_… variable would stand for a flag.
	banner, err := dev.StdoutPipe()
	if err != nil {
		return err
	}
	if err := dev.Start(); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, dev.Process.Signal(syscall.SIGTERM), dev.Wait()) }()
	var addresses struct {
		BootstrapServers string `json:"bootstrap_servers"`
	}
	if err := json.NewDecoder(banner).Decode(&addresses); err != nil {
		return fmt.Errorf("troupe dev printed no addresses: %w", err)
	}
	brokers = addresses.BootstrapServers
	m.Run()
	return nil
}

func newClient(t *testing.T, options ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(strings.Split(brokers, ",")...), kgo.MetadataMinAge(100*time.Millisecond))...)
	require.NoError(t, err)
	t.Cleanup(client.Close)
	return client
}

func newTopic(t *testing.T) string {
	name := fmt.Sprint("topic-", rand.Uint64())
	_, err := kadm.NewClient(newClient(t)).CreateTopic(t.Context(), 3, 3, nil, name)
	require.NoError(t, err)
	return name
}

// feed writes distinct words to a topic in transactions, and aborts every fourth.
// It goes on until stop, which returns the words that were committed.
func feed(t *testing.T, topic string) (stop func() []string) {
	producer := newClient(t, kgo.TransactionalID("feeder-"+topic), kgo.DefaultProduceTopic(topic))
	var committed []string
	write := func(round int) error {
		var words []string
		var records []*kgo.Record
		for i := range 10 {
			word := fmt.Sprintf("word-%d-%d", round, i)
			words, records = append(words, word), append(records, kgo.KeyStringRecord(word, word))
		}
		commit := round%4 != 3
		if commit {
			committed = append(committed, words...)
		}
		return errors.Join(producer.BeginTransaction(), producer.ProduceSync(t.Context(), records...).FirstErr(),
			producer.EndTransaction(t.Context(), kgo.TransactionEndTry(commit)))
	}
	feeding, cancel := context.WithCancel(t.Context())
	ended := make(chan error, 1)
	go func() {
		var err error
		for round := 0; err == nil && feeding.Err() == nil; round++ {
			err = write(round)
			time.Sleep(5 * time.Millisecond)
		}
		ended <- err
	}()
	return func() []string {
		cancel()
		require.NoError(t, <-ended)
		return committed
	}
}

func await(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(rand.N(5 * time.Millisecond)) {
		require.True(t, time.Now().Before(deadline), "waited in vain for %s", what)
	}
}

type example struct{ *exec.Cmd }

// start returns once the example has committed something.
func start(t *testing.T, name string, args ...string) example {
	output, err := os.Create(filepath.Join(t.TempDir(), "stderr"))
	require.NoError(t, err)
	defer output.Close()
	logged := func() string {
		text, err := os.ReadFile(output.Name())
		require.NoError(t, err)
		return string(text)
	}
	e := example{exec.Command(filepath.Join(programs, name), append(args, "-brokers", brokers)...)}
	e.Stderr = output
	require.NoError(t, e.Start())
	t.Cleanup(func() {
		if e.ProcessState == nil {
			_, _ = e.Process.Kill(), e.Wait()
			t.Logf("%s logged:\n%s", name, logged())
		}
	})
	await(t, name+" to commit", func() bool { return strings.Contains(logged(), "committed") })
	return e
}

// killWhen freezes the process at random moments until it is caught at a point,
// and kills it there. So the examples need no hooks for their tests.
func (e example) killWhen(t *testing.T, point string, reached func() bool) {
	await(t, "the point "+point, func() bool {
		require.NoError(t, e.Process.Signal(syscall.SIGSTOP))
		if reached() {
			return true
		}
		require.NoError(t, e.Process.Signal(syscall.SIGCONT))
		return false
	})
	require.NoError(t, e.Process.Kill())
	require.EqualError(t, e.Wait(), "signal: killed")
}

func (e example) stop(t *testing.T) {
	require.NoError(t, e.Process.Signal(syscall.SIGTERM))
	require.NoError(t, e.Wait())
}
