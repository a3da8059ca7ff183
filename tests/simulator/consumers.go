package simulator

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/troupe/troupe/coordinator/group"
	"github.com/troupe/troupe/internal/broker"
	"github.com/troupe/troupe/partitions/batch"
	"github.com/troupe/troupe/partitions/batch/batchtest"
	"github.com/troupe/troupe/partitions/catalog"
	"github.com/troupe/troupe/partitions/log"
	"github.com/troupe/troupe/partitions/replica"
	"github.com/troupe/troupe/tests/checker"
)

// page is the answer to a fetch, decoded.
type page struct {
	replica.Fetched
	// all has every record, and visible those that the isolation level shows.
	all, visible []checker.Record
	next         checker.Offset
}

// fetch goes where it was last sent, until it meets an error there. A client with a rack
// also strays to any replica, as one does whose metadata is old.
func (c *client) fetch(where checker.Partition, from checker.Offset, isolation checker.Isolation) (page, error) {
	partition := c.partition(where)
	source := cmp.Or(c.sources[where], partition.Leader)
	if c.rack != nil && c.Chance(0.2) {
		source = pick(c.Scheduler, partition.Replicas...)
	}
	got, err := c.fetchFrom(source, where, from, isolation)
	switch {
	case err != nil:
		delete(c.sources, where)
	case got.Preferred != nil:
		c.sources[where] = *got.Preferred
		c.count("consumers sent to a follower")
	}
	return got, err
}

func (c *client) fetchFrom(source catalog.BrokerID, where checker.Partition, from checker.Offset, isolation checker.Isolation) (page, error) {
	request := replica.Fetch{
		Partition: c.partition(where).ID, AnyReplica: c.rack != nil, CurrentLeaderEpoch: batch.NoLeaderEpoch, LastFetchedEpoch: batch.NoLeaderEpoch,
		Isolation: replica.Isolation(isolation), Offset: batch.Offset(from), MaxBytes: pick(c.Scheduler, 500, 1<<20),
	}
	if !slices.Contains(c.rack, source) {
		request.Nearby = c.rack
	}
	return call(c, source, func(core *broker.Core, reply func(page, error)) {
		request.Verified = c.machine(source).misleading
		request.Reply = func(fetched replica.Fetched, err error) {
			result := page{Fetched: fetched, next: max(from, checker.Offset(fetched.Records.EndOffset()))}
			if err == nil && !request.Verified && c.machine(source).misleading {
				err = errNoAnswer // An offset was damaged while the request waited, which Verified would have caught.
			}
			if err == nil {
				err = c.decode(fetched.Records, fetched.Aborted, func(record checker.Record, header *batch.Header, aborted bool) {
					if record.Offset < from || header.Control {
						return
					}
					if result.all = append(result.all, record); !aborted {
						result.visible = append(result.visible, record)
					}
				})
			}
			if errors.Is(err, kerr.OffsetOutOfRange) {
				c.checkOutOfRange(where, core, err)
			} else if err == nil && core.Replicas.Served().Current().Partition(request.Partition).Leader != source {
				c.result.Tally["records read from followers"] += len(result.visible)
			}
			reply(result, err)
		}
		core.Replicas.Send(&request)
	})
}

// decode goes through a region as a consumer does. What is not a client's record is named by its bytes.
func (w *world) decode(region log.Region, aborts []log.AbortedTransaction, visit func(_ checker.Record, _ *batch.Header, aborted bool)) error {
	run := make([]byte, region.Size())
	if len(run) > 0 {
		if _, err := region.ReadAt(run, 0); err != nil {
			return fmt.Errorf("%w: %w", kerr.KafkaStorageError, err)
		}
	}
	for len(run) > 0 {
		next, rest, err := batch.Next(run)
		if err == nil {
			err = next.Verify()
		}
		if err != nil {
			return fmt.Errorf("%w: %w", kerr.CorruptMessage, err)
		}
		header, records := next.Header(), batchtest.Records(next)
		begun := func(abort log.AbortedTransaction) bool {
			return abort.Producer == header.ProducerID && abort.First < header.EndOffset()
		}
		for _, record := range records {
			name, known := w.stamped[header.BaseTimestamp+batch.Timestamp(record.TimestampDelta64)]
			if !known || record.Value != nil && string(record.Value) != string(name) {
				name = checker.Name(fmt.Sprintf("%x=%x in epoch %d", record.Key, record.Value, header.LeaderEpoch))
			}
			offset := checker.Offset(header.BaseOffset) + checker.Offset(record.OffsetDelta)
			visit(checker.Record{Offset: offset, Name: name}, &header, header.Transactional && slices.ContainsFunc(aborts, begun))
		}
		if header.Control && len(records) > 0 {
			if marker, _, _ := next.Marker(); !marker.Commit {
				aborts = slices.DeleteFunc(slices.Clone(aborts), begun)
			}
		}
		run = rest
	}
	return nil
}

