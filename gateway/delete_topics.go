package gateway

// DeleteTopics, versions 1 to 6. Version 6 may name topics by id.

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe/troupe/coordinator/controller"
	"github.com/troupe/troupe/partitions/access"
	"github.com/troupe/troupe/partitions/catalog"
	"github.com/troupe/troupe/partitions/refusal"
)

var (
	deletionDisabled    = substitute{kerr.TopicDeletionDisabled, 3, kerr.InvalidRequest}
	errDeletionDisabled = refusal.New(kerr.TopicDeletionDisabled, "topics cannot be deleted while delete.topic.enable is false")
	errNameOrID         = refusal.New(kerr.InvalidRequest, "a topic must be given by either its name or its id")
)

// deletion is one topic of the request. Its result starts out as the request
// gave it, and gains the name or the id that was left out.
type deletion struct {
	result kmsg.DeleteTopicsResponseTopic
	err    error
}

func (c *connection) deleteTopics(ctx context.Context, message *kmsg.DeleteTopicsRequest) kmsg.Response {
	g := c.gateway
	deletions := g.listDeletions(message)
	c.resolveDeletions(ctx, deletions)

	var commands []controller.Command
	var sent []*deletion
	for _, d := range deletions {
		if d.err == nil {
			commands = append(commands, controller.Command{DeleteTopic: &controller.DeleteTopic{ID: d.result.TopicID}})
			sent = append(sent, d)
		}
	}
	for i, outcome := range g.command(ctx, commands) {
		sent[i].err = outcome.Err
	}

	response := message.ResponseKind().(*kmsg.DeleteTopicsResponse)
	for _, d := range deletions {
		d.result.ErrorCode, d.result.ErrorMessage = explain(d.err)
		d.result.ErrorCode = deletionDisabled.apply(d.result.ErrorCode, message.Version)
		response.Topics = append(response.Topics, d.result)
	}
	return response
}

func (g *Gateway) listDeletions(message *kmsg.DeleteTopicsRequest) (deletions []*deletion) {
	topics := message.Topics
	for _, name := range message.TopicNames {
		topics = append(topics, kmsg.DeleteTopicsRequestTopic{Topic: &name})
	}
	type key struct {
		name string
		id   catalog.TopicID
	}
	keyOf := func(topic kmsg.DeleteTopicsRequestTopic) key { return key{orEmpty(topic.Topic), topic.TopicID} }
	twice := repeated(topics, keyOf)
	for _, topic := range distinct(topics, keyOf) {
		d := &deletion{result: kmsg.DeleteTopicsResponseTopic{Topic: topic.Topic, TopicID: topic.TopicID}}
		switch {
		case !g.options.Settings.DeleteTopics:
			d.err = errDeletionDisabled
		case (topic.Topic == nil) == (topic.TopicID == catalog.TopicID{}):
			d.err = errNameOrID
		case twice[keyOf(topic)]:
			d.err = errTopicRepeated
		}
		deletions = append(deletions, d)
	}
	return deletions
}

// resolveDeletions finds the topics. One that was just created through another
// broker may not be in this one's catalog yet, so it first catches up with the
// controller, by having an empty change to each named topic validated.
func (c *connection) resolveDeletions(ctx context.Context, deletions []*deletion) {
	g, deletesAny := c.gateway, c.may(access.Delete, access.Cluster)
	var probes []controller.Command
	var probed []*deletion
	for _, d := range deletions {
		if d.err == nil && d.result.Topic != nil && !deletesAny {
			d.err = c.authorize(access.Describe, access.Topic(*d.result.Topic))
		}
		if d.err == nil && d.result.Topic != nil {
			probes = append(probes, controller.Command{AlterTopic: &controller.AlterTopic{Name: *d.result.Topic, Alter: controller.Alter{ValidateOnly: true}}})
			probed = append(probed, d)
		}
	}
	for i, outcome := range g.command(ctx, probes) {
		if errors.Is(outcome.Err, kerr.RequestTimedOut) {
			probed[i].err = outcome.Err
		}
	}

	view := g.options.Catalog.Current()
	found := map[catalog.TopicID]*deletion{}
	for _, d := range deletions {
		if d.err != nil {
			continue
		}
		ref := topicByID(view, d.result.TopicID)
		if d.result.Topic != nil {
			ref = topicByName(view, *d.result.Topic)
		}
		if d.err = ref.err; d.err == nil && !deletesAny {
			d.err = c.authorize(access.Delete, access.Topic(ref.name))
			if d.err != nil && c.may(access.Describe, access.Topic(ref.name)) {
				d.result.Topic = &ref.name
			}
		}
		if d.err != nil {
			continue
		}
		d.result.Topic, d.result.TopicID = &ref.topic.Name, ref.topic.ID
		if other := found[ref.topic.ID]; other != nil {
			d.err, other.err = errTopicRepeated, errTopicRepeated
		}
		found[ref.topic.ID] = d
	}
}
