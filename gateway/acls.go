package gateway

// DescribeAcls, CreateAcls and DeleteAcls, versions 1 to 3. They are answered as by a Kafka
// with no authorizer, which MirrorMaker and the consoles know how to take.

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe/troupe/partitions/refusal"
)

var errNoAuthorizer = refusal.New(kerr.SecurityDisabled, "this broker has no authorizer, and allows every operation")

func (*connection) describeACLs(message *kmsg.DescribeACLsRequest) kmsg.Response {
	response := message.ResponseKind().(*kmsg.DescribeACLsResponse)
	response.ErrorCode, response.ErrorMessage = explain(errNoAuthorizer)
	return response
}

func (*connection) createACLs(message *kmsg.CreateACLsRequest) kmsg.Response {
	response := message.ResponseKind().(*kmsg.CreateACLsResponse)
	code, text := explain(errNoAuthorizer)
	for range message.Creations {
		response.Results = append(response.Results, kmsg.CreateACLsResponseResult{ErrorCode: code, ErrorMessage: text})
	}
	return response
}

func (*connection) deleteACLs(message *kmsg.DeleteACLsRequest) kmsg.Response {
	response := message.ResponseKind().(*kmsg.DeleteACLsResponse)
	code, text := explain(errNoAuthorizer)
	for range message.Filters {
		response.Results = append(response.Results, kmsg.DeleteACLsResponseResult{ErrorCode: code, ErrorMessage: text})
	}
	return response
}
