package compat_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
)

// A jvm runs testdata/Client.java, which describes the requests and replies.
type jvm struct {
	bootstrap string

	// Writing has its own lock: the JVM stops reading while its output is unread.
	writing  sync.Mutex
	requests *json.Encoder

	mu      sync.Mutex
	lastID  int64
	waiting map[int64]func(javaReply) // nil once the JVM has ended
}

type javaRequest struct {
	ID      int64        `json:"id"`
	Action  string       `json:"action"`
	Session *javaSession `json:"session"`
	Message *record      `json:"message"`
	Offset  int64        `json:"offset"`
	Command []string     `json:"command"`
}

type javaReply struct {
	ID     int64
	Error  string
	Result json.RawMessage
}

func resultOf[Result any](reply javaReply) (result Result, err error) {
	if reply.Error != "" {
		return result, errors.New(reply.Error)
	}
	err = json.Unmarshal(reply.Result, &result)
	return result, err
}

var jvmEnded = javaReply{Error: "the JVM has ended"}

// A bootstrapper is a cluster, however it was started.
type bootstrapper interface{ Bootstrap() string }

func startJVM(t *testing.T, ctx context.Context, c bootstrapper) *jvm {
	t.Helper()
	compiled, err := withClient()
	require.NoError(t, err)
	return startLender(t, c, compiled.Java(ctx, "Client"))
}

// startLender runs a program that takes the requests of Client.java.
func startLender(t *testing.T, c bootstrapper, cmd *exec.Cmd) *jvm {
	t.Helper()
	stdin, err := cmd.StdinPipe()
	require.NoError(t, err)
	stdout, err := cmd.StdoutPipe()
	require.NoError(t, err)
	background(t, cmd)

	j := &jvm{bootstrap: c.Bootstrap(), requests: json.NewEncoder(stdin), waiting: map[int64]func(javaReply){}}
	go j.dispatch(stdout)
	return j
}

// call has done called once, with the reply or with the news that none will come.
func (j *jvm) call(request javaRequest, done func(javaReply)) {
	j.mu.Lock()
	if j.waiting == nil {
		j.mu.Unlock()
		done(jvmEnded)
		return
	}
	j.lastID++
	request.ID = j.lastID
	j.waiting[request.ID] = done
	j.mu.Unlock()

	j.writing.Lock()
	defer j.writing.Unlock()
	_ = j.requests.Encode(request) // It fails only when the JVM has ended, which dispatch reports.
}

func askJava[Result any](j *jvm, request javaRequest) (Result, error) {
	replies := make(chan javaReply, 1)
	j.call(request, func(reply javaReply) { replies <- reply })
	return resultOf[Result](<-replies)
}

// tool runs one of Kafka's tools, which must succeed, without the cost of
// starting a JVM for it.
func (j *jvm) tool(t *testing.T, class string, args ...string) (stdout, stderr string) {
	t.Helper()
	command := append([]string{"org.apache.kafka.tools." + class}, args...)
	printed, err := askJava[struct{ Stdout, Stderr string }](j, javaRequest{Action: "tool", Command: command})
	require.NoError(t, err, "%q", command)
	return printed.Stdout, printed.Stderr
}

func (j *jvm) dispatch(stdout io.Reader) {
	for replies := json.NewDecoder(stdout); ; {
		var reply javaReply
		if replies.Decode(&reply) != nil {
			break
		}
		j.mu.Lock()
		done := j.waiting[reply.ID]
		delete(j.waiting, reply.ID)
		j.mu.Unlock()
		done(reply)
	}
	j.mu.Lock()
	abandoned := j.waiting
	j.waiting = nil
	j.mu.Unlock()
	for _, done := range abandoned {
		done(jvmEnded)
	}
}

// A javaSession is one KafkaProducer and one KafkaConsumer. With a group.id the
// consumer subscribes to the topic; without, it is assigned every partition.
// Settings outside Config keep Java's defaults.
type javaSession struct {
	Config     map[string]string `json:"config"`
	Topic      string            `json:"topic"`
	Partitions int32             `json:"partitions"`
	// Input, if set, is what a member of a group subscribes to in place of Topic.
	Input string `json:"input,omitempty"`

	jvm *jvm
}

func (j *jvm) session(topic string, partitions int32, config map[string]string) *javaSession {
	config["bootstrap.servers"] = j.bootstrap
	return &javaSession{Config: config, Topic: topic, Partitions: partitions, jvm: j}
}

// Produce makes a session a load.Producer.
func (s *javaSession) Produce(_ context.Context, sent *kgo.Record, done func(*kgo.Record, error)) {
	if sent.Timestamp.IsZero() {
		sent.Timestamp = time.Now()
	}
	s.jvm.call(javaRequest{Action: "send", Session: s, Message: new(fromFranz(sent))}, func(reply javaReply) {
		offset, err := resultOf[int64](reply)
		sent.Offset = offset
		done(sent, err)
	})
}

// poll returns what one call of KafkaConsumer.poll does.
func (s *javaSession) poll() ([]record, error) {
	return askJava[[]record](s.jvm, javaRequest{Action: "poll", Session: s})
}

// position returns the consumer's next offset in partition 0.
func (s *javaSession) position() (int64, error) {
	return askJava[int64](s.jvm, javaRequest{Action: "position", Session: s})
}

// commit is KafkaConsumer.commitSync, of an offset in partition 0.
func (s *javaSession) commit(offset int64) error {
	_, err := askJava[struct{}](s.jvm, javaRequest{Action: "commit", Session: s, Offset: offset})
	return err
}

// close closes the consumer, which leaves its group.
func (s *javaSession) close() error {
	_, err := askJava[struct{}](s.jvm, javaRequest{Action: "close", Session: s})
	return err
}

// pollFor polls until count records have come, and returns the polls that had any.
func (s *javaSession) pollFor(count int) ([][]record, error) {
	var polls [][]record
	for read := 0; read < count; {
		polled, err := s.poll()
		if err != nil {
			return nil, fmt.Errorf("after %d of %d records: %w", read, count, err)
		}
		if len(polled) > 0 {
			polls = append(polls, polled)
			read += len(polled)
		}
	}
	return polls, nil
}