// start returns a partition's start offset, or 0 if its leader does not say.
func (c *client) start(where checker.Partition) checker.Offset {
	found, _ := c.listOffset(where, replica.Earliest)
	return found
}

func (c *client) listOffset(where checker.Partition, at batch.Timestamp) (checker.Offset, error) {
	partition := c.partition(where)
	found, err := call(c, partition.Leader, func(core *broker.Core, reply func(log.Found, error)) {
		core.Replicas.Send(&replica.ListOffset{Partition: partition.ID, CurrentLeaderEpoch: batch.NoLeaderEpoch, Timestamp: at, Reply: reply})
	})
	return checker.Offset(found.Offset), err
}

// read is fetch, for the checker to see.
func (c *client) read(where checker.Partition, from checker.Offset, isolation checker.Isolation) (page, error) {
	got, err := c.fetch(where, from, isolation)
	if err == nil && got.next > from {
		c.whisper(where.String(), "%s reads [%d,%d): %v", c.name, from, got.next, got.visible)
		c.history.Read(checker.Reading{Partition: where, Isolation: isolation, From: from, To: got.next, Records: got.visible})
		c.readUpTo[where] = max(c.readUpTo[where], got.next)
		c.result.Tally["records read"] += len(got.visible)
	}
	return got, err
}

// consume follows a partition, and now and then goes back.
func (c *client) consume(where checker.Partition) {
	isolation := pick(c.Scheduler, checker.ReadUncommitted, checker.ReadCommitted, checker.ReadCommitted)
	c.mayBeCredulous()
	c.mayHaveRack()
	for next := checker.Offset(0); ; c.rest() {
		switch got, err := c.read(where, next, isolation); {
		case errors.Is(err, kerr.OffsetOutOfRange):
			next = c.start(where)
			c.backOff()
		case err != nil:
			c.backOff()
		case c.Chance(0.05):
			next = max(got.next-checker.Offset(c.IntN(30)), 0)
		default:
			next = got.next
		}
	}
}

const committerGroup = "committers"

func askGroup[In, Out any](c *client, name string, in In) (Out, error) {
	return call(c, c.coordinator(group.Topic, name).Leader, func(core *broker.Core, reply func(Out, error)) {
		request := &group.Call[In, Out]{Group: name, In: in}
		request.Client.ID, request.Reply = c.name, reply
		core.Groups.Send(request)
	})
}

func (c *client) newCommit(where checker.Partition, offset checker.Offset) group.Commit {
	return group.Commit{
		Generation: -1, Partitions: []catalog.PartitionID{c.partition(where).ID},
		Offsets: []group.Offset{{Offset: batch.Offset(offset), LeaderEpoch: batch.NoLeaderEpoch}},
	}
}

// commitOffsets gives each commit an offset of its own, so that the last can be told.
func (c *client) commitOffsets() {
	for offset := checker.Offset(1); ; offset++ {
		commit := &checker.Commit{Group: committerGroup, Partition: c.somePartition(events), Offset: offset}
		c.history.SendCommit(commit)
		if _, err := askGroup[group.Commit, group.Done](c, commit.Group, c.newCommit(commit.Partition, offset)); err != nil {
			c.backOff()
			continue
		}
		c.whisper(commit.Group, "offset %d of %v is committed", offset, commit.Partition)
		c.history.AcknowledgeCommit(commit)
		c.count("offsets committed")
		c.rest()
	}
}

// stableOffsets fails while a transaction holds any of a group's offsets in events.
func (c *client) stableOffsets(name string) (map[checker.Partition]checker.Offset, error) {
	fetch := group.Fetch{MemberEpoch: -1, RequireStable: true}
	for _, partition := range c.metadata.TopicNamed(events).Partitions {
		fetch.Partitions = append(fetch.Partitions, partition.ID)
	}
	found, err := askGroup[group.Fetch, map[catalog.PartitionID]group.Offset](c, name, fetch)
	offsets := map[checker.Partition]checker.Offset{}
	for id, offset := range found {
		if offset.Unstable {
			return nil, kerr.UnstableOffsetCommit
		}
		offsets[checker.Partition{Topic: events, Index: id.Index}] = checker.Offset(offset.Offset)
	}
	return offsets, err
}

// checkOutOfRange fails the run if a replica tells a consumer that records which it has read are
// not there. A leader that is below the minimum has no means to know better.
func (c *client) checkOutOfRange(where checker.Partition, core *broker.Core, refused error) {
	var asked, start, end checker.Offset
	if _, err := fmt.Sscanf(refused.Error(), "offset %d is not within the log's [%d,%d]", &asked, &start, &end); err != nil {
		c.fail("%s cannot read %q", c.name, refused)
	}
	known := core.Replicas.Served().Current()
	partition := known.TopicNamed(where.Topic).Partition(where.Index)
	if end < asked && asked <= c.readUpTo[where] && !c.history.Topics[where.Topic].Lossy && len(partition.ISR) >= known.MinISR(partition) {
		c.fail("%s has read %v up to offset %d, and is told that %v", c.name, where, asked, refused)
	}
}
