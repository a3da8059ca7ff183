package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe/troupe/tests/checker"
	"github.com/troupe/troupe/tests/compat/cluster"
	"github.com/troupe/troupe/tests/compat/load"
)

// whole returns nil if each witness serves, and says that every partition, internal or
// not, has a leader and all its replicas in sync.
func whole(ctx context.Context, witnesses ...*cluster.Broker) error {
	for _, b := range witnesses {
		if err := b.Serving(ctx); err != nil {
			return err
		}
		metadata, err := b.Metadata(ctx)
		if err != nil {
			return fmt.Errorf("ask %s: %w", b, err)
		}
		for _, topic := range metadata.Topics {
			for _, p := range topic.Partitions {
				if p.Leader < 0 || len(p.ISR) < cluster.Size {
					return fmt.Errorf("%s says that %s/%d has leader %d and ISR %v", b, *topic.Topic, p.Partition, p.Leader, p.ISR)
				}
			}
		}
	}
	return nil
}

// ending brings a healed cluster to rest, reads all that it holds, and stops it. No client may be writing.
func (t *trial) ending(ctx context.Context) (*checker.Ending, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*patience)
	defer cancel()
	client := t.clients.connect(ctx)
	defer client.Close()
	admin := kadm.NewClient(client)

	ending := &checker.Ending{Partitions: map[checker.Partition]*checker.Remains{}}
	var probes []*checker.Write
	for _, partition := range allPartitions() {
		ending.Partitions[partition] = &checker.Remains{Serves: true}
		probes = append(probes, &checker.Write{Partition: partition, Key: "probe"})
	}
	if err := (producer{t.clients, client, t.clients.unique("probe")}).sendAll(ctx, probes); err != nil {
		return nil, fmt.Errorf("broken: %s. %w", checker.ServesAgain, err)
	}
	steps := []func(context.Context) error{
		func(ctx context.Context) error { return noTransactionOpen(ctx, admin) },
		func(ctx context.Context) error { return readBounds(ctx, admin, ending) },
		func(ctx context.Context) error { return t.clients.readOffsets(ctx, admin, ending) },
	}
	for _, topic := range topicNames() {
		steps = append(steps, func(ctx context.Context) error { return readTopic(ctx, t.cluster, topic, ending) })
	}
	// Under the quorum rule, a replica that is in sync may yet lack the last records.
	steps = append(steps, func(context.Context) error { return errors.Join(readCopies(t.cluster, ending), copiesCaughtUp(ending)) })
	for _, step := range steps {
		if err := await(ctx, step); err != nil {
			return nil, fmt.Errorf("broken: %s. %w", checker.ServesAgain, err)
		}
	}

	t.note("every broker is stopped, for its files to be read")
	if err := t.cluster.Each(ctx, (*cluster.Broker).Stop); err != nil {
		return nil, err
	}
	return ending, readCopies(t.cluster, ending)
}

// noTransactionOpen returns nil once no marker is still to come.
func noTransactionOpen(ctx context.Context, admin *kadm.Client) error {
	open, err := admin.ListTransactions(ctx, nil, []string{"Ongoing", "PrepareCommit", "PrepareAbort", "PrepareEpochFence"})
	if err == nil && len(open) > 0 {
		err = fmt.Errorf("these transactions do not end: %v", open.Sorted())
	}
	return err
}

func readBounds(ctx context.Context, admin *kadm.Client, ending *checker.Ending) error {
	starts, startErr := admin.ListStartOffsets(ctx, topicNames()...)
	stables, stableErr := admin.ListCommittedOffsets(ctx, topicNames()...)
	ends, endErr := admin.ListEndOffsets(ctx, topicNames()...)
	if err := errors.Join(startErr, stableErr, endErr, starts.Error(), stables.Error(), ends.Error()); err != nil {
		return fmt.Errorf("list offsets: %w", err)
	}
	for partition, remains := range ending.Partitions {
		in := func(listed kadm.ListedOffsets) checker.Offset {
			return checker.Offset(listed[partition.Topic][partition.Index].Offset)
		}
		if remains.Start, remains.Stable, remains.End = in(starts), in(stables), in(ends); remains.Stable != remains.End {
			return fmt.Errorf("%v: a transaction hangs at offset %d, below the high watermark at %d", partition, remains.Stable, remains.End)
		}
	}
	return nil
}

