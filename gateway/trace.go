package gateway

import (
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe/troupe/bus"
	"github.com/troupe/troupe/partitions/catalog"
)

// maxTracedTopics is how many topics an event names before it only counts them.
const maxTracedTopics = 5

func (c *connection) tracing() bool { return c.gateway.options.Tracer.Active() }

// traces is asked once for each event.
func (c *connection) traces(subject string) bool { return c.gateway.options.Tracer.Admits(subject) }

func (r *request) client() string { return strings.TrimSpace(fmt.Sprintf("client %.256s", r.clientID)) }

func (c *connection) traceIn(r *request, summary bus.Summary) {
	c.gateway.options.Tracer.Message(r.client(), c.gateway.options.Broker.String(), r.api.kind, summary)
}

func (c *connection) traceOut(r *request, summary bus.Summary) {
	c.gateway.options.Tracer.Message(c.gateway.options.Broker.String(), r.client(), r.api.kind+"-reply", summary)
}

// traceRequest traces a request that has no event for each partition.
func (c *connection) traceRequest(r *request, message kmsg.Request) {
	if r.api.key == kmsg.Fetch || !c.traces(r.api.kind) {
		return
	}
	d := digest{view: c.gateway.options.Catalog.Current()}
	d.say("version=%d", r.version)
	d.groupRequest(message)
	d.transactionRequest(message)
	d.adminRequest(message)
	switch message := message.(type) {
	case *kmsg.MetadataRequest:
		for _, topic := range message.Topics {
			d.topicOrID(topic.Topic, topic.TopicID)
		}
	case *kmsg.ListOffsetsRequest:
		for _, topic := range message.Topics {
			d.topic(topic.Topic, 0)
			for _, partition := range topic.Partitions {
				d.partitions(topic.Topic, partition.Partition)
			}
		}
	case *kmsg.OffsetForLeaderEpochRequest:
		for _, topic := range message.Topics {
			d.topic(topic.Topic, 0)
			for _, partition := range topic.Partitions {
				d.partitions(topic.Topic, partition.Partition)
			}
		}
	case *kmsg.DeleteRecordsRequest:
		for _, topic := range message.Topics {
			d.topic(topic.Topic, 0)
			for _, partition := range topic.Partitions {
				d.partitions(topic.Topic, partition.Partition)
			}
		}
	case *kmsg.DescribeProducersRequest:
		for _, topic := range message.Topics {
			d.partitions(topic.Topic, topic.Partitions...)
		}
	}
	r.parties = d.parties
	c.traceIn(r, d.summary())
}

func (c *connection) traceReply(r *request, response kmsg.Response) {
	if !c.traces(r.api.kind) {
		return
	}
	d := digest{view: c.gateway.options.Catalog.Current(), parties: r.parties}
	d.topics = nil
	d.groupReply(response)
	d.transactionReply(response)
	d.adminReply(response)
	d.accessReply(response)
	d.reply(response)
	if len(r.parties.topics) > 0 {
		d.topics = r.parties.topics // These have their partitions.
	}
	c.traceOut(r, d.summary())
}

// parties are whom a message concerns. Any of them may be empty.
type parties struct {
	group, transaction, producer string
	// several has the groups, transactions or producers of which there is more than one.
	several []bus.Mention
	topics  []bus.Mention
}

func (p parties) addTo(about map[string]string) map[string]string {
	for role, name := range map[string]string{"group": p.group, "transaction": p.transaction, "producer": p.producer} {
		if name != "" {
			about[role] = name
		}
	}
	return about
}

// digest gathers what matters about a message.
type digest struct {
	view  *catalog.Catalog
	words []string
	// failure is the first error code met.
	failure int16
	parties
	// heartbeat marks what flows even when nothing happens.
	heartbeat bool
}

func (d *digest) reply(response kmsg.Response) {
	switch response := response.(type) {
	case *kmsg.ApiVersionsResponse:
		d.fail(response.ErrorCode)
	case *kmsg.FindCoordinatorResponse:
		d.fail(response.ErrorCode)
	case *kmsg.DescribeClusterResponse:
		d.fail(response.ErrorCode)
	case *kmsg.MetadataResponse:
		d.say("brokers=%d", len(response.Brokers))
		for _, topic := range response.Topics {
			d.topic(orEmpty(topic.Topic), topic.ErrorCode)
		}
	case *kmsg.ListOffsetsResponse:
		for _, topic := range response.Topics {
			d.topic(topic.Topic, 0)
			for _, partition := range topic.Partitions {
				d.fail(partition.ErrorCode)
			}
		}
	case *kmsg.OffsetForLeaderEpochResponse:
		for _, topic := range response.Topics {
			d.topic(topic.Topic, 0)
			for _, partition := range topic.Partitions {
				d.fail(partition.ErrorCode)
			}
		}
	case *kmsg.DeleteRecordsResponse:
		for _, topic := range response.Topics {
			d.topic(topic.Topic, 0)
			for _, partition := range topic.Partitions {
				d.fail(partition.ErrorCode)
			}
		}
	}
	d.say("%s", errorOr(d.failure, "ok"))
}

func (d *digest) say(format string, args ...any) {
	d.words = append(d.words, fmt.Sprintf(format, args...))
}

func (d *digest) fail(code int16) {
	if d.failure == 0 {
		d.failure = code
	}
}

func (d *digest) topic(name string, code int16) {
	if d.fail(code); name != "" {
		d.partitions(name)
	}
}

func (d *digest) topicOrID(name *string, id catalog.TopicID) {
	if orEmpty(name) == "" {
		name = new(topicByID(d.view, id).name)
	}
	d.topic(*name, 0)
}

func (d *digest) partitions(topic string, indexes ...int32) {
	if len(d.topics) == 0 || d.topics[len(d.topics)-1].Name != topic {
		d.topics = append(d.topics, bus.Mention{Role: "topic", Name: topic})
	}
	last := &d.topics[len(d.topics)-1]
	last.Partitions = append(last.Partitions, indexes...)
}

// names notes the only name in a role, or else mentions them all.
func (d *digest) names(role string, only *string, names ...string) {
	if len(names) == 1 {
		*only = names[0]
		return
	}
	for _, name := range names {
		d.several = append(d.several, bus.Mention{Role: role, Name: name})
	}
}

func (d *digest) summary() bus.Summary {
	about, also := map[string]string{}, slices.Concat(d.several, d.topics)
	switch {
	case len(d.topics) == 1:
		if about["topic"] = d.topics[0].Name; len(d.topics[0].Partitions) == 0 {
			also = d.several
		}
	case len(d.topics) > maxTracedTopics:
		d.say("topics=%d", len(d.topics))
	case len(d.topics) > 1:
		var names []string
		for _, topic := range d.topics {
			names = append(names, topic.Name)
		}
		d.say("topics=%s", strings.Join(names, ","))
	}
	return bus.Summary{About: d.addTo(about), Also: also, Detail: strings.Join(d.words, " "), Heartbeat: d.heartbeat}
}

// errorOr returns the name of an error, or if there is none the formatted text.
func errorOr(code int16, format string, args ...any) string {
	if code != 0 {
		return "error=" + codeName(code)
	}
	return fmt.Sprintf(format, args...)
}
