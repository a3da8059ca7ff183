package gateway

// Heartbeat, versions 0 to 4, and ConsumerGroupHeartbeat, versions 0 and 1.
//
// Unlike Kafka, a member of a consumer group that waits for partitions is told to
// ask again soon, and not after the whole interval.

import (
	"cmp"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe/troupe/partitions/access"
	"github.com/troupe/troupe/partitions/refusal"
)

func startHeartbeat(c *connection, r *request, message *kmsg.HeartbeatRequest) task {
	response := message.ResponseKind().(*kmsg.HeartbeatResponse)
	asking := newConsultation(c, r, response)
	reply := await(asking, func(_ *kmsg.HeartbeatResponse, err error) { response.ErrorCode = codeOf(err) })
	if err := c.checkGroup(access.Read, message.Group); err != nil {
		reply(nil, err)
	} else {
		asking.groups.Heartbeat(asking.client, message, reply)
	}
	return asking.begin()
}

func startConsumerGroupHeartbeat(c *connection, r *request, message *kmsg.ConsumerGroupHeartbeatRequest) task {
	response := message.ResponseKind().(*kmsg.ConsumerGroupHeartbeatResponse)
	asking := newConsultation(c, r, response)
	reply := await(asking, func(answer *kmsg.ConsumerGroupHeartbeatResponse, err error) {
		if response.ErrorCode, response.ErrorMessage = explain(err); err == nil {
			adopt(response, answer)
		}
	})
	names := []*string{&message.MemberID, message.InstanceID, message.RackID, message.SubscribedTopicRegex}
	for i := range message.SubscribedTopicNames {
		names = append(names, &message.SubscribedTopicNames[i])
	}
	switch err := cmp.Or(c.authorizeSubscription(message), checkNames(message.Group, names...)); {
	case errors.Is(err, kerr.InvalidGroupID):
		reply(nil, refusal.New(kerr.InvalidRequest, "%v", err))
	case err != nil:
		reply(nil, err)
	default:
		if c.gateway.authorizer() != nil {
			asking.client.Principal = c.client.Principal
		}
		asking.groups.ConsumerHeartbeat(asking.client, message, reply)
	}
	return asking.begin()
}

// authorizeSubscription judges the topics that are named. The group keeps a pattern to those
// that its member may describe.
func (c *connection) authorizeSubscription(message *kmsg.ConsumerGroupHeartbeatRequest) error {
	err := c.authorize(access.Read, access.Group(message.Group))
	for _, topic := range message.SubscribedTopicNames {
		if err == nil {
			err = c.authorize(access.Describe, access.Topic(topic))
		}
	}
	return err
}
