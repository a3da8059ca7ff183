package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/urfave/cli/v2"

	"github.com/troupe/troupe/internal/balance"
	"github.com/troupe/troupe/partitions/catalog"
)

func clusterRemoveCommand() *cli.Command {
	var o moveOptions
	return clientCommand(&cli.Command{
		Name: "remove", ArgsUsage: "ID", Usage: "move a broker's replicas to the others, and take it out of the cluster",
		Description: "The broker may be running or dead. One that runs stops by itself, and its data directory cannot be used again.",
		Flags:       o.flags(),
	}, func(c *cli.Context, cl *client) error {
		id, err := brokerID(c.Args().First())
		if err != nil {
			return usagef("%q is not a broker's id; %v", c.Args().First(), err)
		}
		r := removal{mover: &mover{moveOptions: o, command: c, client: cl}, id: id}
		plan, err := r.plan()
		if err != nil {
			return err
		}
		return r.run(plan, func() error { return r.finish(plan) })
	})
}

// maxIdlePlans gives the broker that is asked time to hear of a topic that the controller has just placed.
const maxIdlePlans = 10

type removal struct {
	*mover
	id catalog.BrokerID
	// staying are the other brokers that serve.
	staying []balance.Broker
}

// plan refuses, before anything is moved, what the controller would refuse at the end.
func (r *removal) plan() (*movePlan, error) {
	now, err := r.layout()
	if err != nil {
		return nil, err
	}
	r.staying = slices.DeleteFunc(slices.Clone(now.serving), func(b balance.Broker) bool { return b.ID == r.id })
	if len(r.staying) == len(now.serving) && !slices.Contains(now.fenced, r.id) {
		return nil, fmt.Errorf("the cluster has no %v; \"troupe cluster status\" shows those that it has", r.id)
	}
	if err := r.checkQuorum(now); err != nil {
		return nil, err
	}
	var offline []topicPartition
	for _, p := range now.partitions {
		if p.Leader == nil && slices.Contains(p.Replicas, int32(r.id)) {
			offline = append(offline, p.name)
		}
	}
	if len(offline) > 0 {
		return nil, fmt.Errorf("%v may have the last copy of %s, for which no broker can lead; bring it back, or see \"troupe why partition\"", r.id, someOf(offline))
	}
	targets, stuck := balance.Vacate(r.id, r.staying, now.targets())
	if len(stuck) > 0 {
		return nil, fmt.Errorf("%s would be short of a replica, as %s/%d would, since every other broker that serves has one already; add a broker first",
			counted(len(stuck), "partition"), stuck[0].Topic, stuck[0].Index)
	}
	if down := lacking(asIDs[int32](now.fenced), []int32{int32(r.id)}); len(down) > 0 {
		warn(r.command, fmt.Sprintf("broker %s is fenced, so the cluster is short of a broker already", idList(down)))
	}
	plan := r.mover.plan(now, targets)
	plan.Removes, plan.witnesses = new(int32(r.id)), r.staying
	return plan, nil
}

func (r *removal) checkQuorum(now *layout) error {
	request := kmsg.NewPtrDescribeQuorumRequest()
	request.Topics = []kmsg.DescribeQuorumRequestTopic{{Topic: catalog.MetadataTopic, Partitions: make([]kmsg.DescribeQuorumRequestTopicPartition, 1)}}
	response, err := request.RequestWith(r.command.Context, r.client)
	if err != nil {
		return err
	}
	if err := refused(response.ErrorCode, response.ErrorMessage); err != nil {
		return err
	}
	var voters, away []catalog.BrokerID
	for _, topic := range response.Topics {
		for _, quorum := range topic.Partitions {
			if err := refused(quorum.ErrorCode, quorum.ErrorMessage); err != nil {
				return err
			}
			for _, voter := range quorum.CurrentVoters {
				if id := catalog.BrokerID(voter.ReplicaID); id != r.id {
					if voters = append(voters, id); slices.Contains(now.fenced, id) {
						away = append(away, id)
					}
				}
			}
		}
	}
	switch {
	case len(voters) == 0:
		return fmt.Errorf("%v is the last voter of the metadata quorum; add a broker first", r.id)
	case 2*len(away) >= len(voters):
		return fmt.Errorf("without %v the metadata quorum would be %s, and have no majority while %s is fenced; start or remove that first",
			r.id, idList(voters), idList(away))
	}
	return nil
}

// finish plans again as long as new topics are placed on the broker meanwhile.
func (r *removal) finish(plan *movePlan) error {
	for next, idle := plan, 0; ; {
		if err := r.carryOut(next); err != nil {
			return err
		}
		code, err := r.unregister()
		switch {
		case code != kerr.InvalidReplicaAssignment.Code:
			return err
		case len(next.Moves) > 0:
			idle = 0
		case idle == maxIdlePlans:
			return fmt.Errorf("%v holds replicas of topics that this user cannot see; log in as one who may describe every topic", r.id)
		default:
			idle++
			time.Sleep(retryPause)
		}
		if next, err = r.plan(); err != nil {
			return err
		}
		plan.Moves = append(plan.Moves, next.Moves...)
	}
}

// unregister asks another broker, since this one might stop before it had answered.
func (r *removal) unregister() (code int16, err error) {
	ctx, cancel := context.WithTimeout(r.command.Context, stallTimeout)
	defer cancel()
	request := kmsg.NewPtrUnregisterBrokerRequest()
	request.BrokerID = int32(r.id)
	response, err := request.RequestWith(ctx, r.client.kafka.Broker(int(r.staying[0].ID)))
	if err != nil {
		return 0, fmt.Errorf("%v holds no replica, but may not have been removed (%w); run this command again", r.id, rootCause(err))
	}
	return response.ErrorCode, refused(response.ErrorCode, response.ErrorMessage)
}
