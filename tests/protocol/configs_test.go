package protocol

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func configsRequest(kind kmsg.ConfigResourceType, name string, keys ...string) *kmsg.DescribeConfigsRequest {
	return newest(&kmsg.DescribeConfigsRequest{
		Resources: []kmsg.DescribeConfigsRequestResource{{ResourceType: kind, ResourceName: name, ConfigNames: keys}},
	})
}

func (c *conn) configs(request *kmsg.DescribeConfigsRequest) kmsg.DescribeConfigsResponseResource {
	return ask[*kmsg.DescribeConfigsResponse](c, request).Resources[0]
}

func alterRequest(kind kmsg.ConfigResourceType, name string, changes ...kmsg.IncrementalAlterConfigsRequestResourceConfig) *kmsg.IncrementalAlterConfigsRequest {
	return newest(&kmsg.IncrementalAlterConfigsRequest{
		Resources: []kmsg.IncrementalAlterConfigsRequestResource{{ResourceType: kind, ResourceName: name, Configs: changes}},
	})
}

func change(op kmsg.IncrementalAlterConfigOp, name, value string) kmsg.IncrementalAlterConfigsRequestResourceConfig {
	return kmsg.IncrementalAlterConfigsRequestResourceConfig{Op: op, Name: name, Value: &value}
}

func (c *conn) alter(request *kmsg.IncrementalAlterConfigsRequest) kmsg.IncrementalAlterConfigsResponseResource {
	return ask[*kmsg.IncrementalAlterConfigsResponse](c, request).Resources[0]
}

func TestDescribeConfigsReportsDefaultsBesideOverrides(t *testing.T) {
	_, tp := trio.newTopic(t, 1, "cleanup.policy=compact")
	eachVersion(t, kmsg.DescribeConfigs, func(t *testing.T, version int16) {
		request := at(version, configsRequest(kmsg.ConfigResourceTypeTopic, tp.name))
		request.IncludeSynonyms, request.IncludeDocumentation = true, true
		got := map[string]kmsg.DescribeConfigsResponseResourceConfig{}
		for _, config := range trio.dial(t, 1).configs(request).Configs {
			got[config.Name] = config
		}
		for name, want := range map[string]string{
			"cleanup.policy": "compact", "retention.ms": "604800000", "min.insync.replicas": "2", "segment.bytes": "1073741824",
		} {
			require.Equal(t, &want, got[name].Value, name)
		}
		policy := got["cleanup.policy"]
		require.Equal(t, kmsg.ConfigSourceDynamicTopicConfig, policy.Source)
		require.Equal(t, kmsg.ConfigSourceDefaultConfig, got["retention.ms"].Source)
		require.Equal(t, "log.cleanup.policy", policy.ConfigSynonyms[1].Name)
		if version >= 3 {
			require.Equal(t, kmsg.ConfigTypeList, policy.ConfigType)
			require.NotEmpty(t, *policy.Documentation)
		}
	})
}

func TestReadOnlyBrokerConfigCanBeDescribedButNotAltered(t *testing.T) {
	c := strict.dial(t, 1)
	require.Equal(t, []kmsg.DescribeConfigsResponseResourceConfig{{
		Name: "fetch.max.bytes", Value: new(fmt.Sprint(strictFetchBytes)), ReadOnly: true,
		Source: kmsg.ConfigSourceStaticBrokerConfig, ConfigType: kmsg.ConfigTypeInt,
	}}, c.configs(configsRequest(kmsg.ConfigResourceTypeBroker, "1", "fetch.max.bytes", "no.such.config")).Configs)

	result := c.alter(alterRequest(kmsg.ConfigResourceTypeBroker, "1", change(kmsg.IncrementalAlterConfigOpSet, "fetch.max.bytes", "2048")))
	requireCode(t, kerr.InvalidRequest, result.ErrorCode)
	require.Contains(t, *result.ErrorMessage, "restart it with --set")
}

func TestDescribeConfigsRefusesWhatItDoesNotHave(t *testing.T) {
	c := trio.dial(t, 1)
	for request, want := range map[*kmsg.DescribeConfigsRequest]*kerr.Error{
		configsRequest(kmsg.ConfigResourceTypeTopic, "missing"):  kerr.UnknownTopicOrPartition,
		configsRequest(kmsg.ConfigResourceTypeTopic, "a/b"):      kerr.InvalidTopicException,
		configsRequest(kmsg.ConfigResourceTypeBroker, "2"):       kerr.InvalidRequest,
		configsRequest(kmsg.ConfigResourceTypeBrokerLogger, "1"): kerr.InvalidRequest,
		configsRequest(kmsg.ConfigResourceTypeBroker, ""):        nil,
	} {
		result := c.configs(request)
		requireCode(t, want, result.ErrorCode, request.Resources[0])
		require.Empty(t, result.Configs)
	}
}

func TestAppendAndSubtractTreatAConfigAsAList(t *testing.T) {
	eachVersion(t, kmsg.IncrementalAlterConfigs, func(t *testing.T, version int16) {
		_, tp := trio.newTopic(t, 1)
		c := trio.dial(t, 2)
		for _, step := range []struct {
			op          kmsg.IncrementalAlterConfigOp
			value, want string
		}{
			{kmsg.IncrementalAlterConfigOpAppend, "compact", "delete,compact"},
			{kmsg.IncrementalAlterConfigOpAppend, "compact", "delete,compact"},
			{kmsg.IncrementalAlterConfigOpSubtract, "delete", "compact"},
			{kmsg.IncrementalAlterConfigOpDelete, "", "delete"},
			{kmsg.IncrementalAlterConfigOpSet, "compact", "compact"},
		} {
			request := alterRequest(kmsg.ConfigResourceTypeTopic, tp.name, change(step.op, "cleanup.policy", step.value))
			requireCode(t, nil, c.alter(at(version, request)).ErrorCode)
			require.Equal(t, step.want, *c.configs(configsRequest(kmsg.ConfigResourceTypeTopic, tp.name, "cleanup.policy")).Configs[0].Value)
		}
	})
}

func TestOnlyAnAcceptedAlterationChangesWhatATopicAdmits(t *testing.T) {
	c, tp := trio.newTopic(t, 1, "max.message.bytes=5000")
	altering := func(changes ...kmsg.IncrementalAlterConfigsRequestResourceConfig) *kmsg.IncrementalAlterConfigsRequest {
		return alterRequest(kmsg.ConfigResourceTypeTopic, tp.name, changes...)
	}
	lower := change(kmsg.IncrementalAlterConfigOpSet, "max.message.bytes", "500")
	dryRun, twice := altering(lower), altering(lower)
	dryRun.ValidateOnly, twice.Resources = true, append(twice.Resources, twice.Resources...)

	for request, want := range map[*kmsg.IncrementalAlterConfigsRequest]*kerr.Error{
		dryRun:                 nil,
		twice:                  kerr.InvalidRequest,
		altering(lower, lower): kerr.InvalidRequest,
		altering(lower, change(kmsg.IncrementalAlterConfigOpAppend, "retention.ms", "1")): kerr.InvalidConfig,
		alterRequest(kmsg.ConfigResourceTypeTopic, "missing", lower):                      kerr.UnknownTopicOrPartition,
	} {
		requireCode(t, want, c.alter(request).ErrorCode, request.Resources)
		c.store(tp, sized(1000))
	}
	requireCode(t, nil, c.alter(altering(lower)).ErrorCode)
	requireRefused(t, kerr.MessageTooLarge, c.produce(tp.produceRequest(sized(1000))))
}
