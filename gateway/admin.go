package gateway

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/troupe/troupe/coordinator/controller"
	"github.com/troupe/troupe/partitions/catalog"
)

// command has the controller carry out commands, and then waits until this
// broker's catalog shows them, so that the client's next request here does too.
func (g *Gateway) command(ctx context.Context, commands []controller.Command) []controller.Outcome {
	if len(commands) == 0 {
		return nil
	}
	outcomes := g.options.Controller.Do(ctx, commands...)
	var latest catalog.Version
	for _, outcome := range outcomes {
		latest = max(latest, outcome.Version)
	}
	// The outcomes are true even if time runs out here.
	_, _ = g.options.Catalog.Await(ctx, func(view *catalog.Catalog) bool { return view.Version >= latest })
	return outcomes
}

// catchUp waits until this broker's catalog has all that the controller has decided so far.
func (g *Gateway) catchUp(ctx context.Context) error {
	nothing := controller.Command{AlterACLs: &controller.AlterACLs{}}
	if err := g.command(ctx, []controller.Command{nothing})[0].Err; err != nil {
		return err
	}
	if ctx.Err() != nil {
		return kerr.RequestTimedOut
	}
	return nil
}

// controllerForClients returns where clients should send admin requests. Any
// broker forwards them, so during an election any that they can reach will do.
func (c *connection) controllerForClients(view *catalog.Catalog) catalog.BrokerID {
	g := c.gateway
	for _, id := range []catalog.BrokerID{g.options.Controller.Active(), g.options.Broker} {
		if reachable(view, c.listenerName(), id) {
			return id
		}
	}
	for _, broker := range view.Brokers() {
		if reachable(view, c.listenerName(), broker.ID) {
			return broker.ID
		}
	}
	return catalog.NoBroker
}
