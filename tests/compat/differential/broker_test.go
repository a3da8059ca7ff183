package differential_test

import (
	"context"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"github.com/troupe/troupe/tests/compat/cluster"
)

// patience bounds each wait. It is there to turn a hang into a message.
const (
	patience       = 30 * time.Second
	patienceMillis = int32(patience / time.Millisecond)
)

// settings are those of both brokers. No timer may fire because the machine is busy.
var settings = []string{
	"broker.session.timeout.ms=60000",
	"num.partitions=2",
	"offsets.commit.timeout.ms=120000",
	"offsets.topic.num.partitions=2",
	"offsets.topic.replication.factor=1",
	"offsets.topic.segment.bytes=104857600",
	"transaction.state.log.num.partitions=2",
	"transaction.state.log.replication.factor=1",
	"transaction.state.log.min.isr=1",
	"transaction.state.log.segment.bytes=104857600",
	"group.initial.rebalance.delay.ms=0",
	"group.max.size=3",
	"group.consumer.max.size=3",
	"group.consumer.assignment.interval.ms=0",
	"group.consumer.migration.policy=disabled",
	"group.consumer.max.session.timeout.ms=600000",
	"group.consumer.session.timeout.ms=600000",
}

// kafkaSettings keep Kafka from putting work off. Troupe has no such settings.
var kafkaSettings = []string{
	"controller.quorum.append.linger.ms=0",
	"group.coordinator.append.linger.ms=0",
	"group.consumer.assignor.offload.enable=false",
}

// Topics that every case may name, and none may change.
const (
	left, right = "left", "right" // with three partitions, and two
	missing     = "missing"
	illegal     = "not/legal"
	offsetsLog  = "__consumer_offsets"
	txnLog      = "__transaction_state"
	// clock is a topic whose retention.ms counts the calls of catchUp.
	clock = "clock"
)

const brokerID = 1

// A broker is one side of the comparison. All cases share it, each under names of its own.
type broker struct {
	*cluster.Broker
	// versions are those that Troupe advertises.
	versions  map[kmsg.Key]kmsg.ApiVersionsResponseApiKey
	clusterID string
	topicIDs  map[string]topicID

	mu    sync.Mutex
	ticks int
	// verifying is held for a write within a transaction. Kafka checks those that come together
	// in one request to the coordinator, and answers all as it would the first one's version.
	verifying sync.Mutex
}

func startBrokers(t *testing.T, guarded bool) (kafka, troupe *broker) {
	settings, kafkaSettings, startAlone := settings, kafkaSettings, cluster.StartAlone
	if guarded {
		settings, kafkaSettings, startAlone = slices.Concat(settings, guardedSettings), slices.Concat(kafkaSettings, kafkaGuardedSettings), cluster.StartAloneWithSASL
	}
	ctx, cancel := context.WithTimeout(t.Context(), 10*patience)
	defer cancel()
	start := func(b *broker, system cluster.System, settings []string) error {
		c, err := startAlone(ctx, system, t.TempDir(), settings...)
		if err == nil {
			b.Broker = c.Brokers[0]
			t.Cleanup(func() {
				assert.NoError(t, c.Crashes())
				c.Close()
			})
		}
		return err
	}
	kafka, troupe = new(broker), new(broker)
	var starting errgroup.Group
	starting.Go(func() error {
		system, err := cluster.FindKafka(ctx)
		if err != nil {
			return err
		}
		system.Brief = true
		return start(kafka, system, slices.Concat(settings, kafkaSettings))
	})
	starting.Go(func() error {
		system, err := cluster.BuildTroupe(ctx, t.TempDir())
		if err != nil {
			return err
		}
		return start(troupe, system, settings)
	})
	require.NoError(t, starting.Wait())

	troupe.versions = map[kmsg.Key]kmsg.ApiVersionsResponseApiKey{}
	for _, api := range dial(t, troupe.Addr).roundTrip(kmsg.NewPtrApiVersionsRequest()).(*kmsg.ApiVersionsResponse).ApiKeys {
		troupe.versions[kmsg.Key(api.ApiKey)] = api
	}
	kafka.versions = troupe.versions
	for _, b := range []*broker{kafka, troupe} {
		if b.furnish(t); guarded {
			b.enrol(t)
		}
	}
	return kafka, troupe
}

// furnish creates the shared topics, and waits for every coordinator.
func (b *broker) furnish(t *testing.T) {
	s := newSession(t, b, "case-")
	s.peek(createTopics(newTopic(clock, 1), newTopic(left, 3), newTopic(right, 2)))
	for _, kind := range []int8{groupKey, transactionKey} {
		s.until("a coordinator", findCoordinator(kind, "any"), succeeded)
	}
	// Kafka's controller has done this itself.
	require.True(t, succeeded(s.peek(alter(brokerResource(""), set("min.insync.replicas", "1")))))
	s.catchUp()
	// Their hashes are neighbours, so each has a coordinator of its own.
	for _, key := range []string{"a", "b"} {
		s.until("a group coordinator that has loaded", s.offsetFetch(key), succeeded)
	}
	s.until("the transaction coordinators to load", kmsg.NewPtrListTransactionsRequest(), succeeded)
	s.learnTopics(clock, left, right, offsetsLog, txnLog)
	b.topicIDs = s.topicIDs
	b.clusterID = *s.peek(metadata()).(*kmsg.MetadataResponse).ClusterID
}

// catchUp returns once the broker has acted on every change that its controller has
// acknowledged. Kafka shows a change first and acts on it next, but takes changes in
// order: when it shows the second tick, it has finished with all before the first.
func (s *session) catchUp() {
	for range 2 {
		tick := s.tick()
		s.until("the broker to catch up with its controller", describeConfigs(topicResource(clock, "retention.ms")), func(r kmsg.Response) bool {
			configs := r.(*kmsg.DescribeConfigsResponse).Resources[0].Configs
			if len(configs) == 0 || configs[0].Source != kmsg.ConfigSourceDynamicTopicConfig {
				return false
			}
			shown, err := strconv.Atoi(*configs[0].Value)
			return err == nil && shown >= tick
		})
	}
}

func (s *session) tick() int {
	s.broker.mu.Lock()
	defer s.broker.mu.Unlock()
	s.broker.ticks++
	answer := s.peek(alterTopic(clock, set("retention.ms", strconv.Itoa(s.broker.ticks))))
	require.True(s.t, succeeded(answer), "a tick of the clock: %+v", answer)
	return s.broker.ticks
}
