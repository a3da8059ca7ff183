package replica

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"time"

	"github.com/troupe/troupe/actors"
	"github.com/troupe/troupe/partitions/catalog"
	"github.com/troupe/troupe/partitions/config"
)

// StepDownAfter is how many failures in a row make a replica give up its place
// in the ISR, and with that its leadership.
const StepDownAfter = 3

type (
	catalogChanged struct{}
	checkContacts  struct{}
)

// supervisor is the parent of a broker's replicas. It keeps one for each
// partition that the catalog assigns here, and gives each its view. It does no
// I/O, since a replica's restart waits on it.
type supervisor struct {
	*Service
	ctx         *actors.Context
	housekeeper *actors.Ref

	// These are as the replicas last heard them.
	catalog      *catalog.Catalog
	surroundings *Surroundings
	throttles    map[catalog.PartitionID]Throttles

	// awakeSince is when this process last came out of a stall. Silence from
	// before then was ours, and is not held against anyone.
	awakeSince, checkedAt time.Time
	// doomed holds the folders of deleted replicas that have yet to stop.
	doomed map[*actors.Ref]string
	// running is the slots whose actors are this incarnation's children.
	running map[*slot]bool
}

func (s *supervisor) Start(ctx *actors.Context) error {
	s.ctx, s.catalog, s.surroundings = ctx, catalog.Empty(), &Surroundings{}
	s.doomed, s.running = map[*actors.Ref]string{}, map[*slot]bool{}
	s.housekeeper = ctx.Spawn(actors.Spec{Name: "housekeeper", New: func() actors.Actor { return &housekeeper{Service: s.Service} }})
	self := ctx.Self()
	sweeper := ctx.Spawn(actors.Spec{Name: "sweeper", New: func() actors.Actor { return &sweeper{Service: s.Service} }})
	ctx.Spawn(actors.Spec{Name: "gauge", New: func() actors.Actor { return &gauge{Service: s.Service, parent: self, sweeper: sweeper} }})
	return s.Receive(checkContacts{})
}

func (s *supervisor) Receive(message any) error {
	switch message := message.(type) {
	case checkContacts:
		s.ctx.OnTheBeat(TickInterval, checkContacts{})
		s.reconcile(s.ctx.Now())
	case catalogChanged:
		s.reconcile(s.ctx.Now())
	case actors.ChildStopped:
		if folder, ok := s.doomed[message.Child]; ok {
			delete(s.doomed, message.Child)
			s.housekeeper.Send(removeFolder(folder))
		}
	}
	return nil
}

func (*supervisor) Stop(error) {}

func (s *supervisor) reconcile(now time.Time) {
	next := s.Controller.Applied().Current()
	surroundings := s.survey(next, now)
	everyone := !surroundings.equal(s.surroundings) || next.Cluster.MinInSyncReplicas != s.catalog.Cluster.MinInSyncReplicas ||
		next.Overrides != s.catalog.Overrides
	if everyone {
		s.surroundings = surroundings
	} else if next == s.catalog {
		return
	}
	throttles := throttlesOn(s.self.ID, next, s.Settings)
	for _, topic := range next.Topics() {
		if everyone || topic != s.catalog.Topic(topic.ID) || config.Throttles(topic.Configs) {
			s.updateTopic(next, topic, throttles, everyone)
		}
	}
	if s.catalog.Version == 0 || next.LacksTopicOf(s.catalog) {
		for _, slot := range s.orderedSlots() {
			if next.Topic(slot.id.Topic) == nil {
				s.remove(slot)
			}
		}
	}
	s.catalog, s.throttles = next, throttles
	s.served.Publish(next)
}

func (s *supervisor) survey(c *catalog.Catalog, now time.Time) *Surroundings {
	timeout := s.Settings.SessionTimeout
	if now.Sub(s.checkedAt) > max(timeout/2, 2*TickInterval) {
		s.awakeSince = now
	}
	s.checkedAt = now
	// Whoever was silent before the stall stays so until heard.
	silent := func(last time.Time, was bool) bool {
		return now.Sub(last) > timeout && (was || now.Sub(s.awakeSince) > timeout)
	}

	surroundings := &Surroundings{
		Self: s.self, Active: map[catalog.BrokerID]catalog.BrokerEpoch{}, MaxLag: s.Settings.ReplicaLagTime, Full: s.fullDisks.list(s.self.ID, now),
		ControllerSilent: silent(s.Controller.LastHeard(), s.surroundings.ControllerSilent),
	}
	contacts := s.Node.Contacts()
	for _, broker := range c.Brokers() {
		if !broker.Fenced {
			surroundings.Active[broker.ID] = broker.Epoch
		}
		if broker.ID != s.self.ID && silent(contacts[broker.ID].Last, s.surroundings.silent(broker.ID)) {
			surroundings.Silent = append(surroundings.Silent, broker.ID)
		}
	}
	return surroundings
}

