package gateway

// Each API's file says what its client must be allowed, in the order in which Kafka asks.
// That comes before any look at whether a topic exists, so that a refusal does not tell.
//
// These methods may be called on any goroutine that serves one of the connection's requests.

import (
	"fmt"

	"github.com/troupe/troupe/partitions/access"
	"github.com/troupe/troupe/partitions/catalog"
	"github.com/troupe/troupe/partitions/refusal"
)

// Denials are logged at this pace at most, since one request may draw thousands.
const (
	deniedLinesPerSecond = 10
	deniedLinesAtOnce    = 100
)

// authorizer is nil if everything is allowed.
func (g *Gateway) authorizer() *access.Authorizer { return g.options.Settings.Security.Authorizer }

// may is for what is left out of a reply in silence, or has another way to be allowed.
func (c *connection) may(operation access.Operation, resource access.Resource) bool {
	authorizer := c.gateway.authorizer()
	return authorizer == nil || authorizer.Allows(c.gateway.options.Catalog.Current().ACLs, c.client, operation, resource)
}

// authorize returns the refusal for a client that may not, and tells the operator why.
// The refusal names nothing, since the client may know a topic only by its id.
func (c *connection) authorize(operation access.Operation, resource access.Resource) error {
	g := c.gateway
	if g.authorizer() == nil {
		return nil
	}
	verdict := g.authorizer().Judge(g.options.Catalog.Current().ACLs, c.client, operation, resource)
	if verdict.Allowed {
		return nil
	}
	if g.refusals.denials.Add(1); g.deniedLines.Allow() {
		g.options.Logger.Warn(fmt.Sprintf("%v may not %v %v", c.client, operation, resource), "cause", verdict.Cause())
	}
	return refusal.New(resource.Denial(), "the ACLs do not allow this client %v on the %s", operation, resource.Noun())
}

// authorizeTopic hides a topic from a client that may not act on it. An unknown id has no
// name to be judged by, and stays unknown.
func (c *connection) authorizeTopic(operation access.Operation, ref topicRef) topicRef {
	if c.gateway.authorizer() == nil || ref.unknownID() {
		return ref
	}
	if err := c.authorize(operation, access.Topic(ref.name)); err != nil {
		return topicRef{name: ref.name, err: err}
	}
	return ref
}

// topicFor is topicByName for a client.
func (c *connection) topicFor(operation access.Operation, view *catalog.Catalog, name string) topicRef {
	return c.authorizeTopic(operation, topicByName(view, name))
}

// authorizeCreation takes leave to create any topic, or this one.
func (c *connection) authorizeCreation(topic string) error {
	if c.may(access.Create, access.Cluster) {
		return nil
	}
	return c.authorize(access.Create, access.Topic(topic))
}

// operationsOn has a bit for each operation that the client is allowed (KIP-430).
func (c *connection) operationsOn(resource access.Resource) (bits int32) {
	for _, operation := range resource.Operations() {
		if c.may(operation, resource) {
			bits |= 1 << operation
		}
	}
	return bits
}

func (c *connection) operationsOnCluster() int32 {
	if !c.may(access.Describe, access.Cluster) {
		return 0
	}
	return c.operationsOn(access.Cluster)
}
