package main

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/urfave/cli/v2"
)

const (
	// movesInRequest keeps a request within the broker's limit, whatever its topics' names.
	movesInRequest = 1000
	// progressInterval is the most time between two looks at the moves, and progressReminder between two lines.
	progressInterval = time.Second
	progressReminder = 15 * time.Second
)

type moveOptions struct {
	execute  bool
	throttle int64
}

func (o *moveOptions) flags() []cli.Flag {
	return []cli.Flag{
		consent(&o.execute, "execute", "carry out the plan, which is otherwise only shown"),
		option(&o.throttle, "throttle", "", between[int64](1, math.MaxInt64), "let each broker send and receive at most `BYTES` a second for the moves"),
	}
}

// mover reassigns partitions as any Kafka client could. The cluster does the moving, and goes on
// if the command is interrupted.
type mover struct {
	moveOptions
	command *cli.Context
	client  *client
	// throttled are the topics that this run has throttled.
	throttled []string
}

func (m *mover) carryOut(plan *movePlan) error {
	if err := m.setThrottle(plan.Moves); err != nil {
		return err
	}
	if err := m.reassign(plan.Moves); err != nil {
		return err
	}
	now, err := m.await(len(plan.Moves))
	if err != nil {
		return fmt.Errorf("%w; the moves go on, and this command takes them up again, or \"troupe cluster rebalance --cancel\" takes them back", err)
	}
	return errors.Join(m.clearThrottle(now.topics), m.preferLeaders(plan.Moves))
}

// cancel leaves each move's To empty until it is printed, which is how Kafka asks for that.
func (m *mover) cancel(now *layout) error {
	plan := &movePlan{Moves: []move{}, Executed: true, witnesses: now.serving}
	var asked []move
	for _, p := range now.moving() {
		asked = append(asked, move{Topic: p.name.Topic, Partition: p.Partition})
		plan.Moves = append(plan.Moves, move{Topic: p.name.Topic, Partition: p.Partition, From: p.Replicas, To: lacking(p.Replicas, p.adding)})
	}
	if err := errors.Join(m.reassign(asked), m.clearThrottle(now.topics)); err != nil {
		return err
	}
	if m.awaitKnown(plan); m.client.json {
		return writeJSON(m.client.out, plan)
	}
	_, err := fmt.Fprintf(m.client.out, "Took back %s.\n", counted(len(asked), "move"))
	return err
}

func (m *mover) reassign(moves []move) error {
	for some := range slices.Chunk(moves, movesInRequest) {
		request := kmsg.NewPtrAlterPartitionAssignmentsRequest()
		// A plan that caught another's move half-way would keep the replicas of both ends.
		request.AllowReplicationFactorChange = false
		request.TimeoutMillis = int32(changeTimeout.Milliseconds())
		for _, move := range some {
			request.Topics = append(request.Topics, kmsg.AlterPartitionAssignmentsRequestTopic{
				Topic: move.Topic, Partitions: []kmsg.AlterPartitionAssignmentsRequestTopicPartition{{Partition: move.Partition, Replicas: move.To}},
			})
		}
		response, err := request.RequestWith(m.command.Context, m.client)
		if err != nil {
			return err
		}
		if err := refused(response.ErrorCode, response.ErrorMessage); err != nil {
			return err
		}
		for _, topic := range response.Topics {
			for _, result := range topic.Partitions {
				overtaken := result.ErrorCode == kerr.UnknownTopicOrPartition.Code || result.ErrorCode == kerr.NoReassignmentInProgress.Code
				if result.ErrorCode == kerr.InvalidReplicationFactor.Code {
					return fmt.Errorf("%v was moved while the plan was made; run this command again", topicPartition{topic.Topic, result.Partition})
				}
				if err := refused(result.ErrorCode, result.ErrorMessage); err != nil && !overtaken {
					return fmt.Errorf("%v: %w", topicPartition{topic.Topic, result.Partition}, err)
				}
			}
		}
	}
	return nil
}

// await reports progress until no partition is moving.
func (m *mover) await(planned int) (*layout, error) {
	var (
		said   string
		saidAt time.Time
	)
	for pause := retryPause; ; pause = min(2*pause, progressInterval) {
		now, err := m.layout()
		if err != nil {
			return nil, err
		}
		moving := now.moving()
		if len(moving) == 0 {
			return now, nil
		}
		if progress := m.describeProgress(now, moving, planned); progress != said || time.Since(saidAt) >= progressReminder {
			said, saidAt = progress, time.Now()
			fmt.Fprintln(m.command.App.ErrWriter, printable(progress))
		}
		select {
		case <-m.command.Done():
			return nil, rootCause(m.command.Err())
		case <-time.After(pause):
		}
	}
}

func (m *mover) describeProgress(now *layout, moving []placement, planned int) string {
	var (
		left    int64
		awaited []int32
	)
	sizes := m.sizes(now)
	for _, p := range moving {
		left += sizes.toCopy(p.name, lacking(p.adding, p.ISR))
		awaited = append(awaited, lacking(p.target, p.ISR)...)
	}
	planned = max(planned, len(moving))
	text := fmt.Sprintf("moved %d of %s; %s left to copy", planned-len(moving), counted(planned, "partition"), megabytes(left))
	if down := slices.DeleteFunc(asIDs[int32](now.fenced), func(id int32) bool { return !slices.Contains(awaited, id) }); len(down) > 0 {
		text += fmt.Sprintf("; some wait for broker %s, which is fenced", idList(down))
	}
	return text
}

// preferLeaders does at once what auto.leader.rebalance.enable would in some minutes.
func (m *mover) preferLeaders(moves []move) error {
	for some := range slices.Chunk(moves, movesInRequest) {
		request := kmsg.NewPtrElectLeadersRequest()
		request.TimeoutMillis = int32(changeTimeout.Milliseconds())
		for _, move := range some {
			request.Topics = append(request.Topics, kmsg.ElectLeadersRequestTopic{Topic: move.Topic, Partitions: []int32{move.Partition}})
		}
		// A preferred leader that is not fit yet is no failure of the move.
		response, err := request.RequestWith(m.command.Context, m.client)
		if err != nil {
			return err
		}
		if err := refused(response.ErrorCode, nil); err != nil {
			return err
		}
	}
	return nil
}
