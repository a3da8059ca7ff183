package main

import (
	"context"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/urfave/cli/v2"

	"github.com/troupe/troupe/coordinator/group"
	"github.com/troupe/troupe/coordinator/transaction"
	"github.com/troupe/troupe/partitions/config"
)

func topicCommand() *cli.Command {
	return &cli.Command{
		Name:  "topic",
		Usage: "create, list, describe, alter and delete topics",
		Subcommands: []*cli.Command{
			topicCreateCommand(), topicListCommand(), topicDescribeCommand(), topicAlterCommand(), topicDeleteCommand(),
		},
	}
}

// topicConfigFlag has a variable of its own, since TROUPE_CONFIG names a broker's file.
func topicConfigFlag() cli.Flag {
	flag := repeatable("config", "set a topic config, as `NAME=VALUE`")
	flag.EnvVars = variable("topic-config")
	return flag
}

func topicCreateCommand() *cli.Command {
	// To Kafka, -1 means the broker's default.
	topic := kmsg.CreateTopicsRequestTopic{NumPartitions: -1, ReplicationFactor: -1}
	return clientCommand(&cli.Command{
		Name: "create", ArgsUsage: "TOPIC", Usage: "create a topic",
		Flags: []cli.Flag{
			option(&topic.NumPartitions, "partitions", "", between[int32](1, math.MaxInt32),
				"make `N` partitions (default: the broker's num.partitions)"),
			option(&topic.ReplicationFactor, "replication-factor", "", between[int16](1, math.MaxInt16),
				"keep `N` replicas of each (default: the broker's default.replication.factor)"),
			topicConfigFlag(),
		},
	}, func(c *cli.Context, cl *client) error {
		topic.Topic = c.Args().First()
		return createTopic(c, cl, topic)
	})
}

func createTopic(c *cli.Context, cl *client, topic kmsg.CreateTopicsRequestTopic) error {
	configs, err := assignments(c, "config")
	if err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(configs)) {
		topic.Configs = append(topic.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: name, Value: new(configs[name])})
	}
	request := kmsg.NewPtrCreateTopicsRequest()
	request.Topics, request.TimeoutMillis = []kmsg.CreateTopicsRequestTopic{topic}, int32(changeTimeout.Milliseconds())
	response, err := request.RequestWith(c.Context, cl)
	if err != nil {
		return err
	}
	answer, err := only(response.Topics)
	if err != nil {
		return err
	}
	if err := topicRefused(topic.Topic, answer.ErrorCode, answer.ErrorMessage); err != nil {
		return err
	}
	warn(c, config.Ineffective(configs)...)
	created := topicSummary{
		Name: topic.Topic, ID: topicID(answer.TopicID),
		PartitionCount: int(answer.NumPartitions), ReplicationFactor: int(answer.ReplicationFactor),
	}
	// The answer has these numbers only for a user who may read the topic's configs.
	if answer.NumPartitions < 0 {
		described, err := cl.topic(c.Context, topic.Topic)
		if err != nil {
			return fmt.Errorf("the topic was created, but cannot be described: %w", err)
		}
		created = described.topicSummary
	}
	awaitLeaders(c, cl, topic.Topic, int32(created.PartitionCount))
	warnOfQuorumOfOne(c, cl, topic.Topic)
	return cl.print(createdTopic(created))
}

// awaitLeaders lets the next command write to a new topic without retries. Its
// leaders may hear of it a moment after the broker that was asked to create it.
func awaitLeaders(c *cli.Context, cl *client, topic string, partitionCount int32) {
	partitions := partitionsOf(topic, int(partitionCount))
	if silent := len(partitions) - len(cl.offsets(c.Context, partitions, latestOffset, readUncommitted, leaderPatience)); silent > 0 {
		warn(c, fmt.Sprintf("no leader has answered for %s yet; \"troupe cluster status\" shows what is down", counted(silent, "partition"))+cl.unreached.note())
	}
}

type createdTopic topicSummary

func (t createdTopic) describe(p *page) {
	p.line("Created topic %s with %s and replication factor %d.", t.Name, counted(t.PartitionCount, "partition"), t.ReplicationFactor)
}

func topicAlterCommand() *cli.Command {
	var partitions int32
	// TROUPE_PARTITIONS is meant for new topics, and a topic can never shrink again.
	grow := option(&partitions, "partitions", "", between[int32](1, math.MaxInt32), "add partitions until there are `N`; keys then map to other partitions")
	grow.EnvVars = nil
	return clientCommand(&cli.Command{
		Name: "alter", ArgsUsage: "TOPIC", Usage: "change a topic's configs, or add partitions",
		Flags: []cli.Flag{topicConfigFlag(), repeatable("delete-config", "return the config `NAME` to the broker's default"), grow},
	}, func(c *cli.Context, cl *client) error {
		switch {
		case partitions == 0:
			return alterTopic(c, cl)
		case len(listed(c, "config"))+len(listed(c, "delete-config")) > 0:
			return usagef("--partitions and configs are two changes, and one could fail alone; make them in turn")
		}
		return growTopic(c, cl, partitions)
	})
}

