package faults_test

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/troupe/troupe/bus"
	"github.com/troupe/troupe/partitions/batch"
	"github.com/troupe/troupe/partitions/catalog"
	"github.com/troupe/troupe/partitions/replica"
)

const quickScrub = "troupe.scrub.interval.ms=20"

// flip changes one bit of a file, under a broker that may have it open.
func (r *rig) flip(path string, at int) {
	data, err := os.ReadFile(path)
	require.NoError(r.t, err)
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	require.NoError(r.t, err)
	_, err = file.WriteAt([]byte{data[at] ^ 1}, int64(at))
	require.NoError(r.t, errors.Join(err, file.Close()))
}

func (r *rig) flipValue(n id, topic, value string) {
	r.flip(filepath.Join(r.folder(n, topic), firstSegment), bytes.Index(r.segment(n, topic), []byte(value)))
}

// harms each spoil the second of three batches of one size.
var harms = map[string]func(r *rig, segment string, batchSize int){
	"a record":         func(r *rig, segment string, size int) { r.flip(segment, size+batch.HeaderSize+5) },
	"the base offset":  func(r *rig, segment string, size int) { r.flip(segment, size+7) },
	"the length":       func(r *rig, segment string, size int) { r.flip(segment, size+11) },
	"the leader epoch": func(r *rig, segment string, size int) { r.flip(segment, size+15) },
	"a cut":            func(r *rig, segment string, size int) { require.NoError(r.t, os.Truncate(segment, int64(size+9))) },
}

func TestScrubFindsDamageThatNobodyReadsAndPeersRepairIt(t *testing.T) {
	r := startRig(t, 3, quickScrub)
	victims := 0
	for name, harm := range harms {
		// Broker 1 leads every other topic, and follows the rest.
		victims++
		topic := string(rune('a' + victims))
		r.create(topic, [][]id{{1, 2, 3}, {2, 1, 3}}[victims%2])
		r.write(topic, "a", "b", "c")
		whole := r.segment(1, topic)
		harm(r, filepath.Join(r.folder(1, topic), firstSegment), len(whole)/3)
		r.awaitLog("restart", "replica "+topic+"/0", "scrub", "is damaged at byte")
		r.awaitPartition(topic, "is whole again after "+name, func(p *catalog.Partition) bool { return p.LeaderEpoch > 0 && len(p.ISR) == 3 })
		for _, n := range all {
			require.Equal(t, whole, r.segment(n, topic), name)
		}
		r.expect(topic, "a", "b", "c")
	}
}

func TestScrubRebuildsAnIndexAndDisturbsNobody(t *testing.T) {
	r := startRig(t, 1, quickScrub)
	r.create("t", []id{1}, "index.interval.bytes=0", "internal.segment.bytes=250")
	r.write("t", "a", "b", "c", "d")
	index := filepath.Join(r.folder(1, "t"), "00000000000000000000.index")
	whole, err := os.ReadFile(index)
	require.NoError(t, err)
	r.flip(index, len(whole)-1)
	r.awaitLog("repair", "rebuilt 00000000000000000000.index")
	rebuilt, err := os.ReadFile(index)
	require.NoError(t, err)
	require.Equal(t, whole, rebuilt)
	require.Zero(t, r.awaitLeader("t", 1).LeaderEpoch)
}

func TestScrubKeepsToItsRateAndWakesNoPartition(t *testing.T) {
	const rate = 400 << 10
	r, disks := startOnVolumes(t, 3, quickScrub, fmt.Sprint("troupe.scrub.bytes.per.second=", rate))
	for _, topic := range []string{"a", "b", "c", "d"} {
		r.create(topic, all)
		r.write(topic, strings.Repeat("x", rate/10))
	}
	var sent atomic.Int64
	r.running[1].Node().Drop(func(_ id, message bus.Message) bool {
		if _, ok := message.(replica.Message); ok {
			sent.Add(1)
		}
		return false
	})
	// The last watermarks take a moment to settle.
	r.eventually("a whole round passes in silence", func() bool {
		began, read, before := time.Now(), disks[1].BytesRead(), sent.Load()
		r.eventually("the logs are read", func() bool { return disks[1].BytesRead() >= read+rate/2 })
		require.Greater(t, time.Since(began), time.Second/4, "they were read faster than the rate allows")
		return sent.Load() == before
	})
}

