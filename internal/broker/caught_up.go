package broker

import (
	"errors"
	"fmt"
	"slices"

	"github.com/troupe/troupe/partitions/catalog"
)

// CaughtUp returns nil once the brokers here can stand in for any other. Its reasons name
// no topic, since a probe needs no credentials.
func (p *Process) CaughtUp() error {
	if !p.Serving() {
		return errors.New("it does not serve yet")
	}
	for _, b := range p.Brokers() {
		if err := b.CaughtUp(); err != nil {
			return err
		}
	}
	return nil
}

// CaughtUp returns nil once the broker serves, has its vote, and is in sync wherever it is a member.
func (b *Broker) CaughtUp() error {
	if !b.Serving() || b.Paused() {
		return fmt.Errorf("%v does not serve", b.id)
	}
	view, controller := b.Catalog().Current(), b.core.Controller
	switch {
	case b.core.System.Now().Sub(controller.LastHeard()) > controller.Settings.SessionTimeout:
		return fmt.Errorf("%v hears no controller", b.id)
	case !view.Active(b.id):
		return fmt.Errorf("%v is fenced", b.id)
	}
	held, behind := 0, 0
	for topic := range view.UnorderedTopics() {
		for _, partition := range topic.Partitions {
			if !slices.Contains(partition.Members(), b.id) {
				continue
			}
			if held++; partition.Leader == catalog.NoBroker || !slices.Contains(partition.ISR, b.id) {
				behind++
			}
		}
	}
	if behind > 0 {
		return fmt.Errorf("%v is out of sync in %d of its %d partitions", b.id, behind, held)
	}
	return nil
}
