package gateway

// ListGroups, versions 0 to 5. A broker lists only the groups that it coordinates.

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe/troupe/partitions/access"
)

func (c *connection) listGroups(ctx context.Context, message *kmsg.ListGroupsRequest) kmsg.Response {
	response := message.ResponseKind().(*kmsg.ListGroupsResponse)
	groups, err := c.gateway.options.Groups.List(ctx)
	response.ErrorCode = codeOf(err)
	for i, state := range message.StatesFilter {
		message.StatesFilter[i] = strings.TrimSpace(state) // Kafka trims states, but not types.
	}
	states, types := newFilter(message.StatesFilter), newFilter(message.TypesFilter)
	seesAll := c.may(access.Describe, access.Cluster)
	for _, id := range slices.Sorted(maps.Keys(groups)) {
		if listed := groups[id]; states.passes(listed.State) && types.passes(listed.Type) && (seesAll || c.may(access.Describe, access.Group(id))) {
			response.Groups = append(response.Groups,
				kmsg.ListGroupsResponseGroup{Group: id, ProtocolType: listed.ProtocolType, GroupState: listed.State, GroupType: listed.Type})
		}
	}
	return response
}

// filter is a set of names in any letter case. An empty one passes all.
type filter map[string]bool

func newFilter(names []string) filter {
	f := filter{}
	for _, name := range names {
		f[strings.ToLower(name)] = true
	}
	return f
}

func (f filter) passes(name string) bool { return len(f) == 0 || f[strings.ToLower(name)] }
