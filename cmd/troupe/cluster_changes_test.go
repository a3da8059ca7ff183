package main

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/troupe/troupe"
)

// fleet is brokers that are run as an operator would run them, each by its own "troupe serve".
type fleet struct {
	t       *testing.T
	dir     string
	set     string
	ports   map[int][3]string // Kafka, bus and HTTP
	running map[int]*invocation
}

func newFleet(t *testing.T, set string) *fleet {
	f := &fleet{t: t, dir: t.TempDir(), set: set, ports: map[int][3]string{}, running: map[int]*invocation{}}
	for id := 1; id <= 5; id++ {
		f.ports[id] = [3]string{vacantAddress(t), vacantAddress(t), vacantAddress(t)}
	}
	return f
}

func (f *fleet) dataDir(id int) string { return filepath.Join(f.dir, fmt.Sprint(id)) }

func (f *fleet) launch(id int, peers ...int) {
	var listed []string
	for _, peer := range append(slices.DeleteFunc(peers, func(peer int) bool { return peer == id }), id) {
		listed = append(listed, fmt.Sprintf("%d=%s", peer, f.ports[peer][1]))
	}
	ports := f.ports[id]
	f.running[id] = start(f.t, fmt.Sprintf("serve --id %d --listen %s --bus %s --http %s --peers %s --set %s",
		id, ports[0], ports[1], ports[2], strings.Join(listed, ","), f.set), "--data-dir", f.dataDir(id))
}

func (f *fleet) awaitCaughtUp(ids ...int) {
	for _, id := range ids {
		require.Eventually(f.t, func() bool {
			response, err := http.Get("http://" + f.ports[id][2] + "/syncz")
			if err != nil {
				return false
			}
			defer response.Body.Close()
			_, _ = io.Copy(io.Discard, response.Body)
			return response.StatusCode == http.StatusOK
		}, patience, 10*time.Millisecond, "broker %d has not caught up:\n%s", id, &f.running[id].stderr)
	}
}

// through is a command line that reaches the cluster by one broker.
func (f *fleet) through(id int, line string) string { return line + " -b " + f.ports[id][0] }

func (f *fleet) replicaCounts(through int) map[int32]int {
	counts := map[int32]int{}
	for _, broker := range decode[clusterStatus](f.t, output(f.t, f.through(through, "cluster status --json"))).Brokers {
		counts[broker.ID] = broker.ReplicaCount
	}
	return counts
}

// load writes numbered records to each partition, and returns the check that each is there once, in order.
func (f *fleet) load(topic string, partitions int32) (verify func()) {
	var seeds []string
	for _, ports := range f.ports {
		seeds = append(seeds, ports[0])
	}
	connect := func(options ...kgo.Opt) *kgo.Client {
		client, err := (&client{seeds: seeds}).newKafka(options...)
		require.NoError(f.t, err)
		f.t.Cleanup(client.Close)
		return client
	}
	var (
		stopping atomic.Bool
		writing  sync.WaitGroup
		sent     int64
	)
	producer := connect(kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.MaxBufferedRecords(50), kgo.UnknownTopicRetries(-1))
	writing.Go(func() {
		for ; !stopping.Load() && f.t.Context().Err() == nil; sent++ {
			offset := sent / int64(partitions)
			record := &kgo.Record{Topic: topic, Partition: int32(sent % int64(partitions)), Value: fmt.Append(nil, offset)}
			producer.Produce(f.t.Context(), record, func(record *kgo.Record, err error) {
				if f.t.Context().Err() == nil && (err != nil || record.Offset != offset) {
					f.t.Errorf("record %d of partition %d was answered with offset %d and error %v", offset, record.Partition, record.Offset, err)
				}
			})
		}
	})
	return func() {
		stopping.Store(true)
		writing.Wait()
		require.NoError(f.t, producer.Flush(f.t.Context()))
		require.Greater(f.t, sent, int64(100))
		consumer := connect(kgo.ConsumeTopics(topic))
		defer time.AfterFunc(patience, consumer.Close).Stop()
		for left := sent; left > 0; {
			fetches := consumer.PollFetches(f.t.Context())
			require.NoError(f.t, fetches.Err())
			for record := range fetches.RecordsAll() {
				require.Equal(f.t, fmt.Sprint(record.Offset), string(record.Value))
				left--
			}
		}
	}
}

