package trace

import (
	"slices"
	"strings"

	"github.com/troupe/troupe/bus"
	"github.com/troupe/troupe/internal/nearest"
)

// These are the kinds that this release traces. A test holds them to the source.
var (
	DecisionKinds = strings.Fields(`
		acl ballot commit-rule compaction config controller coordinator damage data-loss deletion disk-failure disk-full
		disk-recovery disk-room duplicate election fault fence founding group-deleted group-empty group-stable heal isr
		limit member-dropped member-left offline offsets-deleted preferred-leaders producer-fenced quorum quota
		reassignment rebalance refused-batch refused-producer registration rejoin removal repair reset restart retry
		static-rejoin stop topic-altered topic-created topic-deleted transaction-aborted transactional-id-expired
		truncation unfence user
	`)
	// MessageKinds pass between brokers.
	MessageKinds = strings.Fields(`
		ack command diverged enlist enlist-reply greeting heartbeat invite marked markers outcome push raft space
	`)
	// StepKinds are a leader's steps with a write, beside its messages.
	StepKinds = []string{kindAppend, kindHangUp, kindWatermark}
	// RequestKinds each have a reply, whose kind ends in ReplySuffix.
	RequestKinds = strings.Fields(`
		add-offsets-to-txn add-partitions-to-txn alter-configs alter-quotas alter-reassignments alter-users api-versions
		consumer-group-describe consumer-group-heartbeat consumer-heartbeat create-acls create-partitions create-topics
		delete-acls delete-groups delete-records delete-topics describe-acls describe-cluster describe-configs
		describe-groups describe-log-dirs describe-producers describe-quorum describe-quotas describe-topic-partitions
		describe-transactions describe-users elect-leaders end-txn fetch find-coordinator group-heartbeat heartbeat
		init-producer-id join-group leave-group list-config-resources list-groups list-offsets list-reassignments
		list-transactions metadata offset-commit offset-delete offset-fetch offset-for-leader-epoch produce replace-configs
		sasl-authenticate sasl-handshake sync-group txn-offset-commit unregister-broker write-txn-markers
	`)
)

// The kinds in which a write can be followed.
const (
	kindProduce      = "produce"
	kindAppend       = "append"
	kindDuplicate    = "duplicate"
	kindPush         = "push"
	kindAck          = "ack"
	kindWatermark    = "watermark"
	kindReply        = kindProduce + ReplySuffix
	kindHangUp       = "hang-up"
	kindTopicDeleted = "topic-deleted"
)

// ReplySuffix turns the kind of a request into that of its reply.
const ReplySuffix = "-reply"

// Kinds lists every kind of event.
func Kinds() []string {
	kinds := slices.Concat(DecisionKinds, MessageKinds, StepKinds, RequestKinds, []string{bus.KindMissed})
	for _, request := range RequestKinds {
		kinds = append(kinds, request+ReplySuffix)
	}
	slices.Sort(kinds)
	return slices.Compact(kinds)
}

// BusKinds lists the kinds of message that cross the bus: those between brokers, and the
// heartbeats of groups' members, which a broker sends to itself.
func BusKinds() []string {
	kinds := slices.Clone(MessageKinds)
	for _, relayed := range relayedKinds {
		kinds = append(kinds, relayed, relayed+ReplySuffix)
	}
	slices.Sort(kinds)
	return kinds
}

var relayedKinds = []string{"consumer-group-heartbeat", "group-heartbeat"}

// CheckKind names the nearest kinds if there is no such kind of event.
func CheckKind(kind string) error {
	if known := Kinds(); !slices.Contains(known, strings.ToLower(kind)) {
		return nearest.Unknown("kind", kind, known)
	}
	return nil
}
