// Package faults_test breaks real brokers while a real client uses them. The
// brokers run in this process, but each has a bus server and ports of its own,
// as it would in a process of its own.
package faults_test

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/troupe/troupe/bus"
	"github.com/troupe/troupe/internal/broker"
	"github.com/troupe/troupe/partitions/catalog"
)

// patience bounds every wait. It is only reached by a test that fails.
const patience = 45 * time.Second

type id = catalog.BrokerID

type rig struct {
	t       *testing.T
	ctx     context.Context
	options map[id]*broker.Options
	running map[id]*broker.Broker
	log     *sharedLog
}

// newRig prepares brokers, and starts none. Settings are NAME=VALUE.
func newRig(t *testing.T, brokers int, settings ...string) *rig {
	ctx, cancel := context.WithTimeout(context.Background(), 2*patience)
	r := &rig{t: t, ctx: ctx, options: map[id]*broker.Options{}, running: map[id]*broker.Broker{}, log: new(sharedLog)}
	logger := slog.New(slog.NewTextHandler(r.log, &slog.HandlerOptions{Level: slog.LevelDebug}))
	// Leaders stay where a test has put them, unless it says otherwise.
	values := pairs(append([]string{"auto.leader.rebalance.enable=false"}, settings...))
	dir, peers := t.TempDir(), map[id]string{}
	for n := id(1); n <= id(brokers); n++ {
		peers[n] = freeAddress()
		r.options[n] = &broker.Options{
			ID: n, DataDir: filepath.Join(dir, fmt.Sprint(int(n))), Listen: freeAddress(), Bus: peers[n],
			Peers: peers, Settings: values, Logger: logger, BootID: "first boot",
		}
	}
	t.Cleanup(func() {
		cancel()
		if r.logged(`cause=""`) {
			t.Error("a decision was logged without its cause")
		}
		if t.Failed() {
			t.Log("the brokers' log:\n" + r.log.String())
		}
		r.kill(r.ids()...)
	})
	return r
}

// startRig starts a cluster for a test that runs beside the others.
func startRig(t *testing.T, brokers int, settings ...string) *rig {
	t.Parallel()
	r := newRig(t, brokers, settings...)
	r.start(slices.Collect(maps.Keys(r.options))...)
	return r
}

func pairs(settings []string) map[string]string {
	values := map[string]string{}
	for _, setting := range settings {
		name, value, _ := strings.Cut(setting, "=")
		values[name] = value
	}
	return values
}

var portsTried atomic.Int32

// freeAddress picks a port below those that the kernel hands out, so that it is
// still free when a broker restarts.
func freeAddress() string {
	for {
		address := fmt.Sprintf("127.0.0.1:%d", 10000+(os.Getpid()*701+int(portsTried.Add(1)))%9000)
		if listener, err := net.Listen("tcp", address); err == nil && listener.Close() == nil {
			return address
		}
	}
}

func (r *rig) ids() []id { return slices.Sorted(maps.Keys(r.running)) }

// launch starts brokers without waiting for them to serve.
func (r *rig) launch(ids ...id) {
	for _, n := range ids {
		started, err := broker.Start(*r.options[n])
		require.NoError(r.t, err)
		r.running[n] = started
	}
}

func (r *rig) start(ids ...id) {
	r.launch(ids...)
	r.awaitReady(ids...)
}

func (r *rig) awaitReady(ids ...id) {
	for _, n := range ids {
		require.NoError(r.t, r.running[n].AwaitReady(r.ctx))
	}
}

// kill stops brokers at one stroke: none lives to act on another's death.
func (r *rig) kill(ids ...id) {
	for _, n := range ids {
		r.running[n].Disconnect()
	}
	for _, n := range ids {
		r.running[n].Kill()
		delete(r.running, n)
	}
}

func (r *rig) stop(n id) {
	require.NoError(r.t, r.running[n].Close())
	delete(r.running, n)
}

// drop loses the messages of one kind that a broker sends to some others.
func (r *rig) drop(from id, kind string, to ...id) {
	r.running[from].Node().Drop(func(peer id, message bus.Message) bool { return message.Kind() == kind && slices.Contains(to, peer) })
}

func (r *rig) heal(n id) {
	r.running[n].Node().Drop(nil)
	r.running[n].Node().Impair()
}

