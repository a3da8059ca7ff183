package protocol

import (
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe/troupe/partitions/batch"
	"github.com/troupe/troupe/partitions/batch/batchtest"
)

// serves reports whether the broker answers, as opposed to hanging up.
func (c *conn) serves() bool {
	if _, err := c.Write(c.frames(versionsRequest(0))); err != nil {
		return false
	}
	_, err := c.Read(make([]byte, 1))
	require.NotErrorIs(c.t, err, os.ErrDeadlineExceeded)
	return err == nil
}

func TestConnectionPastALimitIsClosedAndTheOthersServeOn(t *testing.T) {
	for _, setting := range []string{"max.connections", "max.connections.per.ip"} {
		alone := startAlone(t, setting+"=2")
		first, second := alone.dial(t, 1), alone.dial(t, 1)
		first.requireOpen()
		second.requireOpen()

		third := alone.dial(t, 1)
		third.requireClosed()
		require.Contains(t, alone.log.about(third), "raise "+setting+`"`)
		first.requireOpen()

		require.NoError(t, second.Close())
		eventually(t, "its place to be free", func() bool { return alone.dial(t, 1).serves() })
	}
}

func TestThousandGreedyConnectionsLeaveOthersServed(t *testing.T) {
	for name, abuse := range map[string]func(*conn, topic) []byte{
		"announce and stall": func(*conn, topic) []byte {
			return announce(100<<20, kmsg.Produce, 9, make([]byte, 16<<10)...)
		},
		"send and never read": func(c *conn, tp topic) []byte {
			return c.frames(metadataRequest(tp.name), tp.fetchRequest(0), tp.fetchRequest(0))
		},
	} {
		t.Run(name, func(t *testing.T) {
			alone := startAlone(t)
			regular, tp := alone.newTopic(t, 1)
			regular.store(tp, sized(1_000_000))
			for range 1000 {
				greedy := alone.dial(t, 1)
				require.NoError(t, greedy.SetReadBuffer(4<<10))
				greedy.write(abuse(greedy, tp))
			}
			for _, c := range []*conn{regular, alone.dial(t, 1)} {
				one := sized(1_000_000)
				offset := c.await(tp).store(tp, one)
				require.Len(t, c.fetch(tp.fetchRequest(offset))[0].RecordBatches, len(one))
			}
		})
	}
}

func TestOldestUnreadRepliesLoseTheirConnectionAndAReaderGetsItsOwn(t *testing.T) {
	g := startAlone(t).newGroup(t)
	const members = 20 // Their description has 18 MB.
	for i := range members {
		g.newBulkyConsumer(i).join()
	}
	var deaf []*conn
	for range 5 {
		c := g.cluster.dial(t, 1)
		c.send(newest(&kmsg.ConsumerGroupDescribeRequest{Groups: []string{g.id}}))
		_, err := io.ReadFull(c, make([]byte, 4)) // The reply has been made.
		require.NoError(t, err)
		deaf = append(deaf, c)
	}
	require.Len(t, g.describeConsumers().Members, members)

	eventually(t, "the first to be closed", func() bool { return strings.Contains(g.cluster.log.about(deaf[0]), "have not read") })
	require.Empty(t, g.cluster.log.about(deaf[4]))
}

func TestOldestWideLongPollEndsEarlyAndANarrowOneNever(t *testing.T) {
	alone := startAlone(t)
	writer, tp := alone.newTopic(t, 1)
	narrow := alone.dial(t, 1)
	narrow.send(polling(1, tp.fetchRequest(0)))

	wide := polling(1, tp.fetchRequest(make([]int64, 30_000)...))
	answered := make(chan *conn, 6)
	for range cap(answered) {
		c := alone.dial(t, 1)
		c.send(wide)
		go func() {
			if _, err := c.Read(make([]byte, 1)); err == nil {
				answered <- c
			}
		}()
	}
	eventually(t, "two polls to end", func() bool { return len(answered) == 2 })

	narrow.requireQuiet()
	require.Len(t, answered, 2)
	writer.store(tp, values("news"))
	require.NotEmpty(t, narrow.fetched()[0].RecordBatches)
}

func TestFetchReadsAPartitionOnceHoweverOftenItIsNamed(t *testing.T) {
	c, tp := trio.newTopic(t, 1)
	c.store(tp, values("once"))
	request := tp.fetchRequest(0)
	request.Topics[0].Partitions = slices.Repeat(request.Topics[0].Partitions, 1000)
	require.Len(t, c.fetch(request), 1)
}

func zeros(codec batch.Codec, bytes int) []byte {
	return batchtest.Build(batchtest.Spec{Values: []string{string(make([]byte, bytes))}, Codec: codec})
}

func TestRequestOfCountlessBombsIsGivenUpOnAndTheRestOfItIsNotStored(t *testing.T) {
	c, tp := strict.newTopic(t, 1)
	request := tp.produceRequest(zeros(batch.Zstd, batch.MaxDecompressedBytes-100))
	request.Topics[0].Partitions = slices.Repeat(request.Topics[0].Partitions, 400) // 26 GB in all.
	request.TimeoutMillis = 1

	results := ask[*kmsg.ProduceResponse](c, request).Topics[0].Partitions
	last := results[len(results)-1]
	requireCode(t, kerr.RequestTimedOut, last.ErrorCode)
	require.Contains(t, *last.ErrorMessage, "is not stored")
	require.Less(t, c.store(tp, zeros(batch.Zstd, 2<<20)), int64(len(results)))
}

