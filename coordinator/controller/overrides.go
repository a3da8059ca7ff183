package controller

import (
	"cmp"
	"fmt"
	"log/slog"
	"maps"
	"slices"

	"github.com/troupe/troupe/partitions/catalog"
	"github.com/troupe/troupe/partitions/config"
)

// shared is the settings that hold for the whole cluster.
func (r *round) shared() *config.Broker { return r.draft.Settings(catalog.NoBroker, r.settings) }

func (r *round) alterBroker(command *AlterBroker) error {
	was, own := r.draft.Overrides.Of(command.Broker), command.Broker != catalog.NoBroker
	changes := command.Changes
	if command.Replace {
		changes = config.Replacing(was, changes)
	}
	overrides, err := r.draft.Settings(command.Broker, r.settings).AlterBroker(own, changes)
	if err != nil || command.ValidateOnly || maps.Equal(overrides, was) {
		return err
	}
	whose := "every broker"
	if own {
		whose = command.Broker.String()
	}
	r.decide(slog.LevelInfo, "config", nil, askedByClient, "%s now overrides %v", whose, formatOverrides(overrides))
	for _, warning := range config.IneffectiveOnBroker(newlySet(was, overrides)) {
		r.decide(slog.LevelWarn, "config", nil, askedByClient, "%s", warning)
	}
	if r.draft.Override(command.Broker, overrides); own {
		return nil
	}
	// A default whose override is gone falls back to this broker's own.
	cluster, defaults := r.draft.Cluster, r.shared().Topic(nil)
	if was["min.insync.replicas"] != overrides["min.insync.replicas"] {
		cluster.MinInSyncReplicas = defaults.MinInSyncReplicas
	}
	if was["troupe.commit.rule"] != overrides["troupe.commit.rule"] {
		cluster.CommitRule = defaults.CommitRule
	}
	r.setDefaults(cluster, "a client altered the brokers' configs")
	return nil
}

// adoptDefaults takes those of a broker that registers, unless they are overridden.
func (r *round) adoptDefaults(command *Register) {
	cluster, overrides := r.draft.Cluster, r.draft.Overrides.Of(catalog.NoBroker)
	if overrides["min.insync.replicas"] == "" {
		cluster.MinInSyncReplicas = cmp.Or(command.MinInSyncReplicas, config.DefaultMinInSyncReplicas(r.draft.Size()))
	}
	if overrides["troupe.commit.rule"] == "" {
		cluster.CommitRule = command.CommitRule
	}
	switch {
	case cluster == r.draft.Cluster:
	case command.MinInSyncReplicas == 0 && cluster.CommitRule == r.draft.Cluster.CommitRule:
		r.setDefaults(cluster, fmt.Sprintf("%v started without that setting, in a cluster of %s", command.Broker.ID, count(r.draft.Size(), "broker")))
	default:
		r.setDefaults(cluster, fmt.Sprintf("%v started with that setting, and the cluster has one default for it", command.Broker.ID))
	}
}

// followSize takes the default of a cluster that has shrunk, unless an operator has named one.
func (r *round) followSize(was int) {
	cluster := r.draft.Cluster
	if minimum := r.shared().Topic(nil).MinInSyncReplicas; cluster.MinInSyncReplicas == config.DefaultMinInSyncReplicas(was) && minimum < cluster.MinInSyncReplicas {
		cluster.MinInSyncReplicas = minimum
		r.setDefaults(cluster, "the cluster is down to "+count(r.draft.Size(), "broker"))
	}
}

// setDefaults also holds the elections that new defaults allow.
func (r *round) setDefaults(cluster catalog.Cluster, cause string) {
	was := r.draft.Cluster
	if cluster.MinInSyncReplicas != was.MinInSyncReplicas {
		r.decide(slog.LevelWarn, "config", nil, cause, "the default min.insync.replicas goes from %d to %d", was.MinInSyncReplicas, cluster.MinInSyncReplicas)
	}
	if cluster.CommitRule != was.CommitRule {
		r.decide(slog.LevelWarn, "config", nil, cause, "the default troupe.commit.rule goes from %s to %s", was.CommitRule, cluster.CommitRule)
	}
	r.draft.SetCluster(cluster)
	for partition := range r.draft.Partitions() {
		r.settle(r.revision(partition, cause))
	}
}

func newlySet(was, now map[string]string) map[string]string {
	changed := maps.Clone(now)
	maps.DeleteFunc(changed, func(name, value string) bool {
		old, had := was[name]
		return had && old == value
	})
	return changed
}

func formatOverrides(overrides map[string]string) (pairs []string) {
	for _, name := range slices.Sorted(maps.Keys(overrides)) {
		pairs = append(pairs, fmt.Sprintf("%s=%.100q", name, overrides[name]))
	}
	return pairs
}
