package gateway

// DescribeAcls, CreateAcls and DeleteAcls, versions 1 to 3. With no authorizer they are
// answered SECURITY_DISABLED, which MirrorMaker and the consoles know how to take.
//
// Unlike Kafka, a number that means nothing is INVALID_REQUEST, and does not close the connection.

import (
	"cmp"
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe/troupe/coordinator/controller"
	"github.com/troupe/troupe/partitions/access"
	"github.com/troupe/troupe/partitions/config"
	"github.com/troupe/troupe/partitions/refusal"
)

// maxACLEdits is the most that one request may create or delete, as in Kafka.
const maxACLEdits = 10_000

var (
	errNoAuthorizer = refusal.New(kerr.SecurityDisabled,
		"this broker has no authorizer, and allows every operation; start it with authorizer.class.name=%s", config.StandardAuthorizer)
	errTooManyACLs = refusal.New(kerr.InvalidRequest, "one request may create or delete at most %d ACLs", maxACLEdits)
)

func (c *connection) authorizeACLs(operation access.Operation) error {
	if c.gateway.authorizer() == nil {
		return errNoAuthorizer
	}
	return c.authorize(operation, access.Cluster)
}

func startDescribeACLs(c *connection, r *request, message *kmsg.DescribeACLsRequest) task {
	filter := access.Filter{
		Type: message.ResourceType, Name: message.ResourceName, PatternType: message.ResourcePatternType,
		Principal: message.Principal, Host: message.Host, Operation: message.Operation, Permission: message.PermissionType,
	}
	response := message.ResponseKind().(*kmsg.DescribeACLsResponse)
	if response.ErrorCode, response.ErrorMessage = explain(cmp.Or(c.authorizeACLs(access.Describe), filter.Validate())); response.ErrorCode != 0 {
		return answered{response}
	}
	acls := c.gateway.options.Catalog.Current().ACLs
	return c.describe(r, acls.Len()*entryCost, func() kmsg.Response {
		var last access.Pattern
		for acl := range acls.Matching(filter) {
			if acl.Pattern != last {
				last = acl.Pattern
				response.Resources = append(response.Resources,
					kmsg.DescribeACLsResponseResource{ResourceType: acl.Type, ResourceName: acl.Name, ResourcePatternType: acl.PatternType})
			}
			described := &response.Resources[len(response.Resources)-1]
			described.ACLs = append(described.ACLs, kmsg.DescribeACLsResponseResourceACL{
				Principal: string(acl.Principal), Host: acl.Host, Operation: acl.Operation, PermissionType: acl.Permission,
			})
		}
		return response
	})
}

func (c *connection) createACLs(ctx context.Context, message *kmsg.CreateACLsRequest) kmsg.Response {
	refused := c.authorizeACLs(access.Alter)
	if refused == nil && len(message.Creations) > maxACLEdits {
		refused = errTooManyACLs
	}
	faults := make([]error, len(message.Creations))
	var edits []access.ACLEdit
	for i, wanted := range message.Creations {
		acl := access.ACL{
			Pattern:   access.Pattern{Resource: access.Resource{Type: wanted.ResourceType, Name: wanted.ResourceName}, PatternType: wanted.ResourcePatternType},
			Principal: access.Principal(wanted.Principal), Host: wanted.Host, Operation: wanted.Operation, Permission: wanted.PermissionType,
		}
		if faults[i] = cmp.Or(refused, acl.Validate()); faults[i] == nil {
			edits = append(edits, access.ACLEdit{ACL: acl})
		}
	}
	outcome := c.editACLs(ctx, edits)
	response := message.ResponseKind().(*kmsg.CreateACLsResponse)
	response.Results = make([]kmsg.CreateACLsResponseResult, len(faults))
	for i, fault := range faults {
		response.Results[i].ErrorCode, response.Results[i].ErrorMessage = explain(cmp.Or(fault, outcome))
	}
	return response
}

func (c *connection) deleteACLs(ctx context.Context, message *kmsg.DeleteACLsRequest) kmsg.Response {
	refused := c.authorizeACLs(access.Alter)
	if refused == nil {
		refused = c.gateway.catchUp(ctx)
	}
	acls := c.gateway.options.Catalog.Current().ACLs
	faults, matches := make([]error, len(message.Filters)), make([][]access.ACL, len(message.Filters))
	var edits []access.ACLEdit
	for i, wanted := range message.Filters {
		filter := access.Filter{
			Type: wanted.ResourceType, Name: wanted.ResourceName, PatternType: wanted.ResourcePatternType,
			Principal: wanted.Principal, Host: wanted.Host, Operation: wanted.Operation, Permission: wanted.PermissionType,
		}
		if faults[i] = cmp.Or(refused, filter.Validate()); faults[i] != nil {
			continue
		}
		if matches[i] = slices.Collect(acls.Matching(filter)); len(edits)+len(matches[i]) > maxACLEdits {
			faults[i], matches[i] = errTooManyACLs, nil
		}
		for _, acl := range matches[i] {
			edits = append(edits, access.ACLEdit{ACL: acl, Deleted: true})
		}
	}
	outcome := c.editACLs(ctx, edits)
	response := message.ResponseKind().(*kmsg.DeleteACLsResponse)
	response.Results = make([]kmsg.DeleteACLsResponseResult, len(faults))
	for i, fault := range faults {
		result := &response.Results[i]
		if result.ErrorCode, result.ErrorMessage = explain(cmp.Or(fault, outcome)); result.ErrorCode != 0 {
			continue
		}
		for _, acl := range matches[i] {
			result.MatchingACLs = append(result.MatchingACLs, kmsg.DeleteACLsResponseResultMatchingACL{
				ResourceType: acl.Type, ResourceName: acl.Name, ResourcePatternType: acl.PatternType,
				Principal: string(acl.Principal), Host: acl.Host, Operation: acl.Operation, PermissionType: acl.Permission,
			})
		}
	}
	return response
}

func (c *connection) editACLs(ctx context.Context, edits []access.ACLEdit) error {
	if len(edits) == 0 {
		return nil
	}
	return c.gateway.command(ctx, []controller.Command{{AlterACLs: &controller.AlterACLs{Edits: edits, By: c.client.Principal}}})[0].Err
}
