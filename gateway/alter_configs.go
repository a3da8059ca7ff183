package gateway

// AlterConfigs, versions 0 to 2, and IncrementalAlterConfigs, versions 0 and 1.
//
// Unlike Kafka:
//   - Only topics and brokers can be altered.
//   - A broker setting that is unknown is refused, and not stored for some plugin.

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe/troupe/coordinator/controller"
	"github.com/troupe/troupe/partitions/access"
	"github.com/troupe/troupe/partitions/config"
	"github.com/troupe/troupe/partitions/refusal"
)

var errResourceRepeated = refusal.New(kerr.InvalidRequest, "the request names this resource more than once")

// alteration is what either request asks for one resource.
type alteration struct {
	resource
	changes []config.Alteration
}

func (c *connection) alterConfigs(ctx context.Context, message *kmsg.AlterConfigsRequest) kmsg.Response {
	alterations := make([]alteration, len(message.Resources))
	for i, wanted := range message.Resources {
		alterations[i].resource = resource{wanted.ResourceType, wanted.ResourceName}
		for _, setting := range wanted.Configs {
			alterations[i].changes = append(alterations[i].changes, config.Alteration{Name: setting.Name, Operation: config.Set, Value: setting.Value})
		}
	}
	response := message.ResponseKind().(*kmsg.AlterConfigsResponse)
	for i, err := range c.alter(ctx, alterations, controller.Alter{Replace: true, ValidateOnly: message.ValidateOnly}) {
		result := kmsg.AlterConfigsResponseResource{ResourceType: alterations[i].kind, ResourceName: alterations[i].name}
		result.ErrorCode, result.ErrorMessage = explain(err)
		response.Resources = append(response.Resources, result)
	}
	return response
}

func (c *connection) incrementalAlterConfigs(ctx context.Context, message *kmsg.IncrementalAlterConfigsRequest) kmsg.Response {
	alterations := make([]alteration, len(message.Resources))
	for i, wanted := range message.Resources {
		alterations[i].resource = resource{wanted.ResourceType, wanted.ResourceName}
		for _, change := range wanted.Configs {
			alterations[i].changes = append(alterations[i].changes, config.Alteration{Name: change.Name, Operation: config.Operation(change.Op), Value: change.Value})
		}
	}
	response := message.ResponseKind().(*kmsg.IncrementalAlterConfigsResponse)
	for i, err := range c.alter(ctx, alterations, controller.Alter{ValidateOnly: message.ValidateOnly}) {
		result := kmsg.IncrementalAlterConfigsResponseResource{ResourceType: alterations[i].kind, ResourceName: alterations[i].name}
		result.ErrorCode, result.ErrorMessage = explain(err)
		response.Resources = append(response.Resources, result)
	}
	return response
}

// alter returns the outcome of each alteration.
func (c *connection) alter(ctx context.Context, alterations []alteration, how controller.Alter) []error {
	twice := repeated(alterations, func(a alteration) resource { return a.resource })
	outcomes := make([]error, len(alterations))
	var commands []controller.Command
	var results []*error
	for i, wanted := range alterations {
		var command controller.Command
		how.Changes = wanted.changes
		switch outcomes[i] = c.authorize(access.AlterConfigs, wanted.guarded()); {
		case twice[wanted.resource]:
			outcomes[i] = errResourceRepeated
		case outcomes[i] != nil:
		case wanted.kind == kmsg.ConfigResourceTypeTopic:
			command.AlterTopic = &controller.AlterTopic{Name: wanted.name, Alter: how}
		case wanted.kind == kmsg.ConfigResourceTypeBroker:
			command.AlterBroker = &controller.AlterBroker{Alter: how}
			command.AlterBroker.Broker, outcomes[i] = c.gateway.brokerNamed(wanted.name)
		default:
			outcomes[i] = errNoSuchResource
		}
		if outcomes[i] == nil {
			commands, results = append(commands, command), append(results, &outcomes[i])
		}
	}
	for i, outcome := range c.gateway.command(ctx, commands) {
		*results[i] = outcome.Err
	}
	return outcomes
}
