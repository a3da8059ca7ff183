package gateway

// DescribeConfigs, versions 1 to 4.
//
// Unlike Kafka:
//   - Only topics and brokers have configs.
//   - A resource that is named twice is described once, so that a small request
//     cannot draw a huge reply.

import (
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe/troupe/partitions/access"
	"github.com/troupe/troupe/partitions/catalog"
	"github.com/troupe/troupe/partitions/config"
	"github.com/troupe/troupe/partitions/refusal"
)

// resource is something that has configs.
type resource struct {
	kind kmsg.ConfigResourceType
	name string
}

// guarded returns what the ACLs take the resource for.
func (r resource) guarded() access.Resource {
	switch r.kind {
	case kmsg.ConfigResourceTypeTopic:
		return access.Topic(r.name)
	case kmsg.ConfigResourceTypeGroupConfig:
		return access.Group(r.name)
	}
	return access.Cluster
}

var errNoSuchResource = refusal.New(kerr.InvalidRequest, "only topics and brokers have configs here")

// resourceCost is about what a topic's configs take, described and encoded.
const resourceCost = 24 << 10

func startDescribeConfigs(c *connection, r *request, message *kmsg.DescribeConfigsRequest) task {
	return c.describe(r, len(message.Resources)*resourceCost, func() kmsg.Response { return c.describeConfigs(message) })
}

func (c *connection) describeConfigs(message *kmsg.DescribeConfigsRequest) kmsg.Response {
	view := c.gateway.options.Catalog.Current()
	response := message.ResponseKind().(*kmsg.DescribeConfigsResponse)
	keyOf := func(wanted kmsg.DescribeConfigsRequestResource) resource {
		return resource{wanted.ResourceType, wanted.ResourceName}
	}
	for _, wanted := range distinct(message.Resources, keyOf) {
		result := kmsg.DescribeConfigsResponseResource{ResourceType: wanted.ResourceType, ResourceName: wanted.ResourceName}
		var entries []config.Entry
		err := c.authorize(access.DescribeConfigs, keyOf(wanted).guarded())
		if err == nil {
			entries, err = c.gateway.configsOf(view, keyOf(wanted))
		}
		result.ErrorCode, result.ErrorMessage = explain(err)
		for _, entry := range entries {
			if len(wanted.ConfigNames) == 0 || slices.Contains(wanted.ConfigNames, entry.Name) {
				result.Configs = append(result.Configs, describeConfig(entry, message))
			}
		}
		response.Resources = append(response.Resources, result)
	}
	return response
}

func (g *Gateway) configsOf(view *catalog.Catalog, wanted resource) ([]config.Entry, error) {
	switch wanted.kind {
	case kmsg.ConfigResourceTypeTopic:
		if err := catalog.ValidateTopicName(wanted.name); err != nil {
			return nil, err
		}
		ref := topicByName(view, wanted.name)
		if ref.err != nil {
			return nil, ref.err
		}
		return g.topicConfigs(view, ref.topic.Configs), nil
	case kmsg.ConfigResourceTypeBroker:
		switch id, err := g.brokerNamed(wanted.name); {
		case err != nil:
			return nil, err
		case id == catalog.NoBroker:
			return g.settings(view).DescribeShared(), nil
		}
		return g.settings(view).Describe(), nil
	case kmsg.ConfigResourceTypeGroupConfig:
		// A group overrides nothing. To refuse would fail the tools that list what each overrides.
		if wanted.name != "" {
			return nil, nil
		}
	}
	return nil, errNoSuchResource
}

// brokerNamed returns NoBroker for the name of the defaults. As in Kafka, a broker answers for no other.
func (g *Gateway) brokerNamed(name string) (catalog.BrokerID, error) {
	if name == "" {
		return catalog.NoBroker, nil
	}
	if id, err := strconv.Atoi(name); err != nil || id != int(g.options.Broker) {
		return 0, refusal.New(kerr.InvalidRequest, "this is %v, which does not answer for broker %s", g.options.Broker, quote(name))
	}
	return g.options.Broker, nil
}

func (g *Gateway) topicConfigs(view *catalog.Catalog, overrides map[string]string) []config.Entry {
	return withClusterDefaults(g.settings(view).DescribeTopic(overrides), view.Cluster)
}

// withClusterDefaults corrects the two defaults that the catalog holds, since this broker
// may have been started with others than the one that registered last.
func withClusterDefaults(entries []config.Entry, cluster catalog.Cluster) []config.Entry {
	defaults := map[string]string{"min.insync.replicas": strconv.Itoa(cluster.MinInSyncReplicas), "troupe.commit.rule": string(cluster.CommitRule)}
	for i, entry := range entries {
		if value := defaults[entry.Name]; value != "" && value != *entry.Value && entry.Source != kmsg.ConfigSourceDynamicTopicConfig {
			entries[i].Value, entries[i].Source = &value, kmsg.ConfigSourceDynamicDefaultBrokerConfig
			entries[i].Synonyms = slices.Insert(entry.Synonyms, 0, config.Synonym{Name: entry.Name, Value: &value, Source: entries[i].Source})
		}
	}
	return entries
}

func describeConfig(entry config.Entry, message *kmsg.DescribeConfigsRequest) kmsg.DescribeConfigsResponseResourceConfig {
	described := kmsg.DescribeConfigsResponseResourceConfig{
		Name: entry.Name, Value: entry.Value, ReadOnly: entry.ReadOnly, Source: entry.Source, ConfigType: entry.Type,
	}
	if message.IncludeDocumentation {
		described.Documentation = new(entry.Documentation)
	}
	if message.IncludeSynonyms {
		for _, synonym := range entry.Synonyms {
			described.ConfigSynonyms = append(described.ConfigSynonyms,
				kmsg.DescribeConfigsResponseResourceConfigConfigSynonym{Name: synonym.Name, Value: synonym.Value, Source: synonym.Source})
		}
	}
	return described
}
