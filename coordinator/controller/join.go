package controller

import (
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/fxamacker/cbor/v2"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/troupe/troupe/actors"
	"github.com/troupe/troupe/bus"
	"github.com/troupe/troupe/bus/words"
	"github.com/troupe/troupe/coordinator/controller/internal/quorum"
	"github.com/troupe/troupe/partitions/catalog"
)

const (
	// askTimeout is how long a peer has to say which cluster it is in.
	askTimeout = time.Second
	// registerPatience is how long a registration is left to the client before the
	// peers are asked again, since those that have started may be of another cluster.
	registerPatience = 2 * time.Second
	// A wait is logged once it has lasted quietWait, and then every waitReminder.
	quietWait    = time.Second
	waitReminder = 15 * time.Second
	// giveUpAfter is how many failures in a row of the actor end a start.
	giveUpAfter = 3
)

// Join finds or founds the cluster, and registers this broker, for as long as that
// takes. It calls joined with the broker's epoch once the broker has applied that
// registration, and with it everything that happened before; or with the reason
// why it never will. That call must not block.
func (s *Service) Join(joined func(catalog.BrokerEpoch, error)) {
	s.joiner.Store(s.System.Spawn(actors.Spec{
		Name: "joiner", Temporary: true,
		New:    func() actors.Actor { return &joiner{Service: s, joined: joined} },
		Failed: func(cause error, _ int) { joined(0, cause) },
	}))
}

// Replaced returns an error if another process has registered under this broker's id.
func (s *Service) Replaced(c *catalog.Catalog, epoch catalog.BrokerEpoch) error {
	if later := c.LastRegistration(s.Node.ID()); later.Epoch > epoch {
		return fmt.Errorf("another process has registered as %v, with its bus at %s; give each broker its own --id", later.ID, later.Bus)
	}
	return nil
}

// What a joiner receives.
type (
	consultDue struct{}
	seatDue    struct{}
	consulted  struct {
		peer catalog.BrokerID
		said answer
	}
	// setback says why a registration has come to nothing so far.
	setback struct {
		of    catalog.Incarnation
		cause error
		// final means that trying again is of no use.
		final bool
		// replaces is set if the registration need only name it.
		replaces catalog.BrokerEpoch
	}
)

// joiner is the actor that takes a broker into its cluster. It consults the peers
// until it knows which that is, registers, and then watches for its seat.
type joiner struct {
	*Service
	ctx *actors.Context
	// joined is nil once it has been called.
	joined   func(catalog.BrokerEpoch, error)
	identity identity

	// asked are the peers of this consultation, and answers what they have said.
	asked   []catalog.BrokerID
	answers map[catalog.BrokerID]answer
	// registration is nil until the cluster is found.
	registration *Register

	began, remindAt time.Time
	pause           time.Duration
}

func (j *joiner) Start(ctx *actors.Context) error {
	j.ctx, j.remindAt, j.pause = ctx, ctx.Now().Add(quietWait), time.Millisecond
	if encoded := j.store.Identity(); encoded != nil {
		if err := cbor.Unmarshal(encoded, &j.identity); err != nil {
			j.finish(0, fmt.Errorf("cannot read %s: %w", storeFile, err))
		}
	}
	return j.Receive(consultDue{})
}

func (*joiner) Stop(error) {}

func (j *joiner) Receive(message any) error {
	if j.joined == nil {
		return nil
	}
	var err error
	switch message := message.(type) {
	case consultDue:
		err = j.consult()
	case consulted:
		j.answers[message.peer] = message.said
		err = j.conclude()
	case seatDue:
		j.checkSeat()
	case setback:
		err = j.recover(message)
	}
	if err != nil {
		j.finish(0, err)
	}
	return nil
}

func (j *joiner) finish(epoch catalog.BrokerEpoch, err error) {
	j.member.Store(err == nil)
	j.joined(epoch, err)
	j.joined = nil
	j.ctx.Self().Stop()
}

func (j *joiner) otherPeers() []catalog.BrokerID { return without(j.Peers, j.Node.ID()) }

