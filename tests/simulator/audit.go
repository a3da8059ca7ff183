package simulator

import (
	"path/filepath"
	"slices"
	"time"

	"github.com/troupe/troupe/coordinator/transaction"
	"github.com/troupe/troupe/partitions/batch"
	"github.com/troupe/troupe/partitions/catalog"
	"github.com/troupe/troupe/partitions/disk"
	"github.com/troupe/troupe/partitions/log"
	"github.com/troupe/troupe/partitions/replica"
	"github.com/troupe/troupe/tests/checker"
)

// audit fills in the ending as the cluster comes to rest. If that takes too long, what
// is left unfilled tells the checker which partition did not.
func (w *world) audit(c *client, ending *checker.Ending) {
	c.sleep(w.lastRequest - w.Elapsed()) // Requests that are still on their way may change the logs.
	c.awaitBrokers()
	for _, topic := range w.plan.topics {
		c.createTopic(topic)
	}
	if slices.ContainsFunc(w.machines, func(m *machine) bool { return m.loss != nil && m.loss.hidden }) {
		c.sleep(3 * scrubInterval)
	}
	ending.Partitions = map[checker.Partition]*checker.Remains{}
	var partitions []checker.Partition
	for _, topic := range w.plan.topics {
		for index := range topic.partitions {
			partitions = append(partitions, checker.Partition{Topic: topic.name, Index: index})
			ending.Partitions[partitions[len(partitions)-1]] = &checker.Remains{Serves: true}
		}
	}
	for _, where := range partitions {
		remains := ending.Partitions[where]
		for remains.Serves = false; !c.serves(where); {
			c.sleep(100 * time.Millisecond)
		}
		remains.Serves = true
	}
	// The internal topics take no records from clients, so their coordinators must show that they serve.
	if w.plan.has(transaction.Topic) {
		t := newTransactor(c, "auditor")
		for t.begin(); !t.end(t.commitOffset(c.name, partitions[0], c.newCommit(partitions[0], 0)), false); {
			t.begin()
		}
		w.groups = append(w.groups, c.name)
	}
	for _, m := range w.machines {
		m.troubled = false // All damage has been mended by now.
	}
	for _, where := range partitions {
		for !c.readWhole(where, ending.Partitions[where]) {
			c.sleep(100 * time.Millisecond)
		}
	}
	offsets := map[string]map[checker.Partition]checker.Offset{}
	for _, name := range w.groups {
		offsets[name], _ = persist(c, func() (map[checker.Partition]checker.Offset, error) { return c.stableOffsets(name) })
	}
	ending.Offsets = offsets

	// All must hold at once, since a late command may still begin a move.
	for slices.ContainsFunc(partitions, func(where checker.Partition) bool {
		remains := ending.Partitions[where]
		remains.Serves = w.copied(where, batch.Offset(remains.End))
		return !remains.Serves
	}) {
		c.sleep(20 * time.Millisecond)
	}
	for _, m := range w.machines {
		m.kill()
	}
	for _, where := range partitions {
		w.readCopies(where, ending.Partitions[where])
	}
}

func (c *client) serves(where checker.Partition) bool {
	c.metadata = c.newest
	partition := c.partition(where)
	if len(partition.ISR) < len(partition.Replicas) || partition.Move != nil || partition.Adopting() || partition.Leader == catalog.NoBroker {
		return false
	}
	if isInternal(where.Topic) {
		return true
	}
	_, err := c.deliver(c.pack(checker.Write{Partition: where, Durable: true}, 1))
	return err == nil
}

// copied reports whether every follower has the log up to end. Under the quorum rule
// being in sync does not say so.
func (w *world) copied(where checker.Partition, end batch.Offset) bool {
	partition := w.newest.TopicNamed(where.Topic).Partition(where.Index)
	return partition.Move == nil && !slices.ContainsFunc(partition.Replicas, func(id catalog.BrokerID) bool {
		run := w.machine(id).run
		return id != partition.Leader && (run == nil || run.stored[partition.ID] < end)
	})
}

// readWhole reads both isolation levels at once, since compaction goes on meanwhile.
func (c *client) readWhole(where checker.Partition, into *checker.Remains) bool {
	c.metadata = c.newest
	*into = checker.Remains{Start: c.start(where)}
	// A new leader's watermark may be behind what was acknowledged, and until it is not, it gives no end offset.
	end, err := c.listOffset(where, replica.Latest)
	if err != nil {
		return false
	}
	for next := into.Start; ; {
		got, err := c.fetch(where, next, checker.ReadCommitted)
		if into.Serves = err == nil && checker.Offset(got.HighWatermark) >= end; !into.Serves {
			return false
		}
		into.Stable, into.End = checker.Offset(got.LastStableOffset), checker.Offset(got.HighWatermark)
		if into.Stable != into.End || next == into.End {
			return into.Stable == into.End
		}
		if next = got.next; !isInternal(where.Topic) {
			into.Uncommitted, into.Committed = append(into.Uncommitted, got.all...), append(into.Committed, got.visible...)
		}
	}
}

// readCopies leaves out what a coordinator has written since the partition was read.
func (w *world) readCopies(where checker.Partition, into *checker.Remains) {
	into.Copies = map[int32]checker.Copy{}
	for _, id := range w.newest.TopicNamed(where.Topic).Partition(where.Index).Replicas {
		stored, err := w.machine(id).readCopy(where, batch.Offset(into.End))
		if err != nil {
			w.result.About = where
			w.fail("broken: %s. %v: the copy on %v cannot be read: %v", checker.LogsAgree, where, id, err)
		}
		into.Copies[int32(id)] = stored
	}
}

// folderOf returns "" if the machine has none for the partition.
func (m *machine) folderOf(where checker.Partition) string {
	parent, topic := filepath.Join(dataDir, "partitions"), m.newest.TopicNamed(where.Topic)
	name := replica.FolderName(topic, topic.Partition(where.Index), m.id)
	if names, _ := m.disk.ReadDir(parent); !slices.Contains(names, name) {
		return ""
	}
	return filepath.Join(parent, name)
}

func (m *machine) readCopy(where checker.Partition, limit batch.Offset) (checker.Copy, error) {
	opened, err := log.Open(log.Options{
		Files: disk.NewCache(m.disk, 16), Dir: m.folderOf(where), BootID: m.bootID(),
		Settings: m.settings().Topic(m.newest.TopicNamed(where.Topic).Configs),
	}, m.Now())
	if err != nil {
		return checker.Copy{}, err
	}
	defer opened.Abandon()
	stored := checker.Copy{Start: checker.Offset(opened.StartOffset()), End: checker.Offset(min(opened.EndOffset(), limit))}
	for next := opened.Origin().Base; next < batch.Offset(stored.End) && err == nil; {
		var region log.Region
		if region, err = opened.Read(next, opened.EndOffset(), 1<<20); err == nil {
			next, err = region.EndOffset(), m.decode(region, nil, func(record checker.Record, _ *batch.Header, _ bool) {
				stored.Records = append(stored.Records, record)
			})
		}
	}
	return stored, err
}
