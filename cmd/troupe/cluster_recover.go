package main

import (
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/troupe/troupe/coordinator/controller"
	"github.com/troupe/troupe/coordinator/transaction"
	"github.com/troupe/troupe/internal/broker"
)

func clusterRecoverCommand() *cli.Command {
	var (
		dataDir       string
		execute, json bool
	)
	return &cli.Command{
		Name: "recover", Usage: "make a stopped broker the only voter, when most of the others' disks are lost",
		Description: "Stop every broker first. While a majority of the voters has its data, this is not needed, and may lose records.",
		Flags: []cli.Flag{
			option(&dataDir, "data-dir", "", someText, "recover from the survivor's data in `DIR` (required)"),
			consent(&execute, "execute", "carry out the recovery, which is otherwise only described"),
			toggle(&json, "json", "print JSON"),
		},
		Action: func(c *cli.Context) error {
			if dataDir == "" {
				return usagef("a recovery needs --data-dir, with the data of the broker that survived")
			}
			recovered, err := broker.Recover(dataDir, execute)
			if err != nil {
				return err
			}
			return (&client{json: json, out: c.App.Writer}).print(newRecoveryReport(recovered, execute))
		},
	}
}

type recoveryReport struct {
	ClusterID string  `json:"cluster_id"`
	Survivor  int32   `json:"survivor"`
	Others    []int32 `json:"others"`
	// Unsynced means that any copy may lack its last records.
	Unsynced   bool                 `json:"unsynced"`
	Partitions []recoveredPartition `json:"partitions"`
	Executed   bool                 `json:"executed"`
}

type recoveredPartition struct {
	Topic     string          `json:"topic"`
	Partition int32           `json:"partition"`
	Replicas  []int32         `json:"replicas"`
	Copy      controller.Copy `json:"copy"`
}

func newRecoveryReport(recovered *broker.Recovery, executed bool) recoveryReport {
	report := recoveryReport{
		ClusterID: recovered.ClusterID, Survivor: int32(recovered.Survivor), Others: asIDs[int32](recovered.Others),
		Unsynced: recovered.Unsynced, Partitions: []recoveredPartition{}, Executed: executed,
	}
	for _, p := range recovered.Partitions {
		report.Partitions = append(report.Partitions, recoveredPartition{p.Topic, p.Index, asIDs[int32](p.Replicas), p.Copy})
	}
	return report
}

var prospects = map[controller.Copy]string{
	controller.InQuorum: "its latest acknowledged records, since the quorum rule does not wait for this copy",
	controller.Behind:   "any that this copy had yet to get; it has no leader until its other replicas are back, even empty",
	controller.NoCopy:   "all of it, since this broker has no copy; it has no leader until its replicas are back, even empty",
}

func (r recoveryReport) describe(p *page) {
	whole := 0
	for i, partition := range r.Partitions {
		if partition.Copy == controller.InSync {
			whole++
			continue
		}
		if i == whole {
			p.row("TOPIC", "PARTITION", "REPLICAS", "WHAT MAY BE LOST")
		}
		p.row(partition.Topic, partition.Partition, idList(partition.Replicas), prospects[partition.Copy])
	}
	if whole < len(r.Partitions) {
		p.gap()
	}
	p.line("Broker %d was in sync, with every committed record, in %d of the %s of cluster %s.", r.Survivor, whole, counted(len(r.Partitions), "partition"), r.ClusterID)
	p.line("That is as far as it knows: all that the others did after it stopped or was cut off is lost, to records, offsets and topics alike.")
	if r.Unsynced {
		p.line("It did not stop cleanly, and its machine has restarted since, so any partition may also lack its last records.")
	}
	if whole < len(r.Partitions) {
		p.line("A topic with unclean.leader.election.enable=true does not wait: its first replica to return leads, even empty.")
	}
	if slices.ContainsFunc(r.Partitions, func(partition recoveredPartition) bool { return partition.Topic == transaction.Topic }) {
		p.line("A transaction that its coordinator has lost holds back read_committed consumers. Afterwards, look for one with \"troupe why partition\".")
	}
	p.gap()
	switch {
	case !r.Executed:
		p.line("Nothing has been changed. To make it the only voter, keep a copy of its data, and add --execute.")
	case len(r.Others) == 0:
		p.line("It is now the only voter. Start it.")
	default:
		p.line("It is now the only voter, and every epoch is raised. Start it first, and once it is ready the others (%s), which copy from it.", idList(r.Others))
		p.line("Their --peers must list broker %d. Empty brokers that know only each other would found a new cluster.", r.Survivor)
	}
}
