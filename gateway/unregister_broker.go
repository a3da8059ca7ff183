package gateway

// UnregisterBroker, version 0.
//
// Unlike Kafka, it also takes the broker's seat in the metadata quorum, and is refused
// while the broker holds a replica, or if the quorum could not do without it.

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe/troupe/coordinator/controller"
	"github.com/troupe/troupe/partitions/access"
	"github.com/troupe/troupe/partitions/catalog"
)

func (c *connection) unregisterBroker(ctx context.Context, message *kmsg.UnregisterBrokerRequest) kmsg.Response {
	g, response := c.gateway, message.ResponseKind().(*kmsg.UnregisterBrokerResponse)
	if response.ErrorCode, response.ErrorMessage = explain(c.authorize(access.Alter, access.Cluster)); response.ErrorCode != 0 {
		return response
	}
	remove := &controller.RemoveBroker{ID: catalog.BrokerID(message.BrokerID)}
	if broker := g.options.Catalog.Current().Broker(remove.ID); broker != nil {
		remove.RaftID = broker.RaftID
	}
	response.ErrorCode, response.ErrorMessage = explain(g.command(ctx, []controller.Command{{RemoveBroker: remove}})[0].Err)
	return response
}