func TestFullClusterTakesNoTopicButThoseOfItsCoordinators(t *testing.T) {
	alone := startAlone(t, "troupe.max.partitions=3")
	c, tp := alone.newTopic(t, 2)
	created := c.create(createRequest(topicSpec("two", 2, 1), topicSpec("one", 1, 1), topicSpec("another", 1, 1)))
	requireCodes(t, []int16{created[0].ErrorCode, created[1].ErrorCode, created[2].ErrorCode}, kerr.PolicyViolation, nil, kerr.PolicyViolation)
	require.Contains(t, *created[0].ErrorMessage, "troupe.max.partitions")

	eventually(t, "a coordinator", func() bool { return c.findCoordinators("g")[0].NodeID == 1 })
	c.store(tp, values("still served"))
	(&group{conn: c, cluster: alone}).deleteTopic(tp)
	requireCode(t, nil, c.create(createRequest(topicSpec("another", 1, 1)))[0].ErrorCode)
}

func TestCrowdedPartitionTakesNoNewProducerAndServesThoseItHas(t *testing.T) {
	c, tp := startAlone(t, "troupe.partition.max.producers=2").newTopic(t, 1)
	first, second, third := c.newProducer(), c.newProducer(), c.newProducer()
	c.store(tp, numbered(first, 0))
	c.store(tp, numbered(second, 0))

	refused := c.produce(tp.produceRequest(numbered(third, 0)))
	requireCode(t, kerr.ThrottlingQuotaExceeded, refused.ErrorCode)
	require.Contains(t, *refused.ErrorMessage, "troupe.partition.max.producers")
	requireCode(t, kerr.OutOfOrderSequenceNumber, c.produce(tp.produceRequest(numbered(third, 1))).ErrorCode)

	require.EqualValues(t, 0, c.store(tp, numbered(first, 0)), "a retry is still recognised")
	require.EqualValues(t, 2, c.store(tp, numbered(first, 1)))
	require.EqualValues(t, 3, c.store(tp, values("from no producer")))
}

// newBulkyConsumer subscribes to 900 KB of names.
func (g *group) newBulkyConsumer(number int) *consumer {
	c := g.newConsumer(fmt.Sprint("bulky-", number))
	for letter := range byte(30) {
		c.wish.SubscribedTopicNames = append(c.wish.SubscribedTopicNames, strings.Repeat(string('A'+letter), 30_000))
	}
	return c
}

func TestFullCoordinatorTakesNothingNewAndServesWhatItHas(t *testing.T) {
	alone := startAlone(t, "troupe.coordinator.max.bytes=1", "transaction.state.log.num.partitions=1")
	old, newcomer := alone.newGroup(t), alone.newGroup(t)
	old.mustCommit(old.topic, 1)

	requireCode(t, kerr.PolicyViolation, newcomer.commit(newcomer.commitRequest(newcomer.topic, 1)))
	requireCode(t, kerr.PolicyViolation, newcomer.beat(newcomer.newConsumer("a").wish).ErrorCode)
	requireCode(t, kerr.PolicyViolation, ask[*kmsg.JoinGroupResponse](newcomer.conn, newcomer.newMember("a").wish).ErrorCode)
	require.True(t, newcomer.logged("raise troupe.coordinator.max.bytes"))

	old.mustCommit(old.topic, 2, 3)
	member := old.newConsumer("a").join()
	requireCode(t, kerr.PolicyViolation, old.beat(old.newBulkyConsumer(1).wish).ErrorCode)
	member.leave(-1)

	holder := old.newTransactor(version2)
	other := old.transactorNamed(version2, "other")
	requireCode(t, kerr.PolicyViolation, other.init(other.claimRequest()))
	holder.mustClaim().mustWrite("still served")
	holder.mustEnd(true)

	requireCode(t, nil, old.delete())
	newcomer.mustCommit(newcomer.topic, 1)
}

func TestPatternThatWouldCompileHugeIsRefused(t *testing.T) {
	g, huge := brisk.newGroup(t), strings.Repeat("[a-z]{1000}", 100)
	wish := g.newConsumer("a").wish
	wish.SubscribedTopicRegex = &huge
	requireCode(t, kerr.InvalidRegularExpression, g.beat(wish).ErrorCode)

	listing := newest(&kmsg.ListTransactionsRequest{TransactionalIDPattern: &huge})
	requireCode(t, kerr.InvalidRegularExpression, ask[*kmsg.ListTransactionsResponse](g.conn, listing).ErrorCode)
}

func TestTombstonesOfALargeGroupComeInSeveralBatches(t *testing.T) {
	const partitions = 64
	alone := startAlone(t)
	g := alone.groupNamed(t, strings.Repeat("g", 32_000))
	_, wide := alone.newTopic(t, partitions)
	g.mustCommit(wide, make([]int64, partitions)...)
	requireCode(t, nil, g.delete())

	stored := topic{offsetsTopic, g.describe(offsetsTopic).TopicID}
	for offset := int64(partitions); offset < 2*partitions; {
		first, _, err := batch.Next(g.fetch(stored.fetchRequest(offset))[0].RecordBatches)
		require.NoError(t, err)
		require.Less(t, len(first), 1<<20)
		offset += int64(first.Header().Count)
	}
}