// cut breaks the links between a broker and some others, both ways, until it is healed.
func (r *rig) cut(n id, others ...id) {
	var cuts []bus.Impairment
	for _, other := range others {
		cuts = append(cuts, bus.Impairment{Peer: other, Mute: true, Deaf: true})
	}
	r.running[n].Node().Impair(cuts...)
}

func (r *rig) crash(n id, actor string) {
	found := r.running[n].Actors().Find(actor)
	require.NotNil(r.t, found, "%v has no actor named %q", n, actor)
	found.Crash()
}

func (r *rig) eventually(what string, condition func() bool) {
	r.t.Helper()
	for deadline := time.Now().Add(patience); !condition(); time.Sleep(2 * time.Millisecond) {
		require.False(r.t, time.Now().After(deadline), "gave up waiting until %s", what)
	}
}

// controller returns the active controller, once every running broker agrees on one of them.
func (r *rig) controller() (active id) {
	r.eventually("the brokers agree on a controller", func() bool {
		active = r.running[r.ids()[0]].Controller().Active()
		return r.running[active] != nil && !slices.ContainsFunc(r.ids(), func(n id) bool { return r.running[n].Controller().Active() != active })
	})
	return active
}

func others(all []id, but ...id) []id {
	return slices.DeleteFunc(slices.Clone(all), func(n id) bool { return slices.Contains(but, n) })
}

// awaitPartition waits until these brokers, or else all, see a topic's first partition as wanted.
func (r *rig) awaitPartition(topic, what string, wanted func(*catalog.Partition) bool, on ...id) (partition *catalog.Partition) {
	r.t.Helper()
	if len(on) == 0 {
		on = r.ids()
	}
	r.eventually(topic+" "+what, func() bool {
		return !slices.ContainsFunc(on, func(n id) bool {
			found := r.running[n].Catalog().Current().TopicNamed(topic)
			if found != nil {
				partition = found.Partitions[0]
			}
			return found == nil || !wanted(partition)
		})
	})
	return partition
}

func (r *rig) awaitLeader(topic string, leader id, on ...id) *catalog.Partition {
	r.t.Helper()
	return r.awaitPartition(topic, fmt.Sprintf("is led by %v", leader), func(p *catalog.Partition) bool { return p.Leader == leader }, on...)
}

func (r *rig) awaitISR(topic string, isr ...id) *catalog.Partition {
	r.t.Helper()
	return r.awaitPartition(topic, fmt.Sprintf("has the ISR %v", isr), func(p *catalog.Partition) bool {
		return slices.Equal(slices.Sorted(slices.Values(p.ISR)), slices.Sorted(slices.Values(isr)))
	})
}

// awaitLog waits for a line of the brokers' log that has all these words.
func (r *rig) awaitLog(words ...string) {
	r.t.Helper()
	r.eventually(fmt.Sprintf("the log says %q", words), func() bool { return r.logged(words...) })
}

func (r *rig) logged(words ...string) bool {
	return slices.ContainsFunc(strings.Split(r.log.String(), "\n"), func(line string) bool {
		return !slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(line, word) })
	})
}

// folder is where a broker keeps a topic's first partition, or "".
func (r *rig) folder(n id, topic string) string {
	found, err := filepath.Glob(filepath.Join(r.options[n].DataDir, "partitions", topic+"-0.*"))
	require.NoError(r.t, err)
	return strings.Join(found, "")
}

const firstSegment = "00000000000000000000.log"

// segment returns the bytes that a broker has stored of a topic's first partition.
func (r *rig) segment(n id, topic string) []byte {
	data, _ := os.ReadFile(filepath.Join(r.folder(n, topic), firstSegment)) // An empty log has no file.
	return data
}

func (r *rig) awaitStored(n id, topic, value string) {
	r.t.Helper()
	r.eventually(fmt.Sprintf("%v has stored %q", n, value), func() bool { return bytes.Contains(r.segment(n, topic), []byte(value)) })
}

func (r *rig) awaitSameLogs(topic string, ids ...id) {
	r.t.Helper()
	r.eventually("the replicas' logs are the same", func() bool {
		return !slices.ContainsFunc(ids, func(n id) bool { return !bytes.Equal(r.segment(n, topic), r.segment(ids[0], topic)) })
	})
}

type sharedLog struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *sharedLog) Write(line []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(line)
}

func (l *sharedLog) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}