func (s *Surroundings) equal(other *Surroundings) bool {
	return s.Self == other.Self && s.ControllerSilent == other.ControllerSilent &&
		maps.Equal(s.Active, other.Active) && slices.Equal(s.Silent, other.Silent) && slices.Equal(s.Full, other.Full)
}

func (s *supervisor) updateTopic(c *catalog.Catalog, topic *catalog.Topic, throttles map[catalog.PartitionID]Throttles, everyone bool) {
	if old := s.catalog.Topic(topic.ID); old == nil || !maps.Equal(old.Configs, topic.Configs) {
		everyone = true
	}
	settings := c.Settings(s.self.ID, s.Settings).Topic(topic.Configs)
	for _, partition := range topic.Partitions {
		if !everyone && partition == s.catalog.Partition(partition.ID) && maps.Equal(throttles[partition.ID], s.throttles[partition.ID]) {
			continue
		}
		held := s.slotFor(topic, partition)
		if held == nil {
			continue
		}
		held.view.Store(&View{
			Version: c.Version, Topic: topic.Name, Partition: partition,
			Settings: settings, MinISR: c.MinISR(partition), Throttles: throttles[partition.ID], Surroundings: s.surroundings,
		})
		if s.running[held] {
			held.actor.Load().Send(viewChanged{})
		} else {
			s.spawn(held)
		}
	}
}

// slotFor returns nil if the partition is not assigned here. It removes a replica that has been
// moved away, even if a later move has brought another.
func (s *supervisor) slotFor(topic *catalog.Topic, partition *catalog.Partition) *slot {
	held, ours, assigned := s.slots[partition.ID], slices.Contains(partition.Replicas, s.self.ID), partition.Assigned[s.self.ID]
	if held != nil && ours && held.assigned == assigned {
		return held
	}
	if held != nil {
		s.remove(held)
	}
	if !ours {
		return nil
	}
	held = &slot{id: partition.ID, assigned: assigned, folder: filepath.Join(s.DataDir, partitionsFolder, FolderName(topic, partition, s.self.ID))}
	held.predatesRun = max(partition.Created, assigned) < catalog.Version(s.self.Epoch)
	if saved := s.restored[partition.ID]; held.predatesRun && saved.Assigned == assigned {
		held.latest = saved
	}
	return held
}

// ActorName names the actor of a partition's replica.
func ActorName(topic string, index int32) string { return fmt.Sprintf("replica %s/%d", topic, index) }

func (s *supervisor) spawn(slot *slot) {
	service, view := s.Service, slot.view.Load()
	slot.actor.Store(s.ctx.Spawn(actors.Spec{
		Name: ActorName(view.Topic, view.Partition.ID.Index), Subject: slot.id.Subject(),
		New: func() actors.Actor { return &replicaActor{service: service, slot: slot} },
		Failed: func(cause error, inARow int) {
			// It may not even get as far as starting, so we petition for it.
			if inARow >= StepDownAfter {
				why := fmt.Sprintf("its replica on %v has failed %d times in a row: %v", service.self.ID, inARow, cause)
				service.StepDown(slot.view.Load().Partition, why)
			}
		},
	}))
	s.running[slot] = true
	s.mu.Lock()
	defer s.mu.Unlock()
	s.slots[view.Partition.ID] = slot
}

func (s *supervisor) remove(slot *slot) {
	s.mu.Lock()
	delete(s.slots, slot.id)
	s.mu.Unlock()
	slot.deleted.Store(true)
	if s.running[slot] { // If not, the housekeeper's first sweep takes its folder.
		delete(s.running, slot)
		actor := slot.actor.Load()
		s.doomed[actor] = slot.folder
		actor.Stop()
	}
}
