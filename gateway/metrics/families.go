package metrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/troupe/troupe/coordinator/controller"
)

// family is a metric's name, with its help and its labels. Every one has the label "broker" first.
type family struct {
	desc *prometheus.Desc
	kind prometheus.ValueType
}

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("troupe_"+name, help, append([]string{"broker"}, labels...), nil)
}

func gauge(name, help string, labels ...string) family {
	return family{describe(name, help, labels...), prometheus.GaugeValue}
}

func counter(name, help string, labels ...string) family {
	return family{describe(name+"_total", help, labels...), prometheus.CounterValue}
}

// A test holds docs/monitoring.md to these names.
var (
	serving     = gauge("broker_serving", "1 if the broker serves Kafka clients.")
	connections = gauge("client_connections", "Open connections of Kafka clients.")

	failedLogins = counter("authentication_failures", "Connections that were closed because TLS or SASL failed.")
	denials      = counter("authorization_failures", "Operations that the ACLs refused.")
	throttled    = counter("throttled_seconds", "Time that clients over their quotas were told to wait.", "quota")

	requestDuration = describe("request_duration_seconds", "Time from a request's arrival until its reply is made.", "api")
	producedRecords = counter("produced_records", "Records that the broker has accepted from producers.", "topic")
	producedBytes   = counter("produced_bytes", "Bytes of the batches that the broker has accepted from producers.", "topic")
	refusedBatches  = counter("refused_batches", "Produced batches that ended in an error.", "topic")
	fetchedBytes    = counter("fetched_bytes", "Bytes of the batches that the broker has sent to consumers.", "topic")

	replicas          = gauge("replicas", "Replicas that the broker holds.")
	leaders           = gauge("leader_partitions", "Partitions that the broker leads.")
	underReplicated   = gauge("under_replicated_partitions", "Partitions that the broker leads, with a replica out of sync.")
	underMinISR       = gauge("under_min_isr_partitions", "Partitions that the broker leads, with fewer than min.insync.replicas in sync.")
	offlinePartitions = gauge("offline_partitions", "Partitions with no leader. Only the active controller gives it.")

	activeController  = gauge("controller_active", "1 if the broker is the active controller.")
	controllerSilence = gauge("controller_silence_seconds", "Time since the broker last heard an active controller.")
	voters            = gauge("quorum_voters", "Voters of the metadata quorum. Only the active controller gives it.")
	votersHeard       = gauge("quorum_voters_heard", "Voters that the active controller hears, itself included. Only it gives this.")
	fencedBrokers     = gauge("fenced_brokers", "Registered brokers that may not serve. Only the active controller gives it.")
	metadataVersion   = gauge("metadata_version", "Changes of metadata that the broker has applied.")

	busBacklog = gauge("bus_backlog_bytes", "Bytes for a peer that are queued, on their way, or waiting in its mailboxes.", "peer", "lane")
	busSilence = gauge("bus_silence_seconds", "Time since the link with a peer last worked both ways.", "peer")

	diskFree    = gauge("disk_free_bytes", "Free space on the data directory's disk.")
	diskReserve = gauge("disk_reserve_bytes", "Free space below which the broker takes no records: troupe.disk.reserve.bytes.")

	groupMembers   = gauge("group_members", "Members of a group.", "group")
	groupCommitted = gauge("group_committed_offset", "The offset that a group has committed.", "group", "topic", "partition")
	groupLag       = gauge("group_lag", "Offsets from a group's committed one to the high watermark.", "group", "topic", "partition")
)

// decisionCounters are by the kind, or the tag, of the decisions that they count.
var decisionCounters = map[string]family{
	controller.TagISRShrink:       counter("isr_shrinks", "Times that replicas left a partition's ISR."),
	controller.TagISRExpansion:    counter("isr_expansions", "Times that replicas entered a partition's ISR."),
	"election":                    counter("leader_elections", "Leader epochs that began with a leader, other than a new partition's first."),
	controller.TagUncleanElection: counter("unclean_leader_elections", "Elections of a replica that may lack committed records."),
	"controller":                  counter("controller_elections", "Times that the broker became the active controller."),
	"duplicate":                   counter("duplicate_batches", "Retried batches that were recognised, and not stored again."),
	"rebalance":                   counter("group_rebalances", "Rebalances that groups began."),
	"member-dropped":              counter("group_members_dropped", "Members that were dropped from their groups."),
	"restart":                     counter("actor_restarts", "Actors that failed and were restarted."),
	"disk-failure":                counter("disk_failures", "Times that a replica stopped because its disk failed."),
	"data-loss":                   counter("data_losses", "Times that damaged records were given up, since no replica had them."),
}
