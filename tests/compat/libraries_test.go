//go:build full

package compat_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/troupe/troupe/tests/compat/cluster"
)

// An errand is one thing that an application asks of its client library. Each action
// reads the fields that its comment names, besides the topic.
type errand struct {
	Action errandAction `json:"action"`
	Topic  string       `json:"topic"`

	Partitions int32    `json:"partitions"`
	Retention  string   `json:"retention"` // retention.ms
	Group      string   `json:"group"`
	Values     []string `json:"values"`  // one for each partition, in order
	Offsets    []int64  `json:"offsets"` // likewise
	Commit     bool     `json:"commit"`
}

type errandAction string

const (
	createErrand    errandAction = "create"    // Partitions and Retention, with three replicas
	growErrand      errandAction = "grow"      // to Partitions
	describeErrand  errandAction = "describe"  // gives Partitions and Retention
	listErrand      errandAction = "list"      // gives Topics
	deleteErrand    errandAction = "delete"    //
	sendErrand      errandAction = "send"      // Values, with acks=all
	subscribeErrand errandAction = "subscribe" // as a member of Group, under read_committed
	pollErrand      errandAction = "poll"      // gives Records, which may be none
	commitErrand    errandAction = "commit"    // Offsets
	leaveErrand     errandAction = "leave"     //
	transactErrand  errandAction = "transact"  // sends Values and Group's Offsets, then commits or aborts, as Commit says
)

type outcome struct {
	Error      string
	Topics     []string
	Partitions int32
	Retention  string
	Records    []polled
}

type polled struct {
	Partition int32
	Offset    int64
	Value     string
}

// An application runs errands, one at a time, with one producer and one consumer that last.
type application func(errand) (outcome, error)

// A library is a client that users' applications are written with.
type library struct {
	name string
	open func(*testing.T, context.Context, *cluster.Cluster) application
	// What the library has. One that is not idempotent may store a record twice.
	administers, idempotent, transacts bool
}

func (l library) String() string { return l.name }

var libraries = []library{
	{"java-4.4", openJava("kafka"), true, true, true},
	{"java-3.9", openJava("kafka-3.9"), true, true, true},
	{"confluent-kafka", openPython("confluent.py"), true, true, true},
	{"kafka-python", openPython("kafka_python.py"), true, true, true},
	{"aiokafka", openPython("aio.py"), true, true, true},
	{"kafkajs", openKafkaJS, true, true, true},
	{"sarama", openSarama, true, true, true},
	{name: "kafka-go", open: openKafkaGo, administers: true},
	{name: "kcat", open: openKcat, idempotent: true},
}

const applications = "testdata/libraries/"

func openJava(jars string) func(*testing.T, context.Context, *cluster.Cluster) application {
	return func(t *testing.T, ctx context.Context, c *cluster.Cluster) application {
		client, err := cluster.FindJars(ctx, jars)
		require.NoError(t, err)
		client, err = client.Compile(ctx, t.TempDir(), applications+"Application.java")
		require.NoError(t, err)
		return openProgram(t, client.Java(ctx, "Application", c.Bootstrap()))
	}
}

func openPython(script string) func(*testing.T, context.Context, *cluster.Cluster) application {
	return func(t *testing.T, ctx context.Context, c *cluster.Cluster) application {
		return openProgram(t, exec.CommandContext(ctx, cached(t, "python-libraries/bin/python"), "-B", applications+script, c.Bootstrap()))
	}
}

func openKafkaJS(t *testing.T, ctx context.Context, c *cluster.Cluster) application {
	cmd := exec.CommandContext(ctx, "node", applications+"application.js", c.Bootstrap())
	cmd.Env = append(os.Environ(), "NODE_PATH="+cached(t, "node/node_modules"))
	return openProgram(t, cmd)
}

// cached returns the path of something that the Makefile has fetched.
func cached(t *testing.T, name string) string {
	root, err := cluster.Root(t.Context())
	require.NoError(t, err)
	return filepath.Join(root, ".cache", name)
}

// openProgram runs a program that reads errands and prints outcomes, each a line of JSON.
func openProgram(t *testing.T, cmd *exec.Cmd) application {
	stdin, err := cmd.StdinPipe()
	require.NoError(t, err)
	stdout, err := cmd.StdoutPipe()
	require.NoError(t, err)
	background(t, cmd)
	errands, outcomes := json.NewEncoder(stdin), json.NewDecoder(stdout)
	return func(e errand) (result outcome, err error) {
		if err = errands.Encode(e); err == nil {
			err = outcomes.Decode(&result)
		}
		switch {
		case err != nil:
			return result, fmt.Errorf("the program ended before it could %s: %w", e.Action, err)
		case result.Error != "":
			return result, errors.New(result.Error)
		}
		return result, nil
	}
}

// An inbox lets a library that pushes records be polled.
type inbox chan polled

func (in inbox) put(ctx context.Context, record polled) {
	select {
	case in <- record:
	case <-ctx.Done():
	}
}

func (in inbox) poll(ctx context.Context) outcome {
	ctx, cancel := context.WithTimeout(ctx, brisk)
	defer cancel()
	select {
	case record := <-in:
		return outcome{Records: []polled{record}}
	case <-ctx.Done():
		return outcome{}
	}
}
