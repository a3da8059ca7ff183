package gateway

// ListConfigResources, versions 0 and 1. Version 0 lists only subscriptions to client metrics.
//
// Unlike Kafka, brokers have no loggers, and so none is listed.

import (
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe/troupe/partitions/access"
)

var resourceKinds = []kmsg.ConfigResourceType{
	kmsg.ConfigResourceTypeTopic, kmsg.ConfigResourceTypeBroker, kmsg.ConfigResourceTypeBrokerLogger,
	kmsg.ConfigResourceTypeClientMetrics, kmsg.ConfigResourceTypeGroupConfig,
}

func startListConfigResources(c *connection, r *request, message *kmsg.ListConfigResourcesRequest) task {
	return c.describe(r, catalogCost(c.gateway.options.Catalog.Current()), func() kmsg.Response { return c.listConfigResources(message) })
}

func (c *connection) listConfigResources(message *kmsg.ListConfigResourcesRequest) kmsg.Response {
	response := message.ResponseKind().(*kmsg.ListConfigResourcesResponse)
	if response.ErrorCode = codeOf(c.authorize(access.DescribeConfigs, access.Cluster)); response.ErrorCode != 0 {
		return response
	}
	for _, kind := range message.ResourceTypes {
		if !slices.Contains(resourceKinds, kmsg.ConfigResourceType(kind)) {
			response.ErrorCode = kerr.UnsupportedVersion.Code
			return response
		}
	}
	wanted := func(kind kmsg.ConfigResourceType) bool {
		return message.Version > 0 && (len(message.ResourceTypes) == 0 || slices.Contains(message.ResourceTypes, int8(kind)))
	}
	list := func(kind kmsg.ConfigResourceType, name string) {
		response.ConfigResources = append(response.ConfigResources, kmsg.ListConfigResourcesResponseConfigResource{Name: name, Type: int8(kind)})
	}
	view := c.gateway.options.Catalog.Current()
	if wanted(kmsg.ConfigResourceTypeBroker) {
		for _, broker := range view.Brokers() {
			if _, listens := broker.Endpoint(c.listenerName()); listens {
				list(kmsg.ConfigResourceTypeBroker, strconv.Itoa(int(broker.ID)))
			}
		}
	}
	if wanted(kmsg.ConfigResourceTypeTopic) {
		for _, topic := range view.Topics() {
			list(kmsg.ConfigResourceTypeTopic, topic.Name)
		}
	}
	return response
}
