package gateway

// DescribeCluster, versions 0 to 2.

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe/troupe/partitions/refusal"
)

// The kinds of endpoint that a client may expect (KIP-919).
const (
	brokerEndpoint     = 1
	controllerEndpoint = 2
)

func (c *connection) describeCluster(message *kmsg.DescribeClusterRequest) kmsg.Response {
	response := message.ResponseKind().(*kmsg.DescribeClusterResponse)
	if response.ErrorCode, response.ErrorMessage = explain(checkEndpoint(message.EndpointType)); response.ErrorCode != 0 {
		return response
	}
	view := c.gateway.options.Catalog.Current()
	response.ClusterID, response.ControllerID = view.Cluster.ID, int32(c.controllerForClients(view))
	for _, broker := range view.Brokers() {
		if told, listens := nodeOn(c.listenerName(), broker); listens && (!broker.Fenced || message.IncludeFencedBrokers) {
			response.Brokers = append(response.Brokers,
				kmsg.DescribeClusterResponseBroker{NodeID: told.id, Host: told.host, Port: told.port, Rack: told.rack, IsFenced: broker.Fenced})
		}
	}
	if message.IncludeClusterAuthorizedOperations {
		response.ClusterAuthorizedOperations = c.operationsOnCluster()
	}
	return response
}

func checkEndpoint(expected int8) error {
	switch expected {
	case brokerEndpoint:
		return nil
	case controllerEndpoint:
		return refusal.New(kerr.MismatchedEndpointType, "this is a broker, and controllers have no port of their own; use --bootstrap-server")
	}
	return refusal.New(kerr.UnsupportedEndpointType, "unknown endpoint type %d", expected)
}
