package gateway

// DescribeGroups, versions 0 to 6, for classic groups; and ConsumerGroupDescribe,
// versions 0 and 1, for consumer groups. Each says GROUP_ID_NOT_FOUND of the other's.

import (
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe/troupe/coordinator/group"
	"github.com/troupe/troupe/partitions/access"
)

// Before this version, a missing group is a dead one, and no error.
const firstDescribeGroupsWithNotFound = 6

func startDescribeGroups(c *connection, r *request, message *kmsg.DescribeGroupsRequest) task {
	ids := distinct(message.Groups, itself)
	response := message.ResponseKind().(*kmsg.DescribeGroupsResponse)
	response.Groups = make([]kmsg.DescribeGroupsResponseGroup, len(ids))
	asking := newConsultation(c, r, response)
	for i, id := range ids {
		consult(asking, id, group.Done{}, c.authorize(access.Describe, access.Group(id)), func(described *kmsg.DescribeGroupsResponseGroup, err error) {
			if err != nil {
				described = new(kmsg.NewDescribeGroupsResponseGroup())
			}
			if errors.Is(err, kerr.GroupIDNotFound) {
				if described.State = "Dead"; r.version < firstDescribeGroupsWithNotFound {
					err = nil
				}
			}
			described.Group = id
			if described.ErrorCode, described.ErrorMessage = explain(err); err == nil && message.IncludeAuthorizedOperations {
				described.AuthorizedOperations = c.operationsOn(access.Group(id))
			}
			response.Groups[i] = *described
		})
	}
	return asking.begin()
}

func startConsumerGroupDescribe(c *connection, r *request, message *kmsg.ConsumerGroupDescribeRequest) task {
	ids := distinct(message.Groups, itself)
	response := message.ResponseKind().(*kmsg.ConsumerGroupDescribeResponse)
	response.Groups = make([]kmsg.ConsumerGroupDescribeResponseGroup, len(ids))
	asking := newConsultation(c, r, response)
	for i, id := range ids {
		consult(asking, id, group.Done{}, c.checkGroup(access.Describe, id), func(described *kmsg.ConsumerGroupDescribeResponseGroup, err error) {
			if err == nil {
				err = c.authorizeAssignments(described)
			}
			if err != nil {
				described = new(kmsg.NewConsumerGroupDescribeResponseGroup())
				described.Group = id
				described.ErrorCode, described.ErrorMessage = explain(err)
			} else if message.IncludeAuthorizedOperations {
				described.AuthorizedOperations = c.operationsOn(access.Group(id))
			}
			response.Groups[i] = *described
		})
	}
	return asking.begin()
}

// authorizeAssignments refuses a group that has been given a topic which the client may not describe.
func (c *connection) authorizeAssignments(described *kmsg.ConsumerGroupDescribeResponseGroup) error {
	for _, member := range described.Members {
		for _, assignment := range [...]kmsg.Assignment{member.Assignment, member.TargetAssignment} {
			for _, topic := range assignment.TopicPartitions {
				if err := c.authorize(access.Describe, access.Topic(topic.Topic)); err != nil {
					return err
				}
			}
		}
	}
	return nil
}
