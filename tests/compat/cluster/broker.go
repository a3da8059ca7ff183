package cluster

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"
)

// A Broker is one member of a cluster. Its id, addresses and data directory
// outlive its processes.
type Broker struct {
	ID   int32
	Addr string // where Kafka clients connect
	// SASLAddr is a second listener, which is SASL_PLAINTEXT, or "".
	SASLAddr string
	DataDir  string

	peerAddr  string // Troupe's bus, or Kafka's controller listener
	spareAddr string // Troupe's HTTP port, or a linked Kafka's own inter-broker listener
	cluster   *Cluster
	links     map[*Broker]*Link // that lead here, by who dials them; nil unless the cluster is linked

	// These are empty unless the cluster is secured.
	enter    []string // see Host
	identity string   // the file of its key and certificate

	process *Process // nil from Kill or Stop until Restart
	meter   *meter   // of the latest process
}

func (b *Broker) String() string { return fmt.Sprintf("%s broker %d", b.cluster.system, b.ID) }

// Peers returns the other brokers.
func (b *Broker) Peers() []*Broker {
	return slices.DeleteFunc(slices.Clone(b.cluster.Brokers), func(other *Broker) bool { return other == b })
}

// LinkTo returns the link by which a broker of a linked cluster dials a peer. In both
// systems the peer's records come by it, and in Troupe so does all else that the peer says.
func (b *Broker) LinkTo(peer *Broker) *Link { return peer.links[b] }

// Slow adds so much to every round trip over the broker's links. Zero undoes it.
func (b *Broker) Slow(roundTrip time.Duration) {
	for _, peer := range b.Peers() {
		b.LinkTo(peer).Slow(roundTrip)
		peer.LinkTo(b).Slow(roundTrip)
	}
}

// Launch starts a broker that is not running, and does not wait for it.
func (b *Broker) Launch(ctx context.Context) error {
	if b.process != nil {
		panic(fmt.Sprintf("%s already runs as process %d", b, b.PID()))
	}
	cmd, err := b.cluster.system.command(ctx, b)
	if err != nil {
		return fmt.Errorf("prepare %s: %w", b, err)
	}
	cmd = b.onHost(cmd)
	log, err := os.OpenFile(b.LogPath(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	cmd.Stdout, cmd.Stderr = log, log
	for _, link := range b.links {
		if err := link.setTargetUp(true); err != nil {
			return fmt.Errorf("open a link to %s: %w", b, err)
		}
	}
	process, err := StartProcess(cmd, syscall.SIGKILL)
	if err != nil {
		return fmt.Errorf("start %s: %w", b, err)
	}
	b.process, b.meter = process, startMeter(process)
	return nil
}

// Restart is Launch, and returns once the broker serves.
func (b *Broker) Restart(ctx context.Context) error {
	if err := b.Launch(ctx); err != nil {
		return err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	return Await(ctx, func() error {
		if err := b.Crash(); err != nil {
			cancel(err)
		}
		return b.Serving(ctx)
	})
}

// Serving returns nil if the broker takes clients' requests.
func (b *Broker) Serving(ctx context.Context) error {
	if err := b.cluster.system.serving(ctx, b); err != nil {
		return fmt.Errorf("%s does not serve: %w", b, err)
	}
	return nil
}

// Running reports whether the broker has been started since it was last killed or stopped.
func (b *Broker) Running() bool { return b.process != nil }

// PID returns the id of the running broker's process.
func (b *Broker) PID() int { return b.process.PID() }

// Kill is kill -9. It returns once the process is gone, at once if there is none.
func (b *Broker) Kill() {
	if b.process != nil {
		b.process.Kill()
		b.noteGone()
	}
}

func (b *Broker) noteGone() {
	b.process = nil
	for _, link := range b.links {
		_ = link.setTargetUp(false) // Only listening can fail.
	}
}

// Stop sends SIGTERM, waits, and fails unless the broker exits cleanly.
func (b *Broker) Stop(ctx context.Context) error {
	if err := b.process.Signal(syscall.SIGTERM); err != nil {
		return fmt.Errorf("stop %s: %w", b, err)
	}
	state, err := b.process.Wait(ctx)
	if err != nil {
		return fmt.Errorf("%s still runs after SIGTERM: %w", b, err)
	}
	b.noteGone()
	if state.ExitCode() != b.cluster.system.cleanExit() {
		return fmt.Errorf("%s answered SIGTERM with %s", b, state)
	}
	return nil
}

// Pause freezes the broker with SIGSTOP. Its sockets stay open.
func (b *Broker) Pause() error { return b.process.Signal(syscall.SIGSTOP) }

// Resume undoes Pause.
func (b *Broker) Resume() error { return b.process.Signal(syscall.SIGCONT) }

// Wipe kills the broker and removes its data directory, as a lost disk would.
func (b *Broker) Wipe() error {
	b.Kill()
	return os.RemoveAll(b.DataDir)
}

// Log returns all that the broker's processes have printed.
func (b *Broker) Log() (string, error) {
	log, err := os.ReadFile(b.LogPath())
	return string(log), err
}

// Files returns the paths of a partition's files that end in suffix, such as
// ".log", in the order of their offsets. It fails if there are none.
func (b *Broker) Files(topic string, partition int32, suffix string) ([]string, error) {
	pattern := filepath.Join(b.DataDir, b.cluster.system.partitionGlob(topic, partition), "*"+suffix)
	paths, err := filepath.Glob(pattern)
	if err == nil && len(paths) == 0 {
		err = errors.New("no file matches " + pattern)
	}
	return paths, err
}

// HasFolder reports whether the data directory has a folder for a partition.
func (b *Broker) HasFolder(topic string, partition int32) bool {
	folders, _ := fs.Glob(os.DirFS(b.DataDir), b.cluster.system.partitionGlob(topic, partition)) // A topic's name is a valid pattern.
	return len(folders) > 0
}

// LogPath returns the file that Log reads.
func (b *Broker) LogPath() string { return b.DataDir + ".out" }

// Crash returns an error if the broker has ended without being told to.
func (b *Broker) Crash() error {
	if b.process == nil || !b.process.ended() {
		return nil
	}
	return fmt.Errorf("%s ended by itself with %s", b, b.process.cmd.ProcessState)
}