// consult also asks those who have come looking for an empty broker. Its list may be older than they are.
func (j *joiner) consult() error {
	j.asked, j.answers = j.otherPeers(), map[catalog.BrokerID]answer{}
	if j.identity.Cluster == "" {
		j.asked = append(j.asked, without(slices.Sorted(maps.Keys(j.Node.Contacts())), j.Peers...)...)
	}
	self := j.ctx.Self()
	for _, id := range j.asked {
		j.Node.Ask(id, askTimeout, func(presence bus.Presence, err error) { self.Send(consulted{id, hear(presence, err)}) })
	}
	return j.conclude()
}

// conclude acts on a consultation, once every peer has answered or failed to.
func (j *joiner) conclude() (err error) {
	if len(j.answers) < len(j.asked) {
		return nil
	}
	// One that is not listed has no say in a founding.
	maps.DeleteFunc(j.answers, func(id catalog.BrokerID, said answer) bool {
		return said.cluster == "" && !slices.Contains(j.Peers, id)
	})
	switch next := judge(j.Node.ID(), j.identity, j.Directory.ClusterID(), j.answers); {
	case next.err != nil:
		return next.err
	case j.registration != nil:
		j.meetMembers()
		j.submit()
		return nil
	case next.await != "":
		j.waitingFor(next.await)
		j.ctx.After(j.pause, consultDue{})
		j.pause = min(2*j.pause, 200*time.Millisecond)
		return nil
	case next.found:
		err = j.found()
	case next.join != "":
		err = j.becomeNewMember(next.join, nil)
	}
	if err != nil {
		return err
	}
	j.meetMembers()
	j.ctx.Self().Send(seatDue{})
	return j.register()
}

// meetMembers lets a newcomer that was told of one member find the controller among them all.
func (j *joiner) meetMembers() {
	for _, id := range slices.Sorted(maps.Keys(j.answers)) {
		if said := j.answers[id]; said.cluster == j.identity.Cluster && j.applied.Current().Version < said.version {
			for _, broker := range said.brokers {
				j.Node.Remember(broker.ID, broker.Bus, broker.FormerBuses...)
			}
		}
	}
}

func (j *joiner) found() error {
	draft := catalog.Empty().Edit()
	draft.SetCluster(catalog.Cluster{
		ID:                catalog.NewTopicID().String(), // Kafka spells cluster ids and topic ids alike.
		Founders:          min(len(j.Peers), maxVoters),
		MinInSyncReplicas: j.Settings.Topic(nil).MinInSyncReplicas, CommitRule: j.Settings.Topic(nil).CommitRule,
	})
	j.Node.Tracer().Decide(bus.Decision{
		Kind: "founding", Summary: bus.Summary{Detail: "founded cluster " + draft.Cluster.ID},
		Cause: "this broker has the lowest id, and no peer knows of a cluster",
	})
	return j.becomeNewMember(draft.Cluster.ID, draft.Snapshot().Encode())
}

// becomeNewMember empties the store, and takes a raft id under which no vote was
// ever cast. By that id the controller knows not to trust this broker's replicas.
func (j *joiner) becomeNewMember(cluster string, founding []byte) error {
	if j.identity.Cluster != "" {
		j.Node.Tracer().Decide(bus.Decision{
			Kind: "rejoin", Summary: bus.Summary{Detail: "rejoining as a new member that may have lost data"},
			Cause: errOutdated.Error(), Level: slog.LevelWarn,
		})
	}
	j.identity = identity{Cluster: cluster, RaftID: newRaftID(j.Node.ID(), j.System.Random())}
	return j.store.Reset(encode(j.identity), quorum.ID(j.identity.RaftID), founding)
}

