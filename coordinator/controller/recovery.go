package controller

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"time"

	"github.com/fxamacker/cbor/v2"

	"github.com/troupe/troupe/coordinator/controller/internal/quorum"
	"github.com/troupe/troupe/partitions/batch"
	"github.com/troupe/troupe/partitions/catalog"
	"github.com/troupe/troupe/partitions/disk"
	"github.com/troupe/troupe/partitions/replica"
)

// The lost brokers may have gone on without the survivor, and clients and returning disks
// remember how far. So every epoch leaps past anything that they can have reached. It also gains
// one for each second since the last recovery, so that two from one backup share no epoch.
const (
	leastLeap = 100_000
	// These leap so many times as far as an epoch.
	versionLeap    = 1000
	producerIDLeap = 100_000
	// firstRecovery stands for the last of a cluster that has had none. It is the start of 2026.
	firstRecovery = 1_767_225_600
)

// Copy says what a survivor has of a partition, by its own metadata and marks.
type Copy string

const (
	// InSync has every record that was committed.
	InSync Copy = "in-sync"
	// InQuorum was in sync under the quorum rule, and so may lack the latest committed records.
	InQuorum Copy = "quorum"
	// Behind may lack any number. It does not lead until the other replicas have told what they have.
	Behind Copy = "behind"
	// NoCopy waits for those too.
	NoCopy Copy = "none"
)

// Recovery is what becomes of a cluster that is rebuilt from one of its brokers.
type Recovery struct {
	ClusterID string
	// Others lose their votes, and join anew when they start.
	Others     []catalog.BrokerID
	Partitions []RecoveredPartition
}

// RecoveredPartition is one partition's prospects.
type RecoveredPartition struct {
	Topic    string
	Index    int32
	Replicas []catalog.BrokerID
	Copy     Copy
}

// Recover says what it would mean to make a stopped broker its cluster's only voter, and with
// execute does so, in one write.
func Recover(directory *disk.Directory, execute bool) (_ *Recovery, err error) {
	store, err := quorum.OpenStore(directory.Volume(), filepath.Join(directory.Path(), storeFile))
	if err != nil {
		return nil, fmt.Errorf("cannot open %s: %w; choose another survivor, or a backup", storeFile, err)
	}
	defer func() { err = errors.Join(err, store.Close()) }()
	known, stored, err := lastKnown(store)
	self := brokerOf(quorum.ID(stored.RaftID))
	switch {
	case err != nil:
		return nil, fmt.Errorf("cannot read %s: %w; choose another survivor, or a backup", storeFile, err)
	case known.Broker(self) == nil && known.LastRegistration(self) != nil:
		return nil, fmt.Errorf("%v was removed from its cluster, and has no replica; choose another survivor, or a backup", self)
	case known.Broker(self) == nil:
		return nil, fmt.Errorf("%s does not have this broker as a member of a cluster; choose another survivor, or a backup", storeFile)
	}
	// A new disk that has copied only some of the metadata knows itself by its predecessor's places.
	intact := func(p *catalog.Partition) bool {
		return known.Broker(self).RaftID == stored.RaftID && replica.Intact(directory.Volume(), directory.Path(), known.Topic(p.ID.Topic), p, self)
	}
	next, report := rebuild(known, self, intact, time.Now(), rand.Uint64)
	if !execute {
		return report, nil
	}
	survivor := next.Broker(self)
	renewed := identity{
		Cluster: next.Cluster.ID, RaftID: survivor.RaftID, Epoch: survivor.Epoch,
		Incarnations: []catalog.Incarnation{survivor.Incarnation}, RecoveredAt: next.Cluster.RecoveredAt,
	}
	return report, store.Reset(encode(renewed), quorum.ID(survivor.RaftID), next.Snapshot().Encode())
}

// lastKnown applies the whole log. What is committed is not synced, and the broker's
// folders may rest on any of it.
func lastKnown(store *quorum.Store) (known *catalog.Catalog, stored identity, err error) {
	if encoded := store.Identity(); encoded != nil {
		err = cbor.Unmarshal(encoded, &stored)
	}
	changes, readErr := store.Changes()
	if err := errors.Join(err, readErr); err != nil {
		return nil, stored, err
	}
	known = catalog.Empty()
	for _, encoded := range changes {
		if known, err = apply(known, encoded); err != nil {
			return nil, stored, err
		}
	}
	return known, stored, nil
}

// rebuild gives every broker a registration that no data directory knows, so that any other
// which returns finds itself outdated, and forgets its votes.
func rebuild(known *catalog.Catalog, self catalog.BrokerID, intact func(*catalog.Partition) bool, now time.Time, random func() uint64) (*catalog.Catalog, *Recovery) {
	draft, report := known.Edit(), &Recovery{ClusterID: known.Cluster.ID}
	last := max(known.Cluster.RecoveredAt, firstRecovery)
	draft.Cluster.Founders, draft.Cluster.RecoveredAt = 0, max(now.Unix(), last)
	leap := leastLeap + draft.Cluster.RecoveredAt - last
	draft.Version += catalog.Version(leap * versionLeap)
	draft.Cluster.NextProducerID += batch.ProducerID(leap * producerIDLeap)
	for _, was := range known.Brokers() {
		broker := *was
		broker.Epoch, broker.RaftID, broker.Incarnation = catalog.BrokerEpoch(draft.Version), newRaftID(broker.ID, random()), catalog.Incarnation(random())
		broker.Fenced, broker.Stopped, broker.Survivor = true, true, broker.ID == self
		if draft.PutBroker(broker); !broker.Survivor {
			report.Others = append(report.Others, broker.ID)
		}
	}
	for was := range known.Partitions() {
		p, held := *was, copyOn(self, was, intact)
		p.Leader, p.LeaderEpoch, p.Epoch = catalog.NoBroker, p.LeaderEpoch+batch.LeaderEpoch(leap), p.Epoch+catalog.PartitionEpoch(leap)
		// No ballot could find its witnesses, so the next election goes by the ISR rule.
		p.ISR, p.Eligible, p.Distrusted, p.Quorum = nil, nil, p.Replicas, 0
		if held == InSync || held == InQuorum {
			p.Eligible, p.Distrusted = []catalog.BrokerID{self}, without(p.Replicas, self)
		}
		draft.PutPartition(p)
		report.Partitions = append(report.Partitions, RecoveredPartition{known.Topic(p.ID.Topic).Name, p.ID.Index, p.Replicas, held})
	}
	return draft.Catalog, report
}

func copyOn(self catalog.BrokerID, p *catalog.Partition, intact func(*catalog.Partition) bool) Copy {
	switch {
	case !slices.Contains(p.Replicas, self):
		return NoCopy
	case !slices.Contains(p.ISR, self) && !slices.Contains(p.Eligible, self), !intact(p):
		return Behind
	case p.Quorum > 0:
		return InQuorum
	}
	return InSync
}