func TestLeaderFindsOldDamageThatAFollowerWillNotStore(t *testing.T) {
	t.Parallel()
	for name, harm := range harms {
		t.Run(name, func(t *testing.T) {
			r := startRig(t, 3)
			r.create("t", all)
			r.stop(3)
			r.write("t", "a", "b", "c")
			whole := r.segment(1, "t")
			// A later epoch makes a flipped one plausible.
			r.crash(1, "replica t/0")
			r.awaitPartition("t", "has a new epoch", func(p *catalog.Partition) bool { return p.LeaderEpoch > 0 })
			harm(r, filepath.Join(r.folder(1, "t"), firstSegment), len(whole)/3)

			r.start(3)
			r.awaitLog("broker 1 may have lost data")
			r.awaitLeader("t", 2)
			r.awaitISR("t", all...)
			for _, n := range all {
				require.Equal(t, whole, r.segment(n, "t"))
			}
			require.False(t, r.logged("restart", "broker=3"))
		})
	}
}

func TestConsumerIsNotStuckOnADamagedBatch(t *testing.T) {
	r := startRig(t, 3)
	r.create("t", all)
	r.write("t", "first", "second", "third")
	r.flipValue(1, "t", "second")
	r.expect("t", "first", "second", "third")
	r.awaitLog("broker 1 may have lost data")
	r.awaitSameLogs("t", all...)
}

func TestOnlyCopyLosesOneBatchAndSaysSo(t *testing.T) {
	r := startRig(t, 1, quickScrub)
	r.create("t", []id{1})
	r.write("t", "first", "second", "third")
	r.flipValue(1, "t", "second")
	r.awaitLog("level=ERROR", "data-loss", "offsets [1,2) are lost", "00000000000000000001-2.lost")
	r.awaitMetrics(map[string]float64{"data_losses_total": 1})
	r.write("t", "fourth")
	r.kill(1)
	r.start(1)
	require.Equal(t, []string{"0:first", "2:third", "3:fourth"}, r.readAll("t"))

	// A consumer that stands at the very offset moves on too.
	client := r.client(kgo.FetchMaxPartitionBytes(1), kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{"t": {0: kgo.NewOffset().At(1)}}))
	require.Equal(t, "2:third", spell(client.PollRecords(r.ctx, 1).Records()[0]))
}

func TestLastCopyOfTheTailTakesADamagedBatchFromAReplicaThatWasBehind(t *testing.T) {
	r := startRig(t, 3, quickScrub)
	r.create("t", []id{1, 2}, "min.insync.replicas=1")
	r.write("t", "first", "second")
	r.stop(2)
	r.write("t", "third")
	r.flipValue(1, "t", "second")
	r.awaitLog("damage", "keeps what follows as the last copy")

	r.start(2)
	r.awaitLeader("t", 2)
	r.awaitISR("t", 1, 2)
	r.expect("t", "first", "second", "third")
	r.awaitSameLogs("t", 1, 2)
	require.False(t, r.logged("data-loss"))
}

func TestBatchThatNoOtherReplicaHasIsGivenUpAndTheRestCopied(t *testing.T) {
	r := startRig(t, 3)
	r.create("t", []id{1, 2}, "min.insync.replicas=1")
	r.stop(2)
	r.write("t", "first", "second", "third")
	r.flipValue(1, "t", "second")

	r.start(2)
	r.awaitLog("data-loss", "offsets [1,2) are lost")
	r.awaitISR("t", 1, 2)
	r.stop(1)
	require.Equal(t, []string{"0:first", "2:third"}, r.readAll("t"))
}

func TestOnlyReplicaThatWasCutShortSaysWhatIsLost(t *testing.T) {
	r := startRig(t, 1)
	r.create("t", []id{1})
	r.write("t", "a")
	whole := len(r.segment(1, "t"))
	r.write("t", "b")
	segment := filepath.Join(r.folder(1, "t"), "00000000000000000000.log")
	r.kill(1)
	require.NoError(t, os.Truncate(segment, int64(whole)))
	r.start(1)
	r.awaitLog("level=ERROR", "data-loss", "offsets [1,2) are lost")
	r.write("t", "c")
	r.expect("t", "a", "c")
}