func TestAClusterGrowsShrinksAndHasEveryDiskReplacedUnderLoad(t *testing.T) {
	for _, rule := range []string{"isr", "quorum"} {
		t.Run(rule, func(t *testing.T) {
			t.Parallel()
			f := newFleet(t, "troupe.commit.rule="+rule)
			for id := 1; id <= 3; id++ {
				f.launch(id, 1, 2, 3)
			}
			f.awaitCaughtUp(1, 2, 3)
			output(t, f.through(1, "topic create orders --partitions 5"))
			verify := f.load("orders", 5)
			start(t, f.through(1, "cluster remove 3 --execute")).fails(t, exitFailure, "5 partitions would be short of a replica", "add a broker first")

			f.launch(4, 2)
			f.launch(5, 3)
			f.awaitCaughtUp(4, 5)
			require.Contains(t, output(t, f.through(5, "cluster rebalance")), "has changed nothing")
			require.Equal(t, map[int32]int{1: 5, 2: 5, 3: 5, 4: 0, 5: 0}, f.replicaCounts(5))
			require.Contains(t, output(t, f.through(5, "cluster rebalance --execute --throttle 10000000")), "copies 6 replicas")
			require.Equal(t, map[int32]int{1: 3, 2: 3, 3: 3, 4: 3, 5: 3}, f.replicaCounts(5))
			require.Equal(t, "No replica has to move.\n", output(t, f.through(5, "cluster rebalance")))
			require.NotContains(t, output(t, f.through(5, "topic describe orders")), "throttled")

			// One leaves while it runs and answers the command, and one after its death.
			output(t, f.through(1, "cluster remove 1 --execute"))
			require.Contains(t, f.running[1].succeeds(t), "removed from its cluster")
			f.running[2].stopsCleanly(t)
			require.True(t, decode[movePlan](t, output(t, f.through(4, "cluster remove 2 --execute --json"))).Executed)
			require.Equal(t, map[int32]int{3: 5, 4: 5, 5: 5}, f.replicaCounts(4))
			require.Len(t, decode[clusterStatus](t, output(t, "cluster status --json --bus "+f.ports[4][1])).Brokers, 3)
			f.launch(2, 1, 3)
			require.Equal(t, exitFailure, f.running[2].wait(t))
			require.Contains(t, f.running[2].stderr.String(), "start it with an empty --data-dir")

			for id := 3; id <= 5; id++ {
				f.running[id].stopsCleanly(t)
				require.NoError(t, os.RemoveAll(f.dataDir(id)))
				f.launch(id, 3, 4, 5)
				f.awaitCaughtUp(id)
			}
			verify()
		})
	}
}

func TestRemovalIsRefusedAtTheCostOfALastCopyOrTheQuorum(t *testing.T) {
	t.Parallel()
	cluster, err := troupe.Start(t.Context(), troupe.Config{Topics: []troupe.Topic{{Name: "single", Partitions: 3, ReplicationFactor: 1}}})
	require.NoError(t, err)
	defer cluster.Close()
	through := " -b " + cluster.Addrs()[0]
	start(t, "cluster remove 9"+through).fails(t, exitFailure, "no broker 9")
	start(t, "cluster remove three"+through).fails(t, exitUsage, `"three"`)
	require.NoError(t, cluster.Kill(t.Context(), 3))
	start(t, "cluster remove 3 --execute"+through).fails(t, exitFailure, "last copy of single/")
	start(t, "cluster remove 2 --execute"+through).fails(t, exitFailure, "no majority while 3 is fenced")
	start(t, "cluster rebalance"+through).fails(t, exitFailure, "start broker 3 again")
}

