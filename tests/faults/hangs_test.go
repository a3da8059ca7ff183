package faults_test

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/troupe/troupe/coordinator/group"
	"github.com/troupe/troupe/partitions/batch/batchtest"
	"github.com/troupe/troupe/partitions/disk"
)

// hungDisk holds up the making of one kind of file of one topic, until mend.
type hungDisk struct {
	disk.FS
	topic, suffix string
	hung          chan struct{}
	hang, mend    func()
	mended        chan struct{}
}

func (d *hungDisk) Create(path string) (disk.File, error) {
	if strings.HasPrefix(filepath.Base(filepath.Dir(path)), d.topic+"-0.") && strings.HasSuffix(path, d.suffix) {
		d.hang()
		<-d.mended
	}
	return d.FS.Create(path)
}

func startOnHungDisk(t *testing.T, topic, suffix string, settings ...string) (*rig, *hungDisk) {
	t.Parallel()
	r, d := newRig(t, 1, settings...), &hungDisk{FS: disk.OS, topic: topic, suffix: suffix, hung: make(chan struct{}), mended: make(chan struct{})}
	d.hang, d.mend = sync.OnceFunc(func() { close(d.hung) }), sync.OnceFunc(func() { close(d.mended) })
	t.Cleanup(d.mend)
	r.options[1].FS = d
	r.start(1)
	return r, d
}

func TestLongCleaningDoesNotDelayThatOfACoordinatorsTopic(t *testing.T) {
	r, d := startOnHungDisk(t, "t", ".log"+disk.TemporarySuffix, quickCleaning)
	r.create("t", []id{1}, compacted, "max.compaction.lag.ms=1")
	r.put(1, "t", "a=1", "a=2")
	<-d.hung

	r.create(group.Topic, []id{1}, compacted, "max.compaction.lag.ms=1")
	require.NoError(t, r.line(1).loaded().commit("g", 1))
	r.awaitLog("compaction", group.Topic, "cleaned offsets")
}

func TestPartitionOnAHungDiskIsRefusedWritesAndHoldsUpNoOther(t *testing.T) {
	const budget = 64 << 10
	r, d := startOnHungDisk(t, "t", firstSegment, fmt.Sprint("socket.request.max.bytes=", budget), fmt.Sprint("queued.max.request.bytes=", budget))
	r.create("t", []id{1})
	r.create("healthy", []id{1})
	value := strings.Repeat("v", budget*2/3)
	client := r.client(kgo.MaxVersions(kversion.V2_8_0()), kgo.ProduceRequestTimeout(100*time.Millisecond))
	produce := func(spec batchtest.Spec) error {
		partitions := []kmsg.ProduceRequestTopicPartition{{Records: batchtest.Build(spec)}}
		request := &kmsg.ProduceRequest{Topics: []kmsg.ProduceRequestTopic{{Topic: "t", Partitions: partitions}}}
		response, err := request.RequestWith(r.ctx, client.SeedBrokers()[0])
		if err != nil {
			return err
		}
		return kerr.ErrorForCode(response.Topics[0].Partitions[0].ErrorCode)
	}
	_, err := r.produce(1, "healthy", kgo.AllISRAcks(), values(value))
	require.NoError(t, err)
	// Those that time out fill the budget, so the last is read only once they are set aside.
	timedOut := 0
	for err = produce(values(value)); errors.Is(err, kerr.RequestTimedOut); err = produce(values(value)) {
		timedOut++
	}
	require.ErrorIs(t, err, kerr.KafkaStorageError)
	require.LessOrEqual(t, timedOut, 3)
	require.ErrorIs(t, produce(sequenced(7, 0)), kerr.KafkaStorageError)
	for range 3 {
		_, err = r.produce(1, "healthy", kgo.AllISRAcks(), values(value))
		require.NoError(t, err)
	}

	d.mend()
	r.eventually("writes are taken again", func() bool { return produce(values("mended")) == nil })
	_, err = r.produce(1, "t", kgo.AllISRAcks(), sequenced(7, 1))
	require.ErrorIs(t, err, kerr.OutOfOrderSequenceNumber, "the batch that was refused must come first")
	_, err = r.produce(1, "t", kgo.AllISRAcks(), sequenced(7, 0))
	require.NoError(t, err)
}

func TestCoordinatorOnAHungDiskHoldsOnlySoManyCommits(t *testing.T) {
	const commits = 40
	r, d := startOnHungDisk(t, group.Topic, firstSegment, "offsets.commit.timeout.ms=20")
	r.create("t", []id{1})
	line := r.coordinateOn(1)
	for offset := range int64(commits) {
		request := commitRequest("g", position{offset, -1})
		topic := &request.Topics[0]
		topic.Partitions[0].Metadata = new(strings.Repeat("m", 4000))
		topic.Partitions = slices.Repeat(topic.Partitions, 250) // About a megabyte.
		require.ErrorIs(t, line.sendCommit(request), kerr.CoordinatorNotAvailable)
	}

	d.mend()
	require.Less(t, line.awaitCommitted("g").offset, int64(commits-1), "the last commits must not have been kept")
	r.eventually("commits are taken again", func() bool { return line.commit("g", commits) == nil })
}