func growTopic(c *cli.Context, cl *client, partitions int32) error {
	topic, request := c.Args().First(), kmsg.NewPtrCreatePartitionsRequest()
	request.Topics, request.TimeoutMillis = []kmsg.CreatePartitionsRequestTopic{{Topic: topic, Count: partitions}}, int32(changeTimeout.Milliseconds())
	response, err := request.RequestWith(c.Context, cl)
	if err != nil {
		return err
	}
	answer, err := only(response.Topics)
	if err != nil {
		return err
	}
	if err := topicRefused(topic, answer.ErrorCode, answer.ErrorMessage); err != nil {
		return err
	}
	awaitLeaders(c, cl, topic, partitions)
	return cl.print(changedTopic{Name: topic, verb: "Altered"})
}

func alterTopic(c *cli.Context, cl *client) error {
	topic := c.Args().First()
	configs, err := assignments(c, "config")
	if err != nil {
		return err
	}
	var changes []kmsg.IncrementalAlterConfigsRequestResourceConfig
	for _, name := range slices.Sorted(maps.Keys(configs)) {
		changes = append(changes, kmsg.IncrementalAlterConfigsRequestResourceConfig{
			Name: name, Op: kmsg.IncrementalAlterConfigOpSet, Value: new(configs[name]),
		})
	}
	deletions := listed(c, "delete-config")
	if err := checkDeletions(c.Context, cl, topic, deletions); err != nil {
		return err
	}
	for _, name := range deletions {
		changes = append(changes, kmsg.IncrementalAlterConfigsRequestResourceConfig{Name: name, Op: kmsg.IncrementalAlterConfigOpDelete})
	}
	if len(changes) == 0 {
		return usagef("there is nothing to alter; give --config NAME=VALUE, --delete-config NAME or --partitions N")
	}
	request := kmsg.NewPtrIncrementalAlterConfigsRequest()
	request.Resources = []kmsg.IncrementalAlterConfigsRequestResource{
		{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: topic, Configs: changes},
	}
	response, err := request.RequestWith(c.Context, cl)
	if err != nil {
		return err
	}
	answer, err := only(response.Resources)
	if err != nil {
		return err
	}
	if err := topicRefused(topic, answer.ErrorCode, answer.ErrorMessage); err != nil {
		return err
	}
	warn(c, config.Ineffective(configs)...)
	warnOfQuorumOfOne(c, cl, topic)
	return cl.print(changedTopic{Name: topic, verb: "Altered"})
}

// warnOfQuorumOfOne asks for the configs, since either of the two may be the brokers'
// default. The change has been made, so it is no failure if they cannot be had.
func warnOfQuorumOfOne(c *cli.Context, cl *client, name string) {
	configs, _, err := cl.topicConfigs(c.Context, name)
	if err != nil || config.CommitRule(configs["troupe.commit.rule"]) != config.QuorumRule || configs["min.insync.replicas"] != "1" {
		return
	}
	if topic, err := cl.topic(c.Context, name); err == nil && topic.ReplicationFactor > 1 {
		warn(c, "with troupe.commit.rule=quorum and min.insync.replicas=1, a partition is offline while its leader is away, "+
			"even for a restart; raise min.insync.replicas")
	}
}

// checkDeletions catches a misspelt name, which a broker would delete without complaint.
func checkDeletions(ctx context.Context, cl *client, topic string, names []string) error {
	if len(names) == 0 {
		return nil
	}
	configs, _, err := cl.topicConfigs(ctx, topic)
	if err != nil {
		return err
	}
	for _, name := range names {
		if _, found := configs[name]; !found {
			return fmt.Errorf("%q is not a topic config; \"troupe topic describe\" shows those that are set", name)
		}
	}
	return nil
}

func topicDeleteCommand() *cli.Command {
	return clientCommand(&cli.Command{Name: "delete", ArgsUsage: "TOPIC", Usage: "delete a topic and all its records"}, deleteTopic)
}

func deleteTopic(c *cli.Context, cl *client) error {
	topic := c.Args().First()
	// A broker would oblige, and every group would lose its offsets, or every open transaction hang.
	switch topic {
	case transaction.Topic:
		return fmt.Errorf("%s holds the state of every transaction; \"troupe transaction abort\" ends one", topic)
	case group.Topic:
		return fmt.Errorf("%s holds the offsets of every group; \"troupe group delete\" deletes those of one", topic)
	}
	request := kmsg.NewPtrDeleteTopicsRequest()
	request.TopicNames, request.Topics = []string{topic}, []kmsg.DeleteTopicsRequestTopic{{Topic: &topic}}
	request.TimeoutMillis = int32(changeTimeout.Milliseconds())
	response, err := request.RequestWith(c.Context, cl)
	if err != nil {
		return err
	}
	answer, err := only(response.Topics)
	if err != nil {
		return err
	}
	if err := topicRefused(topic, answer.ErrorCode, answer.ErrorMessage); err != nil {
		return err
	}
	return cl.print(changedTopic{Name: topic, verb: "Deleted"})
}

type changedTopic struct {
	Name string `json:"name"`
	verb string
}

func (t changedTopic) describe(p *page) { p.line("%s topic %s.", t.verb, t.Name) }