func (c *clients) readOffsets(ctx context.Context, admin *kadm.Client, ending *checker.Ending) error {
	ending.Offsets = map[string]map[checker.Partition]checker.Offset{}
	for group, fetched := range admin.FetchManyOffsets(kadm.RequireStable(ctx), slices.Collect(maps.Keys(c.groups))...) {
		if err := errors.Join(fetched.Err, fetched.Fetched.Error()); err != nil {
			return fmt.Errorf("fetch the offsets of %s: %w", group, err)
		}
		ending.Offsets[group] = map[checker.Partition]checker.Offset{}
		fetched.Fetched.Each(func(offset kadm.OffsetResponse) {
			ending.Offsets[group][checker.Partition{Topic: offset.Topic, Index: offset.Partition}] = checker.Offset(offset.At)
		})
	}
	return nil
}

// readTopic reads at both isolation levels. A record that was compacted between the two
// would pass for hidden, so a third reading must show that none was.
func readTopic(ctx context.Context, c *cluster.Cluster, topic string, ending *checker.Ending) error {
	committed, committedErr := byPartition(load.ReadCommitted(ctx, c, topic))
	uncommitted, uncommittedErr := byPartition(load.ReadAll(ctx, c, topic))
	if err := errors.Join(committedErr, uncommittedErr); err != nil {
		return err
	}
	if topics()[topic].Compacted {
		again, err := byPartition(load.ReadCommitted(ctx, c, topic))
		if err != nil {
			return err
		}
		if !maps.EqualFunc(committed, again, slices.Equal) {
			return fmt.Errorf("%s keeps changing", topic)
		}
	}
	for index := range int32(partitions) {
		remains := ending.Partitions[checker.Partition{Topic: topic, Index: index}]
		remains.Committed, remains.Uncommitted = committed[index], uncommitted[index]
	}
	return nil
}

func byPartition(records []*kgo.Record, err error) (map[int32][]checker.Record, error) {
	sorted := map[int32][]checker.Record{}
	for _, record := range records {
		sorted[record.Partition] = append(sorted[record.Partition], recordOf(record))
	}
	return sorted, err
}

func readCopies(c *cluster.Cluster, ending *checker.Ending) (err error) {
	for partition, remains := range ending.Partitions {
		remains.Copies = map[int32]checker.Copy{}
		for _, b := range c.Brokers {
			if remains.Copies[b.ID], err = readCopy(b, partition); err != nil {
				return err
			}
		}
	}
	return nil
}

func copiesCaughtUp(ending *checker.Ending) error {
	for partition, remains := range ending.Partitions {
		for broker, stored := range remains.Copies {
			if stored.End < remains.End {
				return fmt.Errorf("%v: the files of broker %d end at offset %d, not %d", partition, broker, stored.End, remains.End)
			}
		}
	}
	return nil
}

// readCopy decodes a replica's segments with the client's code, which shares none with the broker's.
func readCopy(b *cluster.Broker, partition checker.Partition) (stored checker.Copy, _ error) {
	paths, err := b.Files(partition.Topic, partition.Index, ".log")
	if err != nil {
		return stored, err
	}
	for i, path := range paths {
		base, nameErr := strconv.ParseInt(strings.TrimSuffix(filepath.Base(path), ".log"), 10, 64)
		batches, readErr := os.ReadFile(path)
		segment, end := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{KeepControlRecords: true, Offset: base},
			&kmsg.FetchResponseTopicPartition{RecordBatches: batches}, kgo.DefaultDecompressor(), nil)
		if err := errors.Join(nameErr, readErr, segment.Err); err != nil {
			return stored, fmt.Errorf("read %s: %w", path, err)
		}
		if i == 0 {
			stored.Start = checker.Offset(base)
		}
		stored.End = checker.Offset(end)
		for _, record := range segment.Records {
			stored.Records = append(stored.Records, recordOf(record))
		}
	}
	return stored, nil
}
