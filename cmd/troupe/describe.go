package main

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/urfave/cli/v2"
)

// describePatience is short, since a description is most wanted when a broker is unwell.
const describePatience = 2 * time.Second

const commitRule = "troupe.commit.rule"

func topicListCommand() *cli.Command {
	var internal bool
	return clientCommand(&cli.Command{
		Name: "list", Usage: "list the topics",
		Flags: []cli.Flag{toggle(&internal, "internal", "also list the brokers' own topics, such as __consumer_offsets")},
	}, func(c *cli.Context, cl *client) error {
		topics, err := cl.topics(c.Context)
		if err != nil {
			return err
		}
		list := topicList{Topics: []topicSummary{}}
		for _, topic := range topics {
			if internal || !topic.Internal {
				list.Topics = append(list.Topics, topic.topicSummary)
			}
		}
		return cl.print(list)
	})
}

type topicList struct {
	Topics []topicSummary `json:"topics"`
}

func (l topicList) describe(p *page) {
	p.row("TOPIC", "PARTITIONS", "REPLICATION FACTOR")
	for _, topic := range l.Topics {
		p.row(topic.Name, topic.PartitionCount, topic.ReplicationFactor)
	}
}

func topicDescribeCommand() *cli.Command {
	return clientCommand(&cli.Command{
		Name: "describe", ArgsUsage: "TOPIC", Usage: "show a topic's partitions, offsets and configs",
	}, describeTopic)
}

func describeTopic(c *cli.Context, cl *client) error {
	topic, err := cl.topic(c.Context, c.Args().First())
	if err != nil {
		return err
	}
	description := topicDescription{topicSummary: topic.topicSummary}
	configs, overrides, err := cl.topicConfigs(c.Context, topic.Name)
	if err != nil {
		return err
	}
	description.Configs, description.CommitRule = overrides, configs[commitRule]
	ranges := cl.describeRanges(c, topic.online())
	for _, state := range topic.partitions {
		partition := partitionDescription{partitionState: state}
		if offsets, found := ranges[topicPartition{topic.Name, state.Partition}]; found {
			partition.StartOffset, partition.EndOffset = &offsets.start, &offsets.end
		}
		description.Partitions = append(description.Partitions, partition)
	}
	return cl.print(description)
}

// describeRanges is offsetRanges for a description, which does without what it cannot learn.
func (cl *client) describeRanges(c *cli.Context, online []topicPartition) map[topicPartition]offsetRange {
	ranges := cl.offsetRanges(c.Context, online, describePatience)
	if silent := len(online) - len(ranges); silent > 0 {
		warn(c, fmt.Sprintf("the offsets of %s are unknown, since no leader answered in %v", counted(silent, "partition"), describePatience))
	}
	return ranges
}

type topicDescription struct {
	topicSummary
	Configs    map[string]string      `json:"configs"`
	Partitions []partitionDescription `json:"partitions"`
	// CommitRule is the topic's own or the one that it inherits. Another kind of broker has none.
	CommitRule string `json:"commit_rule,omitempty"`
}

type partitionDescription struct {
	partitionState
	StartOffset *int64 `json:"start_offset"`
	EndOffset   *int64 `json:"end_offset"`
}

func (d topicDescription) describe(p *page) {
	p.row("Topic", d.Name)
	p.row("Id", d.ID)
	if _, own := d.Configs[commitRule]; own {
		p.row("Commit rule", d.CommitRule)
	} else if d.CommitRule != "" {
		p.row("Commit rule", d.CommitRule+" (the cluster's default)")
	}
	label := "Configs"
	for _, name := range slices.Sorted(maps.Keys(d.Configs)) {
		p.row(label, name+"="+d.Configs[name])
		label = ""
	}
	p.gap()
	p.row("PARTITION", "LEADER", "EPOCH", "REPLICAS", "ISR", "START", "END")
	for _, partition := range d.Partitions {
		p.row(partition.Partition, partition.leaderCell(), partition.LeaderEpoch, idList(partition.Replicas), idList(partition.ISR),
			orDash(partition.StartOffset), orDash(partition.EndOffset))
	}
}

func (s partitionState) leaderCell() string {
	if s.Leader == nil {
		return "offline"
	}
	return fmt.Sprint(*s.Leader)
}
