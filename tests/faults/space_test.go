package faults_test

import (
	"fmt"
	"math"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe/troupe/coordinator/group"
	"github.com/troupe/troupe/partitions/batch/batchtest"
	"github.com/troupe/troupe/partitions/catalog"
	"github.com/troupe/troupe/partitions/disk/disktest"
)

const reserve = 256 << 10

type volumes map[id]*disktest.Memory

// startOnVolumes starts brokers whose whole data directories are on disks that can fill up.
func startOnVolumes(t *testing.T, brokers int, settings ...string) (*rig, volumes) {
	t.Parallel()
	r, disks := newRig(t, brokers, append(settings, fmt.Sprint("troupe.disk.reserve.bytes=", reserve))...), volumes{}
	for n, options := range r.options {
		disks[n] = disktest.NewMemory()
		options.Volume = disks[n]
	}
	r.start(all[:brokers]...)
	return r, disks
}

// leave has another program take all of some disks but so many bytes.
func (v volumes) leave(free int64, ids ...id) {
	for _, n := range ids {
		v[n].SetCapacity(v[n].Used() + free)
	}
}

func (v volumes) fail(n id, operation disktest.Operation, part string, err error) {
	v[n].SetFault(func(attempted disktest.Operation, path string) error {
		if attempted == operation && strings.Contains(path, part) {
			return err
		}
		return nil
	})
}

// awaitFull waits until brokers have found their disks full, and a topic's leader refuses for that reason.
func (r *rig) awaitFull(topic string, ids ...id) {
	r.t.Helper()
	for _, n := range ids {
		r.awaitLog("disk-full", fmt.Sprintf("%v takes no more", n), "troupe.disk.reserve.bytes")
	}
	partition := kmsg.NewProduceRequestTopicPartition()
	partition.Records = batchtest.Build(values("refused"))
	request := &kmsg.ProduceRequest{Topics: []kmsg.ProduceRequestTopic{{Topic: topic, Partitions: []kmsg.ProduceRequestTopicPartition{partition}}}}
	r.eventually("a producer is told why it is refused", func() bool {
		leader := r.awaitPartition(topic, "has a leader", func(p *catalog.Partition) bool { return p.Leader != catalog.NoBroker }).Leader
		answer := r.ask(leader, request).(*kmsg.ProduceResponse).Topics[0].Partitions[0]
		return answer.ErrorCode == kerr.KafkaStorageError.Code && strings.Contains(*answer.ErrorMessage, "troupe.disk.reserve.bytes")
	})
}

func underBothRules(t *testing.T, test func(t *testing.T, rule string)) {
	t.Parallel()
	for _, rule := range []string{"isr", "quorum"} {
		t.Run(rule, func(t *testing.T) { test(t, "troupe.commit.rule="+rule) })
	}
}

func TestFailedWriteStopsAReplicaOnceAndForAsLongAsTheDiskIsBad(t *testing.T) {
	underBothRules(t, func(t *testing.T, rule string) {
		r, disks := startOnVolumes(t, 3)
		r.create("t", all, rule)
		r.awaitLeader("t", 1)
		load := r.load("t")
		disks.fail(1, disktest.Write, "t-0.", syscall.EROFS)
		r.awaitLog("level=ERROR", "disk-failure", "broker=1", "read-only file system")
		r.awaitLog("election", "the disk of broker 1 has failed")
		r.awaitPartition("t", "has another leader", func(p *catalog.Partition) bool { return p.Leader > 1 })
		moved := r.awaitISR("t", 2, 3)
		load.verify()

		// The partition is idle now, so a replica that came back would be in sync at once.
		tried := disks[1].Count(disktest.Remove)
		r.eventually("the disk has been tried twice", func() bool { return disks[1].Count(disktest.Remove) >= tried+2 })
		require.Equal(t, moved.Epoch, r.awaitISR("t", 2, 3).Epoch)
		require.Equal(t, 1, strings.Count(r.log.String(), "disk-failure"))
		r.awaitMetrics(map[string]float64{"disk_failures_total": 1})
		require.False(t, r.logged("restart"))

		disks[1].SetFault(nil)
		r.awaitISR("t", all...)
		r.awaitLog("disk-recovery", "broker=1")
	})
}

func TestOnlyReplicaAnswersWithAStorageErrorUntilItsDiskIsBack(t *testing.T) {
	r, disks := startOnVolumes(t, 1)
	r.create("t", []id{1})
	r.write("t", "a")
	disks.fail(1, disktest.Write, "t-0.", syscall.EIO)
	_, err := r.produce(1, "t", kgo.AllISRAcks(), values("refused"))
	require.ErrorIs(t, err, kerr.KafkaStorageError)
	_, err = r.fetch(1, "t")
	require.ErrorIs(t, err, kerr.KafkaStorageError)

	disks[1].SetFault(nil)
	r.write("t", "b")
	r.expect("t", "a", "b")
}

func TestFailedSyncIsRememberedThoughTheDiskCannotStoreTheMark(t *testing.T) {
	r, disks := startOnVolumes(t, 3)
	r.create("t", all, "flush.messages=1")
	r.write("t", "a")
	disks[1].SetFault(func(operation disktest.Operation, path string) error {
		if strings.Contains(path, "t-0.") && (operation != disktest.Write || !strings.HasSuffix(path, ".log")) {
			return syscall.EIO
		}
		return nil
	})
	r.write("t", "b")
	disks[1].SetFault(nil)
	r.awaitLog("broker 1 may have lost data")
	r.awaitISR("t", all...)
	r.expect("t", "a", "b")
}

