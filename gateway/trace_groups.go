package gateway

import (
	"github.com/twmb/franz-go/pkg/kmsg"
)

// groupRequest notes whom a request to a group is from.
func (d *digest) groupRequest(message kmsg.Request) {
	switch message := message.(type) {
	case *kmsg.FindCoordinatorRequest:
		if message.CoordinatorType == groupCoordinator {
			d.groups(message.CoordinatorKey)
			d.groups(message.CoordinatorKeys...)
		}
	case *kmsg.JoinGroupRequest:
		d.member(message.Group, message.MemberID)
	case *kmsg.SyncGroupRequest:
		d.member(message.Group, message.MemberID)
		d.say("generation=%d", message.Generation)
	case *kmsg.HeartbeatRequest:
		d.member(message.Group, message.MemberID)
		d.heartbeat = true
	case *kmsg.ConsumerGroupHeartbeatRequest:
		d.member(message.Group, message.MemberID)
		d.say("epoch=%d", message.MemberEpoch)
		d.heartbeat = message.MemberEpoch > 0 && message.Topics == nil
		for _, topic := range message.SubscribedTopicNames {
			d.topic(topic, 0)
		}
	case *kmsg.LeaveGroupRequest:
		d.member(message.Group, message.MemberID)
	case *kmsg.OffsetCommitRequest:
		d.member(message.Group, message.MemberID)
		for _, topic := range message.Topics {
			name := offsetsTopic(d.view, message.Version, topic.Topic, topic.TopicID).name
			for _, partition := range topic.Partitions {
				d.partitions(name, partition.Partition)
			}
			if len(message.Topics) == 1 && len(topic.Partitions) == 1 {
				d.say("partition=%d offset=%d", topic.Partitions[0].Partition, topic.Partitions[0].Offset)
			}
		}
	case *kmsg.OffsetFetchRequest:
		d.groups(message.Group)
		for _, topic := range message.Topics {
			d.partitions(topic.Topic, topic.Partitions...)
		}
		var groups []string
		for _, group := range message.Groups {
			groups = append(groups, group.Group)
			for _, topic := range group.Topics {
				d.partitions(offsetsTopic(d.view, message.Version, topic.Topic, topic.TopicID).name, topic.Partitions...)
			}
		}
		d.groups(groups...)
	case *kmsg.OffsetDeleteRequest:
		d.groups(message.Group)
		for _, topic := range message.Topics {
			for _, partition := range topic.Partitions {
				d.partitions(topic.Topic, partition.Partition)
			}
		}
	case *kmsg.DescribeGroupsRequest:
		d.groups(message.Groups...)
	case *kmsg.ConsumerGroupDescribeRequest:
		d.groups(message.Groups...)
	case *kmsg.DeleteGroupsRequest:
		d.groups(message.Groups...)
	}
}

func (d *digest) member(group, id string) {
	if d.groups(group); id != "" {
		d.say("member=%s", quote(id))
	}
}

func (d *digest) groups(ids ...string) { d.names("group", &d.group, ids...) }

func (d *digest) groupReply(response kmsg.Response) {
	switch response := response.(type) {
	case *kmsg.FindCoordinatorResponse:
		for _, found := range response.Coordinators {
			d.fail(found.ErrorCode)
		}
	case *kmsg.JoinGroupResponse:
		if d.fail(response.ErrorCode); response.ErrorCode == 0 {
			d.say("member=%s generation=%d leads=%t", quote(response.MemberID), response.Generation, response.MemberID == response.LeaderID)
		}
	case *kmsg.SyncGroupResponse:
		d.fail(response.ErrorCode)
	case *kmsg.HeartbeatResponse:
		d.fail(response.ErrorCode)
		d.heartbeat = response.ErrorCode == 0
	case *kmsg.ConsumerGroupHeartbeatResponse:
		d.fail(response.ErrorCode)
		if d.heartbeat = response.ErrorCode == 0 && response.Assignment == nil; response.Assignment != nil {
			partitions := 0
			for _, topic := range response.Assignment.Topics {
				partitions += len(topic.Partitions)
				d.partitions(topicByID(d.view, topic.TopicID).name, topic.Partitions...)
			}
			d.say("epoch=%d partitions=%d", response.MemberEpoch, partitions)
		}
	case *kmsg.LeaveGroupResponse:
		d.fail(response.ErrorCode)
		for _, member := range response.Members {
			d.fail(member.ErrorCode)
		}
	case *kmsg.ListGroupsResponse:
		d.fail(response.ErrorCode)
		d.say("groups=%d", len(response.Groups))
	default:
		d.offsetsReply(response)
	}
}

func (d *digest) offsetsReply(response kmsg.Response) {
	switch response := response.(type) {
	case *kmsg.OffsetCommitResponse:
		for _, topic := range response.Topics {
			d.topic(offsetsTopic(d.view, response.Version, topic.Topic, topic.TopicID).name, 0)
			for _, partition := range topic.Partitions {
				d.fail(partition.ErrorCode)
			}
		}
	case *kmsg.OffsetFetchResponse:
		for _, group := range response.Groups {
			d.fail(group.ErrorCode)
			for _, topic := range group.Topics {
				for _, partition := range topic.Partitions {
					d.fail(partition.ErrorCode)
				}
			}
		}
	case *kmsg.OffsetDeleteResponse:
		d.fail(response.ErrorCode)
	case *kmsg.DescribeGroupsResponse:
		for _, group := range response.Groups {
			d.fail(group.ErrorCode)
		}
	case *kmsg.ConsumerGroupDescribeResponse:
		for _, group := range response.Groups {
			d.fail(group.ErrorCode)
		}
	case *kmsg.DeleteGroupsResponse:
		for _, group := range response.Groups {
			d.fail(group.ErrorCode)
		}
	}
}
