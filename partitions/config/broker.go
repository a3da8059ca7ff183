package config

import (
	"fmt"
	"maps"
	"strconv"
	"strings"
	"time"
)

// NewBroker checks an operator's settings and lays them over the defaults for a
// cluster of that size. It warns of each setting that has no effect.
func NewBroker(values map[string]string, clusterSize int) (b *Broker, warnings []string, err error) {
	given := map[string]string{}
	for _, name := range sortedNames(values) {
		row, known := brokerSetting(name)
		if !known {
			return nil, nil, unknownBrokerSetting(name)
		}
		if given[row.name], err = row.parse(values[name]); err != nil {
			return nil, nil, err
		}
		if row.ignores(given[row.name]) {
			warnings = append(warnings, row.warning())
		}
	}
	sizes := new([fullSize]*Broker)
	for i := range sizes {
		sizes[i] = &Broker{given: given, defaults: defaultsForSize(i + 1), size: i + 1, sizes: sizes}
		if err := sizes[i].start(); err != nil {
			return nil, nil, err
		}
	}
	return sizes[0].ForSize(clusterSize), append(warnings, sizes[0].authorizerWarnings()...), nil
}

// start checks and resolves what the operator has given.
func (b *Broker) start() error {
	// A queue smaller than one request would never admit that request.
	largest := b.value("socket.request.max.bytes")
	if number(largest) > number(brokerTable["queued.max.request.bytes"].fallback) {
		b.defaults["queued.max.request.bytes"] = largest
	}
	if queue := number(b.value("queued.max.request.bytes")); 0 < queue && queue < number(largest) {
		return fmt.Errorf("queued.max.request.bytes (%d) is less than socket.request.max.bytes (%s); "+
			"raise the first or lower the second", queue, largest)
	}
	if err := b.checkCompactionLags(nil); err != nil {
		return fmt.Errorf("in the log.cleaner settings, %w", err)
	}
	b.resolveSecurity()
	if err := b.resolveGroups(); err != nil {
		return err
	}
	b.resolveTransactions()
	b.resolve()
	return nil
}

// InRack returns the settings with another broker.rack, for one of several brokers that
// share them. An empty rack changes nothing.
func (b *Broker) InRack(rack string) *Broker {
	if rack == "" {
		return b
	}
	given, sizes := maps.Clone(b.given), new([fullSize]*Broker)
	given["broker.rack"] = rack
	for i, sized := range b.sizes {
		moved := *sized
		moved.given, moved.Rack, moved.sizes = given, rack, sizes
		sizes[i] = &moved
	}
	return sizes[b.size-1]
}

func (b *Broker) resolve() {
	b.NumPartitions = int32(number(b.value("num.partitions")))
	b.DefaultReplicationFactor = int16(number(b.value("default.replication.factor")))
	b.MaxPartitions = int(number(b.value("troupe.max.partitions")))
	b.AutoCreateTopics = b.value("auto.create.topics.enable") == "true"
	b.DeleteTopics = b.value("delete.topic.enable") == "true"

	b.Rack = b.value("broker.rack")
	b.RackAwareReads = b.value("replica.selector.class") == rackAwareSelector

	b.SessionTimeout = duration(b.value("broker.session.timeout.ms"), time.Millisecond)
	b.ReplicaLagTime = duration(b.value("replica.lag.time.max.ms"), time.Millisecond)
	b.AutoLeaderRebalance = b.value("auto.leader.rebalance.enable") == "true"
	b.LeaderImbalanceCheckInterval = duration(b.value("leader.imbalance.check.interval.seconds"), time.Second)
	b.ControlledShutdown = b.value("controlled.shutdown.enable") == "true"
	b.HighWatermarkCheckpointInterval = duration(b.value("replica.high.watermark.checkpoint.interval.ms"), time.Millisecond)
	b.LeaderThrottleRate = b.throttleRate("leader.replication.throttled.rate")
	b.FollowerThrottleRate = b.throttleRate("follower.replication.throttled.rate")

	b.RetentionCheckInterval = duration(b.value("log.retention.check.interval.ms"), time.Millisecond)
	b.CleanerBackoff = duration(b.value("log.cleaner.backoff.ms"), time.Millisecond)
	b.CleanerKeyBytes = number(b.value("log.cleaner.dedupe.buffer.size"))

	b.DiskReserve = number(b.value("troupe.disk.reserve.bytes"))
	b.ScrubRate = number(b.value("troupe.scrub.bytes.per.second"))
	b.ScrubInterval = duration(b.value("troupe.scrub.interval.ms"), time.Millisecond)

	b.MaxConnections = int(number(b.value("max.connections")))
	b.MaxConnectionsPerIP = int(number(b.value("max.connections.per.ip")))
	b.SocketRequestMaxBytes = int(number(b.value("socket.request.max.bytes")))
	b.FetchMaxBytes = int(number(b.value("fetch.max.bytes")))
	b.FetchSessionSlots = int(number(b.value("max.incremental.fetch.session.cache.slots")))
	b.ConnectionsMaxIdle = duration(b.value("connections.max.idle.ms"), time.Millisecond)
	b.QueuedMaxRequestBytes = max(number(b.value("queued.max.request.bytes")), -1)

	b.defaultTopic = b.resolveTopic(nil)
}

// value returns a broker setting in canonical form, or "" if it is null.
func (b *Broker) value(name string) string {
	if value, _, set := b.lookup(name); set {
		return value
	}
	return b.fallback(name)
}

func (b *Broker) fallback(name string) string {
	if value, differs := b.defaults[name]; differs {
		return value
	}
	return brokerTable[name].fallback
}

// inherited returns the value of a topic setting that has no override.
func (b *Broker) inherited(row *setting) string {
	for _, synonym := range row.inherits {
		if _, _, set := b.lookup(synonym.name); !set && brokerTable[synonym.name].optional {
			continue
		}
		value := b.value(synonym.name)
		if synonym.rule == nil {
			return value
		}
		// These are times, and every negative time means no limit.
		millis := number(value) * max(synonym.unit.Milliseconds(), 1)
		return strconv.FormatInt(max(millis, -1), 10)
	}
	return row.fallback
}

func unknownBrokerSetting(name string) error {
	if advice := replacement(name); advice != "" {
		return fmt.Errorf("unknown broker setting %s; %s", quote(name), advice)
	}
	if nearest := brokerTable.nearest(name, maxHintEdits); nearest != "" {
		return fmt.Errorf("unknown broker setting %s; the nearest that Troupe knows is %s", quote(name), nearest)
	}
	return fmt.Errorf("unknown broker setting %s; Troupe has no such setting", quote(name))
}

// replacement says what to use in place of a name that is Kafka's but is not a
// broker setting here, or returns "".
func replacement(name string) string {
	switch {
	case name == "node.id", name == "broker.id":
		return "use --id"
	case name == "listeners":
		return "use --listen"
	case name == "advertised.listeners":
		return "use --advertise"
	case name == "log.dirs", name == "log.dir":
		return "use --data-dir"
	case strings.HasPrefix(name, "controller.quorum."):
		return "use --peers and --bus to form a cluster"
	}
	if advice := securityAdvice(name); advice != "" {
		return advice
	}
	if row, known := topicTable[name]; known {
		if len(row.inherits) == 0 {
			return "set it on a topic"
		}
		return "set it on a topic, or use " + row.inherits[0].name
	}
	return ""
}
