package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	classicGroup  = "classic"
	consumerGroup = "consumer"
	// consumerProtocolType is the one kind of classic group whose assignments can be read.
	consumerProtocolType = "consumer"
)

// groupSummary is the part of a group's JSON that list and describe share.
type groupSummary struct {
	ID string `json:"id"`
	// Type is the protocol between the members and their coordinator.
	Type string `json:"type"`
	// ProtocolType is what the members are, such as "connect". It is empty for a group that never had any.
	ProtocolType string `json:"protocol_type"`
	State        string `json:"state"`
}

type groupState struct {
	groupSummary
	Assignor string        `json:"assignor"`
	Members  []groupMember `json:"members"`
}

type groupMember struct {
	ID         string  `json:"id"`
	InstanceID *string `json:"instance_id"`
	ClientID   string  `json:"client_id"`
	Host       string  `json:"host"`
	// Assignment is nil when only the members can read it.
	Assignment []topicPartition `json:"assignment"`
}

func (m groupMember) String() string {
	if m.InstanceID != nil {
		return fmt.Sprintf("%q (static instance %q, client %q at %s)", m.ID, *m.InstanceID, m.ClientID, m.Host)
	}
	return fmt.Sprintf("%q (client %q at %s)", m.ID, m.ClientID, m.Host)
}

func (m *groupMember) assign(topic string, indexes []int32) {
	for _, index := range slices.Sorted(slices.Values(indexes)) {
		m.Assignment = append(m.Assignment, topicPartition{topic, index})
	}
}

// owners returns the id of the member that reads each partition.
func (g *groupState) owners() map[topicPartition]string {
	if g == nil {
		return nil
	}
	owners := map[topicPartition]string{}
	for _, member := range g.Members {
		for _, partition := range member.Assignment {
			owners[partition] = member.ID
		}
	}
	return owners
}

// coordinators is a kmsg.Requestor that takes a request to the coordinator of its group
// or transactional id, and follows it through a failover.
type coordinators struct{ *client }

func (cl coordinators) Request(ctx context.Context, request kmsg.Request) (kmsg.Response, error) {
	if err := cl.connect(ctx); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, changeTimeout)
	defer cancel()
	response, err := cl.kafka.Request(ctx, request)
	for missedCoordinator(err) && ctx.Err() == nil {
		time.Sleep(retryPause)
		response, err = cl.askAfresh(ctx, request)
	}
	if denied := unauthorised(err); denied != nil {
		return nil, denied
	}
	if err != nil {
		return nil, fmt.Errorf("a coordinator did not answer %s (%w); \"troupe cluster status\" shows what is down",
			kmsg.NameForKey(request.Key()), rootCause(err))
	}
	return response, nil
}

// missedCoordinator reports whether a failover may be to blame, which only a final
// Kafka code rules out. kgo may ask just once who the coordinator is: in an election
// nobody is, and a broker that has died is still named until it is fenced, and may
// have left the list of brokers by the next request.
func missedCoordinator(err error) bool {
	code, coded := errors.AsType[*kerr.Error](err)
	return err != nil && (!coded || code.Retriable)
}

// askAfresh uses a new client, since kgo remembers a coordinator that is gone.
func (cl coordinators) askAfresh(ctx context.Context, request kmsg.Request) (kmsg.Response, error) {
	kafka, err := cl.newKafka()
	if err != nil {
		return nil, err
	}
	defer kafka.Close()
	return kafka.Request(ctx, request)
}

// askEveryCoordinator waits for a broker that has just died to be fenced. Until
// then it is asked too, and the list would lack its share.
func askEveryCoordinator[R any](ctx context.Context, cl *client, ask func(context.Context, kmsg.Requestor) (R, error)) (response R, err error) {
	if err := cl.connect(ctx); err != nil {
		return response, err
	}
	for deadline := time.Now().Add(changeTimeout); ; time.Sleep(retryPause) {
		attempt, cancel := context.WithTimeout(ctx, leaderPatience)
		response, err = ask(attempt, coordinators{cl})
		cancel()
		if err == nil || ctx.Err() != nil || time.Now().After(deadline) {
			return response, err
		}
	}
}

// uncoordinated says why a list may be short, or is empty if it is whole. No
// broker answers for what is kept in a partition that none leads.
func (cl *client) uncoordinated(ctx context.Context, home string) (reason string, err error) {
	topics, err := cl.topicsByName(ctx)
	if offline := topics[home].PartitionCount - len(topics[home].online()); offline > 0 {
		reason = fmt.Sprintf("%s has %s; \"troupe cluster status\" shows what is down", home, counted(offline, "offline partition"))
	}
	return reason, err
}

// group returns nil if there is no such group. Each type of group has a request
// of its own, to which the other type does not exist.
func (cl *client) group(ctx context.Context, id string) (*groupState, error) {
	group, err := cl.classicGroup(ctx, id)
	if group == nil && err == nil {
		group, err = cl.consumerGroup(ctx, id)
	}
	if group != nil {
		slices.SortFunc(group.Members, func(a, b groupMember) int { return cmp.Compare(a.ID, b.ID) })
	}
	return group, err
}