func TestAnInterruptedMoveGoesOnUntilItIsCancelled(t *testing.T) {
	t.Parallel()
	cluster, err := troupe.Start(t.Context(), troupe.Config{Topics: []troupe.Topic{{Name: "single", Partitions: 3, ReplicationFactor: 1}}})
	require.NoError(t, err)
	defer cluster.Close()
	through := " -b " + cluster.Addrs()[0]
	for partition := range 3 {
		feed(t, strings.Repeat("x", 10_000), fmt.Sprint("produce single --partition ", partition)+through).succeeds(t)
	}
	removal := start(t, "cluster remove 3 --execute --throttle 1"+through)
	removal.stderr.await(t, `(moved 0 of 1 partition)`)
	removal.interrupt()
	require.Equal(t, exitFailure, removal.wait(t))
	require.Contains(t, removal.stderr.String(), "the moves go on")
	require.Contains(t, output(t, "cluster remove 3"+through), "the cluster is already moving 1")
	require.Contains(t, output(t, "cluster rebalance"+through), "may undo that")
	for _, way := range []string{through, " --bus " + cluster.BusAddr()} {
		require.Regexp(t, `Under-replicated +0\nOffline +0\nBeing moved +1\n`, output(t, "cluster status"+way))
	}
	output(t, "topic create own --config leader.replication.throttled.replicas=0:1"+through)
	require.Equal(t, "Took back 1 move.\n", output(t, "cluster rebalance --cancel"+through))
	require.Contains(t, output(t, "topic describe own"+through), "throttled", "another's throttle stays")
	output(t, "topic delete own"+through)
	require.Equal(t, "No replica has to move.\n", output(t, "cluster rebalance"+through))

	// The throttle has gone with it. In one process, a removed broker is added again by its restart.
	output(t, "cluster remove 3 --execute"+through)
	require.Eventually(t, func() bool {
		return strings.Contains(output(t, "fault list --bus "+cluster.BusAddr()), "Broker 3 is killed")
	}, patience, 10*time.Millisecond)
	require.NoError(t, cluster.Restart(t.Context(), 3))
	require.Contains(t, output(t, "cluster rebalance --execute"+through), "copies 1 replica")
}

func TestRecoverChangesNothingUntilItIsToldTo(t *testing.T) {
	t.Parallel()
	f := newFleet(t, "auto.leader.rebalance.enable=false")
	for id := 1; id <= 3; id++ {
		f.launch(id, 1, 2, 3)
	}
	f.awaitCaughtUp(1, 2, 3)
	output(t, f.through(1, "topic create kept"))
	output(t, f.through(1, "topic create scattered --partitions 3 --replication-factor 1"))
	feed(t, "a\n", f.through(1, "produce kept")).succeeds(t)
	start(t, "cluster recover --data-dir", f.dataDir(3)).fails(t, exitFailure, "locked by another process")
	start(t, "cluster recover --data-dir", f.dir).fails(t, exitFailure, "is not a broker's data directory")
	for id := 1; id <= 3; id++ {
		f.running[id].stopsCleanly(t)
	}
	require.NoError(t, os.RemoveAll(f.dataDir(1)))
	require.NoError(t, os.RemoveAll(f.dataDir(2)))

	described := output(t, "cluster recover --data-dir", f.dataDir(3))
	require.Equal(t, 2, strings.Count(described, "all of it, since this broker has no copy"), described)
	require.Contains(t, described, "in 2 of the 4 partitions")
	require.Equal(t, described, output(t, "cluster recover --data-dir", f.dataDir(3)))
	require.Equal(t, []int32{1, 2}, decode[recoveryReport](t, output(t, "cluster recover --execute --json --data-dir", f.dataDir(3))).Others)
	f.launch(3, 1, 2)
	f.running[3].stdout.await(t, "(is ready)")
	f.launch(1, 2, 3)
	f.launch(2, 1, 3)
	f.awaitCaughtUp(1, 2, 3)
	require.Equal(t, "a\n", output(t, f.through(1, "consume kept --until-end")))
}
