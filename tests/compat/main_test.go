// Package compat_test judges the troupe binary with other people's clients and
// tools. Run it with `make compat`. To see what the referee makes of a test, add
// ARGS='-run NAME -system kafka'.
package compat_test

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/troupe/troupe/tests/compat/cluster"
)

// patience bounds a whole test. It is there to turn a hang into a message.
const patience = 4 * time.Minute

var (
	systemName = flag.String("system", "troupe", "the brokers under test: troupe or kafka")

	kafka   cluster.Kafka
	subject cluster.System
	// withClient compiles the Java programs in testdata for the first test that needs one.
	withClient func() (cluster.Kafka, error)
)

func TestMain(m *testing.M) {
	flag.Parse()
	if err := run(m); err != nil {
		log.Fatal(err)
	}
}

func run(m *testing.M) error {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "troupe-compat-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)

	if kafka, err = cluster.FindKafka(ctx); err != nil {
		return err
	}
	withClient = sync.OnceValues(func() (cluster.Kafka, error) {
		return kafka.Compile(ctx, dir, "testdata/Client.java", "testdata/WordCount.java", "testdata/Counting.java")
	})
	switch *systemName {
	case "troupe":
		if subject, err = cluster.BuildTroupe(ctx, dir); err != nil {
			return err
		}
	case "kafka":
		subject = kafka
	default:
		return fmt.Errorf("-system is %q; it must be troupe or kafka", *systemName)
	}
	m.Run()
	return nil
}

func patientContext(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	return ctx
}

// start runs a cluster for the length of the test, and shows its logs if the test fails.
func start(t *testing.T, system cluster.System, settings ...string) (context.Context, *cluster.Cluster) {
	t.Helper()
	ctx := patientContext(t)
	c, err := cluster.Start(ctx, system, t.TempDir(), settings...)
	require.NoError(t, err)
	t.Cleanup(func() {
		if err := c.Crashes(); err != nil {
			t.Error(err)
		}
		c.Close()
		if t.Failed() {
			t.Log("\n" + c.Logs())
		}
	})
	return ctx, c
}

// background runs a program for the length of the test at most. It returns the
// file that takes its standard error, which is shown if the test fails.
func background(t *testing.T, cmd *exec.Cmd) (process *cluster.Process, logPath string) {
	t.Helper()
	stderr, err := os.Create(filepath.Join(t.TempDir(), "stderr"))
	require.NoError(t, err)
	defer stderr.Close()
	cmd.Stderr = stderr
	process, err = cluster.StartProcess(cmd, syscall.SIGKILL)
	require.NoError(t, err)
	t.Cleanup(func() {
		process.Kill()
		if t.Failed() {
			text, err := os.ReadFile(stderr.Name())
			require.NoError(t, err)
			t.Logf("log of %s:\n%.20000s", cmd, text)
		}
	})
	return process, stderr.Name()
}

// outputs runs a program that must succeed, and returns what it printed.
func outputs(t *testing.T, cmd *exec.Cmd) (stdout, stderr string) {
	t.Helper()
	var out, complaints strings.Builder
	cmd.Stdout, cmd.Stderr = &out, &complaints
	require.NoError(t, cmd.Run(), "%s\n%.4000s\n%s", cmd, &out, &complaints)
	return out.String(), complaints.String()
}

// output is outputs for a program that must print nothing on standard error.
func output(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	stdout, stderr := outputs(t, cmd)
	require.Empty(t, stderr, "%s complained", cmd)
	return stdout
}
