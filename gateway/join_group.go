package gateway

// JoinGroup, versions 0 to 9.
//
// Unlike Kafka, a static member that restarts keeps its place in a full group.

import (
	"bytes"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe/troupe/partitions/access"
)

func startJoinGroup(c *connection, r *request, message *kmsg.JoinGroupRequest) task {
	names := []*string{&message.MemberID, message.InstanceID, &message.ProtocolType}
	for i := range message.Protocols {
		// The group keeps these, and the frame is used again.
		offered := &message.Protocols[i]
		*offered = kmsg.JoinGroupRequestProtocol{Name: offered.Name, Metadata: bytes.Clone(offered.Metadata)}
		names = append(names, &offered.Name)
	}
	// The wait may be long, and must not keep the whole request.
	memberID := message.MemberID
	response := message.ResponseKind().(*kmsg.JoinGroupResponse)
	asking := newConsultation(c, r, response)
	asking.atBarrier(r, millis(message.RebalanceTimeoutMillis))
	consult(asking, message.Group, message, c.checkGroup(access.Read, message.Group, names...), func(answer *kmsg.JoinGroupResponse, err error) {
		if err != nil {
			answer = kmsg.NewPtrJoinGroupResponse()
			if answer.ErrorCode = codeOf(err); !errors.Is(err, kerr.GroupAuthorizationFailed) {
				answer.MemberID = memberID
			}
		}
		adopt(response, answer)
	})
	return asking.begin()
}