func TestOneFullDiskStallsNoPartitionAndKeepsItsReserve(t *testing.T) {
	underBothRules(t, func(t *testing.T, rule string) {
		r, disks := startOnVolumes(t, 3, "replica.lag.time.max.ms=600000")
		r.create("led", all, rule)
		r.create("followed", []id{2, 1, 3}, rule)
		led, followed := r.load("led"), r.load("followed")
		disks.leave(reserve-1, 1)
		require.NotEqualValues(t, 1, r.awaitISR("led", 2, 3).Leader)
		r.awaitISR("followed", 2, 3)
		led.verify()
		followed.verify()
		r.explained(firstPartition, "followed", "followed/0 takes writes", "Broker 1 is out of sync: it has less free disk space than troupe.disk.reserve.bytes")

		before := disks[1].Used()
		r.write("led", strings.Repeat("x", reserve/2))
		r.deleteRecords("led", -1) // Broker 1 answers this after any push of that record.
		require.Less(t, disks[1].Used(), before+reserve/4)
		require.False(t, r.logged("disk-failure"))

		disks[1].SetCapacity(disktest.Unlimited)
		r.awaitISR("led", all...)
		r.awaitISR("followed", all...)
	})
}

func TestLeaderWithRoomRefusesWhenTooFewReplicasHaveAny(t *testing.T) {
	r, disks := startOnVolumes(t, 3)
	r.create("t", all)
	disks.leave(reserve-1, 2, 3)
	r.awaitFull("t", 2, 3)
	disks[3].SetCapacity(disktest.Unlimited)
	r.write("t", "a")
	r.awaitISR("t", 1, 3)
}

func TestAllDisksFullStillServeAllButProducers(t *testing.T) {
	t.Parallel()
	large := strings.Repeat("x", reserve)
	for name, free := range map[string]int64{"below the reserve": reserve - 1, "to the last byte": 0} {
		for remedy, apply := range map[string]func(*rig){
			"retention":     func(r *rig) { r.alter("large", "retention.ms", "1") },
			"DeleteRecords": func(r *rig) { r.deleteRecords("large", 3) },
			"topic deletion": func(r *rig) {
				_, err := kadm.NewClient(r.client()).DeleteTopic(r.ctx, "large")
				require.NoError(r.t, err)
			},
		} {
			t.Run(name+", "+remedy, func(t *testing.T) {
				r, disks := startOnVolumes(t, 3)
				r.create("t", all)
				r.create("large", all, fmt.Sprint("internal.segment.bytes=", reserve+1000))
				r.create("probe", all)
				r.coordinateOn(all...)
				r.write("large", large, large, large)
				transactor := r.client(kgo.TransactionalID("x"), kgo.TransactionTimeout(2*patience))
				require.NoError(t, transactor.BeginTransaction())
				require.NoError(t, (<-r.send(transactor, "t", "a")).Err)

				disks.leave(free, all...)
				r.awaitFull("probe", all...)
				require.NoError(t, transactor.EndTransaction(r.ctx, kgo.TryCommit))
				r.eventually("an offset is committed", func() bool { return r.coordinator().commit("billing", 7) == nil })
				require.Equal(t, "a", string(r.client(kgo.ConsumeTopics("t"), kgo.FetchIsolationLevel(kgo.ReadCommitted())).PollRecords(r.ctx, 1).Records()[0].Value))
				r.create("new", all)

				r.stop(1)
				r.start(1)
				r.kill(all...)
				disks.leave(free, all...)
				r.start(all...)
				r.expect("large", large, large, large)
				r.eventually("the offset is read back", func() bool {
					found, err := r.coordinator().committed("billing") // It moves while brokers learn who is full.
					return err == nil && found.offset == 7
				})

				waiting := r.send(r.client(), "t", "b")
				apply(r)
				require.NoError(t, (<-waiting).Err)
				for _, topic := range []string{"t", "new", group.Topic} {
					r.awaitISR(topic, all...)
				}
			})
		}
	}
}

func TestCommitsCannotUseUpTheRoomThatDeletionNeeds(t *testing.T) {
	r, disks := startOnVolumes(t, 3, "offsets.commit.timeout.ms=200")
	large := strings.Repeat("x", reserve)
	r.create("t", all)
	lines := []*line{r.coordinateOn(all...), r.line(2), r.line(3)}
	r.write("t", large, large, large)
	disks.leave(0, all...)
	r.eventually("commits have filled a disk", func() bool {
		for _, line := range lines {
			_ = line.commit(strings.Repeat("g", 500), 1) // One broker takes it, until none can.
		}
		return r.logged("disk-failure", group.Topic, "no space left on device")
	})
	r.expect("t", large, large, large)
	r.deleteRecords("t", 3)
	r.write("t", "a")
	r.awaitISR(group.Topic, all...)
	r.eventually("an offset is committed", func() bool { return r.coordinator().commit("billing", 7) == nil })
}

func TestProducerThatFillsEveryDiskLosesNothingAndResumes(t *testing.T) {
	r, disks := startOnVolumes(t, 3)
	r.create("t", all)
	disks.leave(reserve+20<<10, all...)
	load := r.load("t")
	r.awaitLog("disk-full")
	for _, n := range all {
		disks[n].SetCapacity(math.MaxInt32)
	}
	r.awaitISR("t", all...)
	load.verify()
}
