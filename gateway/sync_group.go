package gateway

// SyncGroup, versions 0 to 5.
//
// Unlike Kafka, a coordinator that is loading says REBALANCE_IN_PROGRESS. The Java
// consumer takes COORDINATOR_LOAD_IN_PROGRESS here for a fatal error.

import (
	"bytes"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe/troupe/partitions/access"
	"github.com/troupe/troupe/partitions/refusal"
)

const firstSyncWithProtocol = 5 // KIP-559

var errNoProtocol = refusal.New(kerr.InconsistentGroupProtocol, "the member must name its protocol and the protocol's type")

func startSyncGroup(c *connection, r *request, message *kmsg.SyncGroupRequest) task {
	for i := range message.GroupAssignment {
		// The group keeps these, and the frame is used again.
		assigned := &message.GroupAssignment[i]
		assigned.MemberAssignment = bytes.Clone(assigned.MemberAssignment)
	}
	response := message.ResponseKind().(*kmsg.SyncGroupResponse)
	asking := newConsultation(c, r, response)
	asking.atBarrier(r, 0)
	refused := c.checkGroup(access.Read, message.Group)
	if r.version >= firstSyncWithProtocol && (message.ProtocolType == nil || message.Protocol == nil) {
		refused = errNoProtocol
	}
	consult(asking, message.Group, message, refused, func(answer *kmsg.SyncGroupResponse, err error) {
		if errors.Is(err, kerr.CoordinatorLoadInProgress) {
			err = kerr.RebalanceInProgress
		}
		if response.ErrorCode = codeOf(err); err == nil {
			adopt(response, answer)
		}
	})
	return asking.begin()
}
