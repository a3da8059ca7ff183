package gateway

// DeleteGroups, versions 0 to 3.

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe/troupe/coordinator/group"
	"github.com/troupe/troupe/partitions/access"
)

func startDeleteGroups(c *connection, r *request, message *kmsg.DeleteGroupsRequest) task {
	ids := distinct(message.Groups, itself)
	response := message.ResponseKind().(*kmsg.DeleteGroupsResponse)
	response.Groups = make([]kmsg.DeleteGroupsResponseGroup, len(ids))
	asking := newConsultation(c, r, response)
	for i, id := range ids {
		result := &response.Groups[i]
		result.Group = id
		consult(asking, id, group.Done{}, c.authorize(access.Delete, access.Group(id)), func(_ group.Done, err error) { result.ErrorCode, result.ErrorMessage = explain(err) })
	}
	return asking.begin()
}