func (cl *client) classicGroup(ctx context.Context, id string) (*groupState, error) {
	request := kmsg.NewPtrDescribeGroupsRequest()
	request.Groups = []string{id}
	response, err := request.RequestWith(ctx, coordinators{cl})
	if err != nil {
		return nil, err
	}
	answer, err := only(response.Groups)
	if err != nil || answer.ErrorCode == kerr.GroupIDNotFound.Code || answer.State == "Dead" {
		return nil, err
	}
	group := &groupState{groupSummary{id, classicGroup, answer.ProtocolType, answer.State}, answer.Protocol, []groupMember{}}
	for _, described := range answer.Members {
		member := groupMember{ID: described.MemberID, InstanceID: described.InstanceID, ClientID: described.ClientID, Host: described.ClientHost}
		// In a rebalance, a member's assignment is no bytes at all.
		var assignment kmsg.ConsumerMemberAssignment
		if answer.ProtocolType == consumerProtocolType && (len(described.MemberAssignment) == 0 || assignment.ReadFrom(described.MemberAssignment) == nil) {
			member.Assignment = []topicPartition{}
			for _, topic := range assignment.Topics {
				member.assign(topic.Topic, topic.Partitions)
			}
		}
		group.Members = append(group.Members, member)
	}
	return group, groupRefused(id, answer.ErrorCode, answer.ErrorMessage)
}

func (cl *client) consumerGroup(ctx context.Context, id string) (*groupState, error) {
	request := kmsg.NewPtrConsumerGroupDescribeRequest()
	request.Groups = []string{id}
	response, err := request.RequestWith(ctx, coordinators{cl})
	if err != nil {
		return nil, err
	}
	answer, err := only(response.Groups)
	if err != nil || answer.ErrorCode == kerr.GroupIDNotFound.Code {
		return nil, err
	}
	group := &groupState{groupSummary{id, consumerGroup, consumerProtocolType, answer.State}, answer.AssignorName, []groupMember{}}
	for _, described := range answer.Members {
		member := groupMember{
			ID: described.MemberID, InstanceID: described.InstanceID, ClientID: described.ClientID, Host: described.ClientHost,
			Assignment: []topicPartition{},
		}
		for _, topic := range described.Assignment.TopicPartitions {
			member.assign(topic.Topic, topic.Partitions)
		}
		group.Members = append(group.Members, member)
	}
	return group, groupRefused(id, answer.ErrorCode, answer.ErrorMessage)
}

// committedOffsets returns the offset of the next record that a group will read from each partition.
func (cl *client) committedOffsets(ctx context.Context, id string) (map[topicPartition]int64, error) {
	request, wanted := kmsg.NewPtrOffsetFetchRequest(), kmsg.NewOffsetFetchRequestGroup()
	wanted.Group = id
	request.Groups = []kmsg.OffsetFetchRequestGroup{wanted}
	response, err := request.RequestWith(ctx, coordinators{cl})
	if err != nil {
		return nil, err
	}
	answer, err := only(response.Groups)
	if err != nil {
		return nil, err
	}
	offsets := map[topicPartition]int64{}
	for _, topic := range answer.Topics {
		for _, partition := range topic.Partitions {
			if partition.ErrorCode == 0 && partition.Offset >= 0 {
				offsets[topicPartition{topic.Topic, partition.Partition}] = partition.Offset
			}
		}
	}
	return offsets, groupRefused(id, answer.ErrorCode, nil)
}

// commitCode returns a commit's first error code.
func commitCode(response *kmsg.OffsetCommitResponse) int16 {
	for _, topic := range response.Topics {
		for _, partition := range topic.Partitions {
			if partition.ErrorCode != 0 {
				return partition.ErrorCode
			}
		}
	}
	return 0
}

func noSuchGroup(id string) error {
	return fmt.Errorf("there is no group %q; \"troupe group list\" shows those there are", id)
}

// groupRefused is refused, for a request that needs its group to exist.
func groupRefused(id string, code int16, message *string) error {
	if code == kerr.GroupIDNotFound.Code {
		return noSuchGroup(id)
	}
	if err := refused(code, message); err != nil {
		return fmt.Errorf("group %q: %w", id, err)
	}
	return nil
}

// checkIdle refuses to go on while a group has members, and says who they are.
func (g *groupState) checkIdle() error {
	if g == nil || len(g.Members) == 0 {
		return nil
	}
	lingering := "any that crashed time out"
	if slices.ContainsFunc(g.Members, func(m groupMember) bool { return m.InstanceID != nil }) {
		lingering += "; a static member usually stays that long even after a clean stop"
	}
	return fmt.Errorf("group %q has %s: %s; stop every member first, and let the session of %s",
		g.ID, counted(len(g.Members), "member"), someOf(g.Members), lingering)
}

// changeRefused is groupRefused, for a change that only a group without members takes.
func (cl *client) changeRefused(ctx context.Context, id string, code int16, message *string) error {
	if code == 0 {
		return nil
	}
	group, _ := cl.group(ctx, id) // The refusal will do, if this fails.
	return cmp.Or(group.checkIdle(), groupRefused(id, code, message))
}
