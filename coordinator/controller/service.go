// Package controller decides what spans a cluster's partitions: which brokers
// are alive, where replicas live, who leads, and who is in sync.
//
// Every broker runs a member of one raft quorum, and applies its log to the
// catalog. The quorum's leader is the active controller. Its rules (rules.go and
// the files that extend round) are plain functions from the catalog, a command
// and the time to the next catalog; the actor stores, sends and keeps time.
//
// It is not a supported API; only the root package is.
package controller

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/troupe/troupe/actors"
	"github.com/troupe/troupe/bus"
	"github.com/troupe/troupe/coordinator/controller/internal/quorum"
	"github.com/troupe/troupe/partitions/catalog"
	"github.com/troupe/troupe/partitions/config"
	"github.com/troupe/troupe/partitions/disk"
	"github.com/troupe/troupe/partitions/replica"
)

const (
	// ActorName names the controller's actor.
	ActorName = "controller"
	storeFile = "metadata.db"
)

// Options are the parts of a broker that its controller uses.
type Options struct {
	Node      bus.Endpoint
	System    *actors.System
	Directory *disk.Directory
	Settings  *config.Broker
	Logger    *slog.Logger
	// Peers are the cluster's first brokers, this one included.
	Peers []catalog.BrokerID
	// Endpoints are advertised to clients, and Bus to brokers.
	Endpoints []catalog.Endpoint
	Bus       string
	// Removed is told, perhaps often, that this broker is no longer of the cluster. It must not block.
	Removed func()
}

// Service is a broker's door to the controller, wherever that is. It is safe
// for concurrent use.
type Service struct {
	Options
	store   *quorum.Store
	applied *catalog.Feed
	// joiner is nil until Join, and actor until that has found the cluster.
	joiner, actor atomic.Pointer[actors.Ref]

	// The actor publishes these.
	active atomic.Int32
	heard  atomic.Pointer[time.Time]
	voters atomic.Pointer[[]catalog.BrokerID]
	// seated means that this broker votes, or that enough others do.
	seated atomic.Bool

	// member means that Join has succeeded.
	member, replicasStopped atomic.Bool
}

// Open opens the metadata store, and takes the controller's messages from a
// node that has not yet started.
func Open(options Options) (*Service, error) {
	path := filepath.Join(options.Directory.Path(), storeFile)
	store, err := quorum.OpenStore(options.Directory.Volume(), path)
	if err != nil {
		return nil, fmt.Errorf("cannot open %s: %w; if it is damaged, remove it, and the broker gets the metadata from its peers", path, err)
	}
	s := &Service{Options: options, store: store, applied: catalog.NewFeed()}
	s.active.Store(int32(catalog.NoBroker))
	s.voters.Store(new([]catalog.BrokerID))
	s.heard.Store(new(s.System.Now()))
	handle[raftMessage](s)
	handle[heartbeat](s)
	handle[request](s)
	handle[reply](s)
	s.Node.OnRefused(func(peer bus.NodeID) { s.deliver(refused(peer)) })
	s.Node.Describe(s.describe)
	return s, nil
}

func handle[M any, P interface {
	*M
	bus.Message
}](s *Service) {
	bus.Handle(s.Node, func(message P, delivery *bus.Delivery) {
		s.deliver(received{from: delivery.From, message: message, body: delivery.Body})
	})
}

func (s *Service) deliver(message any) {
	if actor := s.actor.Load(); actor != nil {
		actor.Send(message)
	} else if request, ok := message.(actors.Request); ok {
		request.Refuse()
	}
}

// Applied is the catalog as this broker has applied it.
func (s *Service) Applied() *catalog.Feed { return s.applied }

// Active returns the active controller as far as this broker knows, or NoBroker.
func (s *Service) Active() catalog.BrokerID { return catalog.BrokerID(s.active.Load()) }

// Voters returns the brokers that vote in the metadata quorum, as far as this one knows.
func (s *Service) Voters() []catalog.BrokerID { return *s.voters.Load() }

// LastHeard is when this broker last heard an active controller.
func (s *Service) LastHeard() time.Time { return *s.heard.Load() }

// maxOutstanding is how many of one caller's commands are under way at a time. A request
// may hold 250,000, which all at once would keep raft and the heartbeats waiting for seconds.
const maxOutstanding = 512

// Do has the active controller execute commands, and returns an outcome for
// each. It waits no longer than ctx, which must have a deadline.
func (s *Service) Do(ctx context.Context, commands ...Command) []Outcome {
	return submitAll(ctx, commands, s.Submit)
}

func submitAll(ctx context.Context, commands []Command, submit func(Command, time.Time, func(Outcome))) []Outcome {
	deadline, ok := ctx.Deadline()
	if !ok {
		panic("a command needs a deadline")
	}
	type numbered struct {
		at      int
		outcome Outcome
	}
	arrived := make(chan numbered, min(len(commands), maxOutstanding))
	outcomes := make([]Outcome, len(commands))
	for at := range outcomes {
		outcomes[at].Err = errNoAnswer
	}
	submitted := 0
	for answered := range commands {
		for ; submitted < min(answered+maxOutstanding, len(commands)); submitted++ {
			at := submitted
			submit(commands[at], deadline, func(outcome Outcome) { arrived <- numbered{at, outcome} })
		}
		select {
		case <-ctx.Done():
			return outcomes
		case next := <-arrived:
			outcomes[next.at] = next.outcome
		}
	}
	return outcomes
}

// Submit is Do for one command, without the blocking. It calls done once, on any
// goroutine, and that call must not block.
func (s *Service) Submit(command Command, deadline time.Time, done func(Outcome)) {
	s.deliver(&submission{command: command, deadline: deadline, done: done})
}

// Petition implements replica.Controller.
func (s *Service) Petition(petition *replica.Petition, granted func(catalog.Version)) {
	s.Submit(Command{Petition: petition}, s.System.Now().Add(replica.PetitionInterval), func(outcome Outcome) {
		if outcome.Err == nil {
			granted(outcome.Version)
		}
	})
}

// Close gives up joining, stops the member and closes its store.
func (s *Service) Close() error {
	if joiner := s.joiner.Load(); joiner != nil {
		s.System.Stop(joiner)
	}
	s.stopActor()
	return s.store.Close()
}

func (s *Service) stopActor() {
	if actor := s.actor.Swap(nil); actor != nil {
		s.System.Stop(actor)
	}
}

var errOutdated = errors.New("the data directory is older than this broker's last registration")
