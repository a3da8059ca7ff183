package controller

// A broker leaves in two steps. The catalog marks it as removed, and then the quorum takes
// its seat. Its vote may be needed for that, so it runs on until it learns of both.

import (
	"errors"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/troupe/troupe/bus"
	"github.com/troupe/troupe/bus/words"
	"github.com/troupe/troupe/partitions/catalog"
	"github.com/troupe/troupe/partitions/refusal"
)

// ErrRemoved is why a broker that is no longer of its cluster stops, or does not start.
var ErrRemoved = errors.New("this broker has been removed from its cluster; to add it again, start it with an empty --data-dir")

// RemoveBroker takes a broker that holds no replica out of the cluster.
type RemoveBroker struct {
	ID catalog.BrokerID `cbor:"1,keyasint"`
	// RaftID names its data directory, so that a late copy spares a successor with the same id.
	RaftID catalog.RaftID `cbor:"2,keyasint"`
}

func (r *round) removeBroker(command *RemoveBroker) error {
	last := r.draft.LastRegistration(command.ID)
	switch {
	case last == nil || last.RaftID != command.RaftID:
		return refusal.New(kerr.BrokerIDNotRegistered, "%v is not registered", command.ID)
	case last.Removed:
		return nil
	}
	r.countLoad()
	if held := r.loadOf(last.ID).replicas; held > 0 {
		return refusal.New(kerr.InvalidReplicaAssignment, "%v still holds %s; \"troupe cluster remove\" moves them first", last.ID, count(held, "replica"))
	}
	staying := keep(without(r.voters, last.ID), func(id catalog.BrokerID) bool { return r.draft.Broker(id) != nil })
	away := keep(staying, func(id catalog.BrokerID) bool { return !r.draft.Active(id) || !r.healthy(r.draft.Broker(id)) })
	switch {
	case len(staying) == 0:
		return refusal.New(kerr.InvalidRequest, "%v is the last voter of the metadata quorum", last.ID)
	case 2*len(away) >= len(staying):
		return refusal.New(kerr.InvalidRequest, "without %v the metadata quorum would be %s, and have no majority while %s cannot be heard",
			last.ID, words.Brokers(staying), words.Brokers(away))
	}

	removed, size := *last, r.draft.Size()
	removed.Removed, removed.Fenced, removed.Stopped = true, true, true
	r.draft.PutBroker(removed)
	if len(r.draft.Overrides.Of(last.ID)) > 0 {
		r.draft.Override(last.ID, nil)
	}
	delete(r.sessions, last.ID)
	r.decide(slog.LevelInfo, "removal", nil, askedByClient, "%v is no longer of the cluster", last.ID).Subject = last.ID.Subject()
	r.followSize(size)
	return nil
}

// dismissed reports whether a registration has been removed, and its vote is not needed.
func dismissed(last *catalog.Broker, voters []catalog.BrokerID) bool {
	return last != nil && last.Removed && !slices.Contains(voters, last.ID)
}

// removed reports whether the catalog has this data directory as removed.
func (a *controllerActor) removed() bool {
	last := a.catalog.LastRegistration(a.Node.ID())
	return last != nil && last.Removed && last.RaftID == a.identity.RaftID
}

// reviewRemovals stops dialing the brokers that have gone. And since the others send nothing to
// a member that they have dropped, one that hears no controller asks, even the silent, whether that is why.
func (a *controllerActor) reviewRemovals(now time.Time) {
	patience := a.Settings.SessionTimeout
	if now.Sub(a.removalsReviewedAt) < patience {
		return
	}
	a.removalsReviewedAt = now
	contacts, raftID, removed := a.Node.Contacts(), a.identity.RaftID, a.Removed
	for _, id := range slices.Sorted(maps.Keys(contacts)) {
		switch {
		case now.Sub(contacts[id].Last) > patience && dismissed(a.catalog.LastRegistration(id), a.Voters()):
			a.Node.Forget(id)
		case contacts[id].Refused && a.registration() != nil && a.catalog.LastRegistration(id) == nil && !slices.Contains(a.Peers, id):
			a.Node.Forget(id) // It introduced itself, and ended before it had registered.
		case !contacts[id].Refused && now.Sub(a.LastHeard()) > patience:
			a.Node.Ask(id, askTimeout, func(presence bus.Presence, err error) {
				if said := hear(presence, err); said.dismisses(raftID) {
					removed()
				}
			})
		}
	}
}
