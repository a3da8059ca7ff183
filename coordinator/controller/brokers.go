package controller

import (
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/troupe/troupe/bus"
	"github.com/troupe/troupe/bus/words"
	"github.com/troupe/troupe/partitions/catalog"
	"github.com/troupe/troupe/partitions/refusal"
)

// session is what the controller has heard from one broker epoch.
type session struct {
	epoch   catalog.BrokerEpoch
	heardAt time.Time
	// currentAt is the last heartbeat that showed the broker to have applied
	// owed, which was our version at the one before. A broker that beats but
	// stays behind would lead by a catalog that is out of date.
	currentAt                 time.Time
	owed                      catalog.Version
	stopping, replicasStopped bool
}

func (r *rules) session(broker *catalog.Broker) *session {
	if known := r.sessions[broker.ID]; known == nil || known.epoch != broker.Epoch {
		r.sessions[broker.ID] = &session{epoch: broker.Epoch}
	}
	return r.sessions[broker.ID]
}

func (r *rules) heartbeat(current *catalog.Catalog, from catalog.BrokerID, beat *heartbeat, now time.Time) {
	broker := current.Broker(from)
	if broker == nil || broker.Epoch != beat.Epoch {
		return
	}
	session := r.session(broker)
	session.heardAt, session.stopping = now, session.stopping || beat.Stopping
	session.replicasStopped = session.replicasStopped || beat.ReplicasStopped
	if beat.Applied >= session.owed {
		session.currentAt, session.owed = now, current.Version
	}
}

func (r *round) contact(id catalog.BrokerID) bus.Contact {
	if id == r.self {
		return bus.Contact{Last: r.now}
	}
	return r.contacts[id]
}

// healthy reports whether a broker has been heard well within its session.
func (r *round) healthy(broker *catalog.Broker) bool {
	recent, contact := r.now.Add(-r.settings.SessionTimeout/2), r.contact(broker.ID)
	return !contact.Refused && contact.Last.After(recent) && r.session(broker).currentAt.After(recent)
}

func (r *round) reviewSessions() {
	timeout := r.settings.SessionTimeout
	expired := func(last time.Time) bool { return r.now.Sub(last) > timeout && r.now.Sub(r.since) > timeout }
	for _, broker := range r.draft.Brokers() {
		session, contact := r.session(broker), r.contact(broker.ID)
		switch {
		case broker.Stopped:
		case session.stopping:
			r.fence(*broker, true, "it is shutting down")
		case session.replicasStopped:
			r.fence(*broker, true, "its replicas were stopped")
		case broker.Fenced:
			if r.healthy(broker) {
				r.unfence(*broker)
			}
		case contact.Refused:
			r.fence(*broker, false, "its bus port refuses connections")
		case r.now.Sub(contact.Last) > timeout, expired(session.heardAt):
			r.fence(*broker, false, fmt.Sprintf("it sent no heartbeat for broker.session.timeout.ms (%v)", words.Duration(timeout)))
		case expired(session.currentAt):
			r.fence(*broker, false, fmt.Sprintf("its metadata has been out of date for broker.session.timeout.ms (%v)", words.Duration(timeout)))
		}
	}
}

func (r *round) fence(broker catalog.Broker, stopped bool, cause string) {
	broker.Fenced, broker.Stopped = true, stopped
	r.draft.PutBroker(broker)
	// Only a heartbeat that has seen the fence can lift it.
	r.sessions[broker.ID] = &session{epoch: broker.Epoch, owed: r.draft.Version}
	level := slog.LevelWarn
	if stopped {
		level = slog.LevelInfo
	}
	r.decide(level, "fence", nil, cause, "%v is fenced, in broker epoch %d", broker.ID, broker.Epoch).Subject = broker.ID.Subject()
	r.revise(broker.ID, fmt.Sprintf("%v was fenced: %s", broker.ID, cause), func(p *revision) { p.exit(broker.ID) })
}

func (r *round) unfence(broker catalog.Broker) {
	broker.Fenced = false
	r.draft.PutBroker(broker)
	r.decide(slog.LevelInfo, "unfence", nil, "its heartbeats are back, and its metadata is current", "%v may serve again", broker.ID).Subject = broker.ID.Subject()
	r.revise(broker.ID, fmt.Sprintf("%v is back", broker.ID), func(*revision) {})
}

// register ends a broker's last epoch, whether or not it was fenced, and starts the next.
func (r *round) register(command *Register) error {
	broker := command.Broker
	old := r.draft.LastRegistration(broker.ID)
	lostData, cause := command.MayHaveLostData, "it started"
	switch {
	case old == nil:
	case old.Removed && old.RaftID == broker.RaftID:
		return refusal.New(kerr.BrokerIDNotRegistered, "%v has been removed", broker.ID)
	case old.Incarnation == broker.Incarnation:
		return nil
	case (len(command.Earlier) > 0 || old.RaftID == broker.RaftID) && !slices.Contains(command.Earlier, old.Incarnation):
		// This also stops a late copy from an earlier run, which would end the current one.
		return refusal.New(kerr.StaleBrokerEpoch, "the data directory is older than the last registration of %v", broker.ID)
	case old.RaftID != broker.RaftID && old.Epoch != command.Replaces:
		return refusal.New(kerr.InvalidUpdateVersion, "%v is registered with another data directory, in broker epoch %d", broker.ID, old.Epoch)
	case old.RaftID != broker.RaftID:
		lostData, cause = true, "it started with a new or restored data directory"
	case old.Survivor:
		lostData, cause = false, "the cluster was recovered from it"
	case lostData:
		cause = "it started after a stop that may have lost unsynced data"
	}

	broker.Epoch, broker.Fenced, broker.Stopped = catalog.BrokerEpoch(r.draft.Version), false, false
	broker.FormerBuses = formerBuses(old, broker.Bus)
	r.draft.PutBroker(broker)
	r.sessions[broker.ID] = &session{epoch: broker.Epoch, heardAt: r.now, currentAt: r.now}
	r.decide(slog.LevelInfo, "registration", nil, cause, "%v has broker epoch %d", broker.ID, broker.Epoch).Subject = broker.ID.Subject()
	r.revise(broker.ID, fmt.Sprintf("%v registered: %s", broker.ID, cause), func(p *revision) {
		p.exit(broker.ID)
		if lostData {
			p.distrust(broker.ID)
		}
	})
	// This holds elections too, and so must find the broker distrusted already.
	r.adoptDefaults(command)
	return nil
}

const maxFormerBuses = 8

func formerBuses(old *catalog.Broker, current string) []string {
	if old == nil {
		return nil
	}
	former := slices.DeleteFunc(append(slices.Clone(old.FormerBuses), old.Bus), func(address string) bool { return address == current })
	return former[max(len(former)-maxFormerBuses, 0):]
}
