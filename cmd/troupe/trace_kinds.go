package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/troupe/troupe/bus"
)

// These are the kinds that this release traces. A test holds them to the source.
var (
	decisionKinds = strings.Fields(`
		ballot commit-rule compaction config controller coordinator damage data-loss deletion disk-failure disk-full
		disk-recovery disk-room duplicate election fence founding group-deleted group-empty group-stable isr limit
		member-dropped offline offsets-deleted preferred-leaders quorum rebalance refused-batch registration rejoin
		repair reset restart retry static-rejoin stop topic-altered topic-created topic-deleted transaction-aborted
		transactional-id-expired truncation unfence
	`)
	messageKinds = strings.Fields(`
		ack command diverged enlist enlist-reply greeting heartbeat invite marked markers outcome push raft space
	`)
	// Each of these has a reply, whose kind ends in replySuffix.
	requestKinds = strings.Fields(`
		add-offsets-to-txn add-partitions-to-txn alter-configs api-versions consumer-group-describe
		consumer-group-heartbeat consumer-heartbeat create-topics delete-groups delete-records delete-topics
		describe-cluster describe-configs describe-groups describe-producers describe-transactions end-txn fetch
		find-coordinator group-heartbeat heartbeat init-producer-id join-group leave-group list-groups list-offsets
		list-transactions metadata offset-commit offset-delete offset-fetch offset-for-leader-epoch produce sync-group
		txn-offset-commit write-txn-markers
	`)
)

const replySuffix = "-reply"

func knownKinds() []string {
	kinds := slices.Concat(decisionKinds, messageKinds, requestKinds, []string{bus.KindMissed})
	for _, request := range requestKinds {
		kinds = append(kinds, request+replySuffix)
	}
	return kinds
}

// describeKinds is for the command's help.
func describeKinds() string {
	var text strings.Builder
	list := func(title string, kinds []string) {
		text.WriteString(title)
		for row := range slices.Chunk(kinds, 5) {
			text.WriteString("\n  " + strings.Join(row, " "))
		}
	}
	list("Kinds of decision:", decisionKinds)
	list("\nKinds of message between brokers:", messageKinds)
	list("\nKinds of request, each with a KIND"+replySuffix+":", requestKinds)
	return text.String()
}

// strangeKinds only warns, since the brokers may be of a later release.
func strangeKinds(kinds []string) (warnings []string) {
	known := knownKinds()
	for _, kind := range kinds {
		if !slices.Contains(known, strings.ToLower(kind)) {
			warnings = append(warnings, fmt.Sprintf("this release has no events of kind %q; \"troupe trace --help\" lists the kinds", kind))
		}
	}
	return warnings
}
