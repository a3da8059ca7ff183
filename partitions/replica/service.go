package replica

import (
	"errors"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/troupe/troupe/actors"
	"github.com/troupe/troupe/bus"
	"github.com/troupe/troupe/partitions/catalog"
	"github.com/troupe/troupe/partitions/config"
	"github.com/troupe/troupe/partitions/disk"
)

// Controller is what replicas need of the cluster's controller.
type Controller interface {
	// Petition never blocks. It calls granted, with a catalog that reflects the
	// petition, if that is committed within PetitionInterval.
	Petition(petition *Petition, granted func(catalog.Version))
	// LastHeard is when this broker last heard an active controller.
	LastHeard() time.Time
	// Applied is the catalog as this broker has applied it.
	Applied() *catalog.Feed
}

// Options are the parts of a broker that its replicas use.
type Options struct {
	Node       bus.Endpoint
	System     *actors.System
	Controller Controller
	Settings   *config.Broker
	Files      *disk.Cache
	Reserve    *disk.Reserve
	DataDir    string
	BootID     string
	// Intact means that no loss of power has come between the last run and this one.
	Intact bool
	Logger *slog.Logger
}

// Service runs a broker's replicas, and routes to them.
type Service struct {
	Options
	self   Member
	ticker *actors.Ticker
	served *catalog.Feed
	// A cleaner is held by the one replica whose log it is compacting.
	cleaner, coordinatorsCleaner turns
	// scrubber is held for one pass over one log.
	scrubber  turns
	fullDisks fullDisks
	// restored holds the last run's watermarks.
	restored checkpoint

	supervisor *actors.Ref
	killed     atomic.Bool

	// Only the supervisor writes slots.
	mu    sync.RWMutex
	slots map[catalog.PartitionID]*slot
}

// slot is what outlives the incarnations of a replica's actor.
type slot struct {
	id     catalog.PartitionID
	folder string
	// assigned is the version in which a move brought the replica, or 0.
	assigned catalog.Version
	// predatesRun means that the replica is older than this run of the broker.
	predatesRun bool
	actor       atomic.Pointer[actors.Ref]
	view        atomic.Pointer[View]
	deleted     atomic.Bool
	// unsynced is set from the log's opening until it is closed cleanly.
	unsynced atomic.Bool
	// These are set while the mailbox holds a sweep's message.
	expireQueued, reviewQueued, scrubQueued atomic.Bool
	// inspections counts those in the mailbox.
	inspections atomic.Int32
	// opened is the actor's own: the folder has been there in this run.
	opened bool
	// suspect is the actor's too: the log was marked when last closed. A disk that
	// has just failed a sync may not have stored that mark.
	suspect bool

	mu     sync.Mutex
	latest Watermark
	// extent is that of the log, while it is open.
	extent Extent
	open   bool
}

func (s *slot) watermark() Watermark {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.latest
}

func (s *slot) publish(watermark Watermark, extent Extent) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.latest, s.extent, s.open = watermark, extent, true
}

func (s *slot) withdraw() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.open = false
}

// NewService takes the replicas' messages from a node that has not yet started.
func NewService(options Options) *Service {
	s := &Service{
		Options: options, ticker: options.System.NewTicker(TickInterval),
		served: catalog.NewFeed(), slots: map[catalog.PartitionID]*slot{},
	}
	s.fullDisks.heard = map[catalog.BrokerID]time.Time{}
	bus.Handle(s.Node, func(message *Space, delivery *bus.Delivery) {
		defer delivery.Done()
		s.fullDisks.hear(delivery.From, message.Full, s.System.Now())
	})
	handle[Invite](s)
	handle[Greeting](s)
	handle[Diverged](s)
	handle[Push](s)
	handle[Ack](s)
	return s
}

func handle[M any, P interface {
	*M
	Message
}](s *Service) {
	bus.Handle(s.Node, func(message P, delivery *bus.Delivery) {
		s.deliver(message.route().Partition, received{message: message, delivery: delivery})
	})
}

// Start runs the replicas, once the broker has applied its own registration.
func (s *Service) Start(epoch catalog.BrokerEpoch) {
	s.self = Member{ID: s.Node.ID(), Epoch: epoch}
	s.restored = s.readCheckpoint()
	_, _ = s.reviewSpace() // No replica may start without knowing. The gauge reports a failure.
	s.supervisor = s.System.Spawn(actors.Spec{Name: "partitions", New: func() actors.Actor { return &supervisor{Service: s} }})
	s.Controller.Applied().Follow(func() { s.supervisor.Send(catalogChanged{}) })
}

// Served is the catalog as far as the replicas have been told of it: a request
// based on it cannot reach a replica that knows less.
func (s *Service) Served() *catalog.Feed { return s.served }

// live is the settings in force, for those that may be altered.
func (s *Service) live() *config.Broker { return s.served.Current().Settings(s.self.ID, s.Settings) }

// Send hands a request to its partition's replica. It never blocks.
func (s *Service) Send(request Request) { s.deliver(request.target(), request) }

// StepDown asks that this broker leave a partition's ISR, and so its leadership, if
// the partition is still in that leader epoch. It never blocks, and may be lost.
func (s *Service) StepDown(partition *catalog.Partition, why string) {
	s.Controller.Petition(newPetition(StepDown, s.self, partition, why), func(catalog.Version) {})
}

func (s *Service) slot(id catalog.PartitionID) *slot {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.slots[id]
}

func (s *Service) deliver(id catalog.PartitionID, request actors.Request) {
	slot := s.slot(id)
	if slot == nil {
		request.Refuse()
		return
	}
	slot.actor.Load().Send(request)
}

// orderedSlots needs mu held, except by the supervisor.
func (s *Service) orderedSlots() []*slot {
	return slices.SortedFunc(maps.Values(s.slots), func(a, b *slot) int { return a.id.Compare(b.id) })
}

// Close stops the replicas. It returns nil only if every log is synced.
func (s *Service) Close() error {
	if !s.stop() {
		return nil
	}
	if err := s.writeCheckpoint(s.checkpoint()); err != nil {
		s.Logger.Warn("cannot save the high watermarks", "cause", err)
	}
	for _, slot := range s.orderedSlots() {
		if slot.unsynced.Load() {
			return errors.New("the log in " + slot.folder + " could not be synced")
		}
	}
	return nil
}

// Kill stops the replicas as the end of their process would, writing nothing more.
func (s *Service) Kill() {
	s.killed.Store(true)
	s.stop()
}

func (s *Service) stop() (started bool) {
	if s.supervisor == nil {
		return false
	}
	s.System.Stop(s.supervisor)
	return true
}
