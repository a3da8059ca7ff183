package load

import (
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/troupe/troupe/tests/compat/cluster"
)

// NewProducer returns an idempotent acks=all client that sends records,
// uncompressed, to the partitions they name. Options override its settings.
func NewProducer(c *cluster.Cluster, options ...kgo.Opt) (*kgo.Client, error) {
	const backoff = 25 * time.Millisecond
	return c.NewClient(append([]kgo.Opt{
		kgo.RequiredAcks(kgo.AllISRAcks()),
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerBatchCompression(kgo.NoCompression()),
		kgo.ProducerLinger(0),
		// By default the client would take a new id and carry on, hiding the loss.
		kgo.StopProducerOnDataLossDetected(),
		// One stalled partition must not fill the buffer and hold up the others.
		kgo.MaxBufferedRecords(1 << 20),
		// With the defaults, the client's own waits would outlast a failover.
		kgo.MetadataMinAge(backoff),
		kgo.RetryBackoffFn(func(int) time.Duration { return backoff }),
	}, options...)...)
}

// EndOffsets returns the high watermark of each of the topic's partitions.
func EndOffsets(ctx context.Context, client *kgo.Client, topic string) (map[int32]int64, error) {
	ends := map[int32]int64{}
	err := cluster.Await(ctx, func() error {
		listed, err := kadm.NewClient(client).ListEndOffsets(ctx, topic)
		if err != nil {
			return err
		}
		listed.Each(func(end kadm.ListedOffset) { ends[end.Partition] = end.Offset })
		return listed.Error()
	})
	return ends, err
}

// ReadAll consumes each of a topic's partitions, assigned by hand, from offset
// 0 to its high watermark.
func ReadAll(ctx context.Context, c *cluster.Cluster, topic string) ([]*kgo.Record, error) {
	return read(ctx, c, topic, kgo.ReadUncommitted())
}

// ReadCommitted is ReadAll under read_committed, so it waits for the
// transactions that are open to end.
func ReadCommitted(ctx context.Context, c *cluster.Cluster, topic string) ([]*kgo.Record, error) {
	return read(ctx, c, topic, kgo.ReadCommitted())
}

func read(ctx context.Context, c *cluster.Cluster, topic string, isolation kgo.IsolationLevel) ([]*kgo.Record, error) {
	// A partition may end in a marker, and only seeing it shows that the end is reached.
	client, err := c.NewClient(kgo.FetchMaxWait(100*time.Millisecond),
		kgo.FetchIsolationLevel(isolation), kgo.KeepControlRecords())
	if err != nil {
		return nil, err
	}
	defer client.Close()
	unread, err := EndOffsets(ctx, client, topic)
	if err != nil {
		return nil, err
	}
	starts := map[int32]kgo.Offset{}
	for partition, end := range unread {
		starts[partition] = kgo.NewOffset().At(0)
		if end == 0 {
			delete(unread, partition)
		}
	}
	client.AddConsumePartitions(map[string]map[int32]kgo.Offset{topic: starts})

	var records []*kgo.Record
	for len(unread) > 0 {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return nil, fmt.Errorf("read %s up to offsets %v: %w", topic, unread, err)
		}
		fetches.EachRecord(func(record *kgo.Record) {
			if !record.Attrs.IsControl() {
				records = append(records, record)
			}
			if record.Offset+1 >= unread[record.Partition] {
				delete(unread, record.Partition)
			}
		})
	}
	return records, nil
}