func (j *joiner) register() error {
	incarnation := catalog.Incarnation(j.System.Random())
	j.began, j.registration = j.ctx.Now(), &Register{
		Broker: catalog.Broker{
			ID: j.Node.ID(), Incarnation: incarnation, RaftID: j.identity.RaftID, Endpoints: j.Endpoints, Bus: j.Bus, Rack: j.Settings.Rack,
		},
		Earlier: j.identity.Incarnations, MayHaveLostData: j.Directory.MayHaveLostData(),
		MinInSyncReplicas: j.Settings.GivenMinInSyncReplicas(), CommitRule: j.Settings.Topic(nil).CommitRule,
	}
	j.identity.Incarnations = append(slices.Clip(j.identity.Incarnations), incarnation)
	if err := errors.Join(j.store.SetIdentity(encode(j.identity)), j.Directory.SetClusterID(j.identity.Cluster)); err != nil {
		return err
	}
	service, running, self := j.Service, j.identity, j.ctx.Self()
	obstruct := func(cause error) { self.Send(setback{of: incarnation, cause: cause, final: true}) }
	j.seated.Store(false)
	j.actor.Store(j.System.Spawn(actors.Spec{
		Name: ActorName,
		New:  func() actors.Actor { return &controllerActor{Service: service, identity: running, obstruct: obstruct} },
		Failed: func(cause error, inARow int) {
			if inARow >= giveUpAfter {
				obstruct(cause)
			}
		},
	}))
	j.Node.JoinCluster(j.identity.Cluster)
	j.submit()
	return nil
}

func (j *joiner) submit() {
	self, incarnation := j.ctx.Self(), j.registration.Broker.Incarnation
	j.Submit(Command{Register: j.registration}, j.ctx.Now().Add(registerPatience), func(outcome Outcome) {
		if errors.Is(outcome.Err, kerr.StaleBrokerEpoch) {
			self.Send(setback{of: incarnation, cause: errOutdated, final: true})
		} else if outcome.Err != nil {
			self.Send(setback{of: incarnation, cause: outcome.Err, replaces: outcome.Registered})
		}
	})
}

func (j *joiner) recover(from setback) error {
	switch {
	case from.of != j.registration.Broker.Incarnation:
		return nil
	case from.replaces != 0:
		j.registration = new(*j.registration) // The last one may still be read.
		j.registration.Replaces = from.replaces
		j.submit()
		return nil
	case !from.final:
		j.ctx.After(tickInterval, consultDue{})
		return nil
	case !errors.Is(from.cause, errOutdated):
		return from.cause
	}
	j.stopActor()
	if err := j.becomeNewMember(j.identity.Cluster, nil); err != nil {
		return err
	}
	return j.register()
}

// checkSeat ends the joining once the broker is registered and has its vote. One that
// served sooner could pass for healthy while the quorum was still a voter short.
func (j *joiner) checkSeat() {
	current := j.applied.Current()
	switch broker := j.identity.registrationIn(current); {
	case broker == nil:
		j.waitingFor("a controller, which needs a majority of the metadata voters" + j.unreachablePeers())
	case current.Cluster.Founders > 0:
		j.waitingFor(fmt.Sprintf("the first %d brokers to join the new cluster%s", current.Cluster.Founders, j.unreachablePeers()))
	case broker.Fenced || !j.seated.Load():
		j.waitingFor("the controller to give this broker its vote")
	default:
		// The catalog now carries the mark of possible loss: we are in no ISR.
		j.identity.Epoch, j.identity.Incarnations = broker.Epoch, []catalog.Incarnation{broker.Incarnation}
		j.finish(broker.Epoch, errors.Join(j.store.SetIdentity(encode(j.identity)), j.Directory.ClearPossibleLoss()))
		return
	}
	j.ctx.After(min(time.Millisecond+j.ctx.Now().Sub(j.began)/20, tickInterval), seatDue{})
}

func (j *joiner) unreachablePeers() string {
	contacts := j.Node.Contacts()
	unreachable := keep(j.otherPeers(), func(id catalog.BrokerID) bool {
		return contacts[id].Refused || j.ctx.Now().Sub(contacts[id].Last) > quietWait/2
	})
	if len(unreachable) == 0 {
		return ""
	}
	return "; " + words.Brokers(unreachable) + " cannot be reached"
}

func (j *joiner) waitingFor(what string) {
	if now := j.ctx.Now(); now.After(j.remindAt) {
		j.remindAt = now.Add(waitReminder)
		j.Logger.Warn("waiting for " + what)
	}
}

// encode is for our own plain structs, which cannot fail to encode.
func encode[T identity | description](value T) []byte {
	encoded, err := cbor.Marshal(value)
	if err != nil {
		panic(fmt.Sprintf("cannot encode %T: %v", value, err))
	}
	return encoded
}
