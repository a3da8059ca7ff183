package gateway

import (
	"bytes"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe/troupe/partitions/batch"
	"github.com/troupe/troupe/partitions/batch/batchtest"
	"github.com/troupe/troupe/partitions/catalog"
	"github.com/troupe/troupe/partitions/config"
	"github.com/troupe/troupe/partitions/disk"
	"github.com/troupe/troupe/partitions/log"
	"github.com/troupe/troupe/partitions/replica"
)

// storedRegion returns a region with a batch for each size of value, and its bytes.
func storedRegion(t *testing.T, sizes ...int) (region log.Region, stored []byte) {
	t.Helper()
	settings, _, err := config.NewBroker(nil, 1)
	require.NoError(t, err)
	options := log.Options{Files: disk.NewCache(disk.OS, 8), Dir: filepath.Join(t.TempDir(), "log"), Settings: settings.Topic(nil)}
	partition, err := log.Open(options, time.Now())
	require.NoError(t, err)
	t.Cleanup(partition.Abandon)
	for i, size := range sizes {
		b := batchtest.Build(batchtest.Spec{Values: []string{strings.Repeat("v", size)}})
		b.Assign(batch.Offset(i), 0)
		require.NoError(t, partition.Append(b, time.Now()))
		stored = append(stored, b...)
	}
	region, err = partition.Read(0, partition.EndOffset(), len(stored))
	require.NoError(t, err)
	return region, stored
}

func TestFetchReplyIsEncodedAsKmsgWouldAtEveryVersion(t *testing.T) {
	tiny, tinyBytes := storedRegion(t, 5)
	copied, copiedBytes := storedRegion(t, copiedRegion-100)
	large, largeBytes := storedRegion(t, copiedRun, 300)
	row := findAPI(apis, kmsg.Fetch)

	for version := row.oldest; version <= row.newest; version++ {
		for _, committed := range []bool{false, true} {
			t.Run(fmt.Sprintf("v%d committed=%v", version, committed), func(t *testing.T) {
				ours := fetchResponse{version: version, code: 70, session: 12345, readCommitted: committed, topics: []fetchTopic{
					{name: "orders", id: catalog.TopicID{1}}, {name: "empty", id: catalog.TopicID{2}},
				}}
				theirs := kmsg.FetchResponse{Version: version, ErrorCode: 70, SessionID: 12345, Topics: []kmsg.FetchResponseTopic{
					{Topic: "orders", TopicID: [16]byte{1}}, {Topic: "empty", TopicID: [16]byte{2}},
				}}
				add := func(records log.Region, stored []byte) (*fetchPartition, *kmsg.FetchResponseTopicPartition) {
					index := len(ours.topics[0].partitions)
					ours.topics[0].partitions = append(ours.topics[0].partitions, fetchPartition{
						index: int32(index), fetched: replica.Fetched{Records: records, HighWatermark: 90, LastStableOffset: 80, LogStartOffset: 7},
					})
					p := kmsg.NewFetchResponseTopicPartition()
					p.Partition, p.HighWatermark, p.LastStableOffset, p.LogStartOffset, p.RecordBatches = int32(index), 90, 80, 7, stored
					if committed {
						p.AbortedTransactions = []kmsg.FetchResponseTopicPartitionAbortedTransaction{}
						for n := range int64(index % 3) {
							fetched := &ours.topics[0].partitions[index].fetched
							fetched.Aborted = append(fetched.Aborted, log.AbortedTransaction{Producer: batch.ProducerID(n), First: batch.Offset(20 + n)})
							p.AbortedTransactions = append(p.AbortedTransactions, kmsg.FetchResponseTopicPartitionAbortedTransaction{ProducerID: n, FirstOffset: 20 + n})
						}
					}
					theirs.Topics[0].Partitions = append(theirs.Topics[0].Partitions, p)
					return &ours.topics[0].partitions[index], &theirs.Topics[0].Partitions[index]
				}

				add(tiny, tinyBytes)
				add(large, largeBytes)
				for range 2 * copiedRun / copiedRegion {
					add(copied, copiedBytes)
				}
				add(large.Prefix(copiedRun), largeBytes[:copiedRun])
				our, their := add(log.Region{}, []byte{})
				our.fetched.Diverged = &replica.EpochEnd{Epoch: 3, End: 40}
				their.DivergingEpoch.Epoch, their.DivergingEpoch.EndOffset = 3, 40
				our, their = add(log.Region{}, []byte{})
				our.fetched.Preferred, their.PreferredReadReplica = new(catalog.BrokerID(0)), 0
				our.code, their.ErrorCode = kerr.NotLeaderForPartition.Code, kerr.NotLeaderForPartition.Code
				if version >= firstFetchWithHints {
					our.leader = &catalog.Partition{Leader: 2, LeaderEpoch: 9}
					their.CurrentLeader.LeaderID, their.CurrentLeader.LeaderEpoch = 2, 9
					ours.leaders = []node{{id: 2, host: "two", port: 9093, rack: new("east")}}
					theirs.Brokers = []kmsg.FetchResponseBroker{{NodeID: 2, Host: "two", Port: 9093, Rack: new("east")}}
				}

				body := kbin.AppendInt32(nil, 77)
				if theirs.IsFlexible() {
					body = append(body, 0)
				}
				frame := kbin.AppendBytes(nil, theirs.AppendTo(body))

				// Two replies in one output show that each has its own length.
				var out output
				for range 2 {
					start := out.begin(&request{api: row, flexible: row.flexible(version), correlationID: 77})
					ours.appendTo(&out)
					out.end(start)
				}
				var written bytes.Buffer
				require.NoError(t, out.writeTo(&written))
				require.True(t, bytes.Equal(bytes.Repeat(frame, 2), written.Bytes()))
			})
		}
	}
}

func TestOnlyTheFirstBatchOfAReplyMayPassItsLimits(t *testing.T) {
	records, _ := storedRegion(t, 1000, 1000, 1000)
	one := records.FirstBatchSize()
	for name, test := range map[string]struct {
		reply, partition int
		want             [2]int
	}{
		"room for all":           {6 * one, 3 * one, [2]int{3 * one, 3 * one}},
		"tiny reply limit":       {10, 3 * one, [2]int{one, 0}},
		"no room at all":         {0, 0, [2]int{one, 0}},
		"tiny partition limit":   {6 * one, 10, [2]int{one, 0}},
		"second is cut":          {4*one + 10, 3 * one, [2]int{3 * one, one + 10}},
		"second gets no stump":   {4*one - 1, 3 * one, [2]int{3 * one, 0}},
		"each partition its own": {6 * one, 2 * one, [2]int{2 * one, 2 * one}},
	} {
		allowance := fetchAllowance{remaining: test.reply}
		require.Zero(t, allowance.take(log.Region{}, test.partition).Size(), name)
		got := [2]int{allowance.take(records, test.partition).Size(), allowance.take(records, test.partition).Size()}
		require.Equal(t, test.want, got, name)
	}
}
