package transaction

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/troupe/troupe/bus"
	"github.com/troupe/troupe/coordinator/shard"
	"github.com/troupe/troupe/partitions/batch"
	"github.com/troupe/troupe/partitions/catalog"
)

// Subject files the decisions about a transactional id.
func Subject(id string) bus.Subject { return shard.Subject(noun, id) }

// Report is a transactional id as its coordinator holds it.
type Report struct {
	Description
	// Updated is when its state was last stored.
	Updated batch.Timestamp
}

// Inspect reports on the transactional ids that are named or have these producers,
// or on all, of those that this broker coordinates.
func (s *Service) Inspect(ctx context.Context, ids []string, producers []batch.ProducerID, all bool) shard.Inspection[Report] {
	selection := shard.Selection[Listing]{Keys: ids}
	if all || len(producers) > 0 {
		selection.Also = func(listing Listing) bool { return all || slices.Contains(producers, listing.Producer.ID) }
	}
	return shard.Inspect(ctx, s.runtime, selection, func(machine shard.Machine[Request, Listing], _ *catalog.Catalog) Report {
		t := machine.(*Transaction)
		listing, _ := t.Summary()
		return Report{Description: Description{Listing: listing, Timeout: t.timeout, Partitions: t.byTopic()}, Updated: t.updated}
	})
}

// Interruption is the facts of an abort, and of the fencing of a producer.
type Interruption struct {
	Trigger Trigger
	// Producer is the one that it befell.
	Producer batch.Producer
	// Began is when the transaction did, if one was open.
	Began   batch.Timestamp
	Timeout time.Duration
	// By is who claimed the id.
	By shard.Client
}

// Trigger is the reason for an Interruption.
type Trigger string

// The triggers.
const (
	TimedOut Trigger = "timed-out"
	// Claimed is by a new producer, and Renewed by the same one, which wanted a new epoch (KIP-360).
	Claimed Trigger = "claimed"
	Renewed Trigger = "renewed"
	// Requested is by the producer's own EndTxn.
	Requested Trigger = "requested"
)

func (t *Transaction) interruption(trigger Trigger, by shard.Client) bus.Facts {
	by.ID = fmt.Sprintf("%.200s", by.ID)
	return bus.NewFacts(Interruption{Trigger: trigger, Producer: t.producer, Began: t.began, Timeout: t.timeout, By: by})
}
