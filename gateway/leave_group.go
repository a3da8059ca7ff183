package gateway

// LeaveGroup, versions 0 to 5.

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe/troupe/partitions/access"
)

const firstBatchedLeaveGroup = 3

func startLeaveGroup(c *connection, r *request, message *kmsg.LeaveGroupRequest) task {
	leaving := message.Members
	if r.version < firstBatchedLeaveGroup {
		leaving = []kmsg.LeaveGroupRequestMember{{MemberID: message.MemberID}}
	}
	response := message.ResponseKind().(*kmsg.LeaveGroupResponse)
	asking := newConsultation(c, r, response)
	consult(asking, message.Group, leaving, c.checkGroup(access.Read, message.Group), func(outcomes []error, err error) {
		if err == nil && r.version < firstBatchedLeaveGroup {
			err = outcomes[0]
		}
		response.ErrorCode = codeOf(err)
		for i, outcome := range outcomes {
			response.Members = append(response.Members,
				kmsg.LeaveGroupResponseMember{MemberID: leaving[i].MemberID, InstanceID: leaving[i].InstanceID, ErrorCode: codeOf(outcome)})
		}
	})
	return asking.begin()
}
