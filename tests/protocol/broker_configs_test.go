package protocol

import (
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// everyBroker is the name under which the brokers' defaults are altered.
const everyBroker = ""

func (c *conn) setOnBroker(broker, name, value string) int16 {
	return c.alter(alterRequest(kmsg.ConfigResourceTypeBroker, broker, change(kmsg.IncrementalAlterConfigOpSet, name, value))).ErrorCode
}

func (c *conn) replaceConfigs(version int16, kind kmsg.ConfigResourceType, name string, configs ...kmsg.AlterConfigsRequestResourceConfig) int16 {
	request := at(version, &kmsg.AlterConfigsRequest{Resources: []kmsg.AlterConfigsRequestResource{{ResourceType: kind, ResourceName: name, Configs: configs}}})
	return ask[*kmsg.AlterConfigsResponse](c, request).Resources[0].ErrorCode
}

func TestLiveBrokerConfigsTakeEffectInOrderAndOutlastARestart(t *testing.T) {
	t.Parallel()
	own := ownCluster(t, 1, map[string]string{"message.max.bytes": "3000"})
	c, tp := own.newTopic(t, 1, "retention.ms=-1")
	takes := func(size int) bool { return c.produce(tp.produceRequest(sized(size))).ErrorCode == 0 }
	require.True(t, takes(2500))
	requireCode(t, nil, c.setOnBroker(everyBroker, "message.max.bytes", "2000"))
	require.False(t, takes(2500))
	require.True(t, takes(1500))
	requireCode(t, nil, c.setOnBroker("1", "message.max.bytes", "1000"))
	require.False(t, takes(1500))

	require.NoError(t, own.Kill(bounded(t), 1))
	require.NoError(t, own.Restart(bounded(t), 1))
	c = own.dial(t, 1)
	request := configsRequest(kmsg.ConfigResourceTypeTopic, tp.name, "max.message.bytes")
	request.IncludeSynonyms = true
	described := c.configs(request).Configs[0]
	require.Equal(t, kmsg.ConfigSourceDynamicBrokerConfig, described.Source)
	require.Equal(t, []kmsg.DescribeConfigsResponseResourceConfigConfigSynonym{
		{Name: "message.max.bytes", Value: new("1000"), Source: kmsg.ConfigSourceDynamicBrokerConfig},
		{Name: "message.max.bytes", Value: new("2000"), Source: kmsg.ConfigSourceDynamicDefaultBrokerConfig},
		{Name: "message.max.bytes", Value: new("3000"), Source: kmsg.ConfigSourceStaticBrokerConfig},
		{Name: "message.max.bytes", Value: new("1048588"), Source: kmsg.ConfigSourceDefaultConfig},
	}, described.ConfigSynonyms)
	require.Equal(t, []kmsg.DescribeConfigsResponseResourceConfig{
		{Name: "message.max.bytes", Value: new("2000"), Source: kmsg.ConfigSourceDynamicDefaultBrokerConfig, ConfigType: kmsg.ConfigTypeInt},
	}, c.configs(configsRequest(kmsg.ConfigResourceTypeBroker, everyBroker)).Configs)

	for _, broker := range []string{"1", everyBroker} {
		requireCode(t, nil, c.replaceConfigs(2, kmsg.ConfigResourceTypeBroker, broker))
	}
	require.True(t, takes(2500))

	// The replica stamps the time, and the listener counts connections.
	requireCode(t, nil, c.setOnBroker("1", "log.message.timestamp.type", "LogAppendTime"))
	require.Positive(t, c.produce(tp.produceRequest(sized(1))).LogAppendTime)
	requireCode(t, nil, c.setOnBroker(everyBroker, "max.connections", "1"))
	own.dial(t, 1).requireClosed()
}

func TestLiveDefaultOfMinISRHoldsWhoeverRegistersLater(t *testing.T) {
	t.Parallel()
	own := ownCluster(t, 3, nil)
	c, tp := own.newTopic(t, 1)
	requireCode(t, nil, c.setOnBroker(everyBroker, "min.insync.replicas", "3"))
	require.NoError(t, own.Kill(bounded(t), 3))
	require.NoError(t, own.Restart(bounded(t), 3))
	require.NoError(t, own.Kill(bounded(t), 3))
	requireCode(t, kerr.NotEnoughReplicas, c.produce(tp.produceRequest(values("a"))).ErrorCode)
	requireCode(t, nil, c.replaceConfigs(2, kmsg.ConfigResourceTypeBroker, everyBroker))
	c.store(tp, values("b"))
}

func TestBrokerConfigsThatCannotTakeEffectAreRefused(t *testing.T) {
	c := trio.dial(t, 1)
	for _, test := range []struct {
		broker, name, value, says string
		want                      *kerr.Error
	}{
		{"1", "log.retention.hours", "1", "log.retention.ms can", kerr.InvalidRequest},
		{"1", "log.retention.sm", "1", "log.retention.ms", kerr.InvalidRequest},
		{"1", "log.retention.ms", "soon", "a whole number", kerr.InvalidRequest},
		{"2", "log.retention.ms", "1", "this is broker 1", kerr.InvalidRequest},
		{"1", "min.insync.replicas", "1", "the same on every broker", kerr.InvalidConfig},
	} {
		result := c.alter(alterRequest(kmsg.ConfigResourceTypeBroker, test.broker, change(kmsg.IncrementalAlterConfigOpSet, test.name, test.value)))
		requireCode(t, test.want, result.ErrorCode, test.name)
		require.Contains(t, *result.ErrorMessage, test.says)
	}
	trial := alterRequest(kmsg.ConfigResourceTypeBroker, everyBroker, change(kmsg.IncrementalAlterConfigOpAppend, "log.cleanup.policy", "compact"))
	trial.ValidateOnly = true
	requireCode(t, nil, c.alter(trial).ErrorCode)
	require.Empty(t, c.configs(configsRequest(kmsg.ConfigResourceTypeBroker, everyBroker)).Configs)
}

func TestAlterConfigsReplacesAllOfATopicsOverrides(t *testing.T) {
	eachVersion(t, kmsg.AlterConfigs, func(t *testing.T, version int16) {
		c, tp := trio.newTopic(t, 1, "cleanup.policy=compact")
		setting := kmsg.AlterConfigsRequestResourceConfig{Name: "retention.ms"}
		requireCode(t, kerr.InvalidRequest, c.replaceConfigs(version, kmsg.ConfigResourceTypeTopic, tp.name, setting))
		setting.Value = new("5000")
		requireCode(t, nil, c.replaceConfigs(version, kmsg.ConfigResourceTypeTopic, tp.name, setting))
		configs := c.configs(configsRequest(kmsg.ConfigResourceTypeTopic, tp.name, "cleanup.policy", "retention.ms")).Configs
		require.Equal(t, []string{"delete", "5000"}, []string{*configs[0].Value, *configs[1].Value})
	})
}
