package differential_test

import (
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

var configScripts = []script{
	{api: kmsg.DescribeConfigs, name: "requests", play: describeConfigsRequests},
	{api: kmsg.IncrementalAlterConfigs, name: "requests", play: alterConfigsRequests},
	{api: kmsg.IncrementalAlterConfigs, name: "values", play: configValues},
	{api: kmsg.IncrementalAlterConfigs, name: "brokers", play: alterBrokers, alone: true},
	{api: kmsg.AlterConfigs, name: "requests", play: replaceConfigsRequests},
	{api: kmsg.AlterConfigs, name: "brokers", play: replaceBrokerConfigs, alone: true},
	{api: kmsg.ListConfigResources, name: "requests", play: listResourcesRequests},
}

type (
	resource     = kmsg.DescribeConfigsRequestResource
	configChange = kmsg.IncrementalAlterConfigsRequestResourceConfig
)

func topicResource(topic string, configs ...string) resource {
	return resource{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: topic, ConfigNames: configs}
}

func brokerResource(name string, configs ...string) resource {
	return resource{ResourceType: kmsg.ConfigResourceTypeBroker, ResourceName: name, ConfigNames: configs}
}

func describeConfigs(resources ...resource) *kmsg.DescribeConfigsRequest {
	return &kmsg.DescribeConfigsRequest{Resources: resources, IncludeSynonyms: true}
}

func set(name, value string) configChange { return configChange{Name: name, Value: &value} }

func alter(target resource, changes ...configChange) *kmsg.IncrementalAlterConfigsRequest {
	return &kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{
		{ResourceType: target.ResourceType, ResourceName: target.ResourceName, Configs: changes},
	}}
}

func alterTopic(topic string, changes ...configChange) *kmsg.IncrementalAlterConfigsRequest {
	return alter(topicResource(topic), changes...)
}

func dryRun(request *kmsg.IncrementalAlterConfigsRequest) *kmsg.IncrementalAlterConfigsRequest {
	request.ValidateOnly = true
	return request
}

func unset(name string) configChange {
	return configChange{Name: name, Op: kmsg.IncrementalAlterConfigOpDelete}
}

func replace(target resource, configs ...string) *kmsg.AlterConfigsRequest {
	return &kmsg.AlterConfigsRequest{Resources: []kmsg.AlterConfigsRequestResource{{
		ResourceType: target.ResourceType, ResourceName: target.ResourceName, Configs: each(configs, func(config string) kmsg.AlterConfigsRequestResourceConfig {
			name, value := splitConfig(config)
			return kmsg.AlterConfigsRequestResourceConfig{Name: name, Value: value}
		}),
	}}}
}

func describeConfigsRequests(s *session) {
	topic := s.topic("t", 1, "retention.ms=1000000", "cleanup.policy=compact, delete", "min.cleanable.dirty.ratio=.25", "preallocate=TRUE")
	s.ask("every config", describeConfigs(topicResource(topic)))
	s.ask("no synonyms", &kmsg.DescribeConfigsRequest{Resources: []resource{topicResource(left)}, IncludeDocumentation: true})
	s.ask("some configs", describeConfigs(topicResource(topic, "retention.ms", "colour", "retention.ms")))
	s.ask("an empty list of configs", describeConfigs(topicResource(left, []string{}...)))
	s.ask("internal topics", describeConfigs(topicResource(offsetsLog), topicResource(txnLog)))
	s.ask("unknown topics", describeConfigs(topicResource(missing), topicResource(illegal), topicResource("")))
	s.ask("a resource named twice", describeConfigs(topicResource(left, "retention.ms"), topicResource(left, "retention.ms")))
	s.ask("no resources", describeConfigs())
	s.ask("a broker", describeConfigs(brokerResource("1", "num.partitions", "log.retention.ms", "log.retention.hours", "message.max.bytes", "auto.create.topics.enable", "group.max.size")))
	s.ask("the defaults of all brokers", describeConfigs(brokerResource("")))
	s.ask("other brokers", describeConfigs(brokerResource("2"), brokerResource("one")))
	ofType := func(kind kmsg.ConfigResourceType) *kmsg.DescribeConfigsRequest {
		return describeConfigs(resource{ResourceType: kind, ResourceName: "1", ConfigNames: []string{"colour"}})
	}
	s.ask("an unknown type of resource", ofType(3))
	for _, kind := range []kmsg.ConfigResourceType{kmsg.ConfigResourceTypeBrokerLogger, kmsg.ConfigResourceTypeClientMetrics} {
		s.ask("loggers and client metrics", ofType(kind))
	}
	s.ask("a group", describeConfigs(resource{ResourceType: kmsg.ConfigResourceTypeGroupConfig, ResourceName: "g", ConfigNames: []string{"consumer.session.timeout.ms"}}))
	s.ask("a group with no name", describeConfigs(resource{ResourceType: kmsg.ConfigResourceTypeGroupConfig}))
}

func alterConfigsRequests(s *session) {
	topic := s.topic("t", 1, "retention.ms=1000000")
	look := describeConfigs(topicResource(topic, "retention.ms", "segment.ms", "cleanup.policy"))
	try := func(label string, changes ...configChange) {
		s.ask(label, alterTopic(topic, changes...))
		s.ask("after "+label, look)
	}
	change := func(op kmsg.IncrementalAlterConfigOp, config string) configChange {
		name, value := splitConfig(config)
		return configChange{Name: name, Op: op, Value: value}
	}
	const remove, add, subtract = kmsg.IncrementalAlterConfigOpDelete, kmsg.IncrementalAlterConfigOpAppend, kmsg.IncrementalAlterConfigOpSubtract
	try("set", set("segment.ms", "5000000"), set("retention.ms", " 2000000 "))
	try("delete", change(remove, "retention.ms"), change(remove, "segment.bytes=7"))
	try("append", change(add, "cleanup.policy=compact"))
	try("append what is there", change(add, "cleanup.policy=compact,delete"))
	try("subtract", change(subtract, "cleanup.policy=delete,colour"))
	try("subtract the last", change(subtract, "cleanup.policy=compact"))
	try("append nonsense", change(add, "cleanup.policy=colour"))
	try("append nothing", change(add, "cleanup.policy="))
	try("append to a number", change(add, "retention.ms=1"))
	try("append to an unknown config", change(add, "colour=red"))
	try("delete an unknown config", change(remove, "colour"))
	try("set an unknown config", set("colour", "red"))
	try("set to null", change(0, "retention.ms"))
	try("append null", change(add, "cleanup.policy"))
	try("an unknown operation", change(4, "retention.ms=1000000"))
	try("good beside bad", set("retention.ms", "3000000"), set("segment.ms", "soon"))
	try("a config named twice", set("retention.ms", "3000000"), set("retention.ms", "3000000"))
	try("lags that cross", set("min.compaction.lag.ms", "10"), set("max.compaction.lag.ms", "5"))
	try("no changes")
	s.ask("validate", dryRun(alterTopic(topic, set("retention.ms", "4000000"))))
	s.ask("after validation", look)
	s.ask("a resource named twice", with(alterTopic(topic, set("retention.ms", "4000000")), func(r *kmsg.IncrementalAlterConfigsRequest) {
		r.Resources = append(r.Resources, r.Resources...)
	}))
	for _, name := range []string{missing, illegal, ""} {
		s.ask("an unknown topic", alterTopic(name, set("retention.ms", "4000000")))
		s.ask("an unknown topic and a bad value", alterTopic(name, set("retention.ms", "soon")))
	}
	s.ask("an unknown type of resource", alter(resource{ResourceType: 3, ResourceName: topic}))
	s.ask("no resources", new(kmsg.IncrementalAlterConfigsRequest))
}

// configValues tries the same values for every config that Kafka gives a topic.
func configValues(s *session) {
	values := []string{
		"", " ", "-3", "-2", "-1", "0", "1", "+1", "01", " 1 ", "3", "4", "9", "10", "17", "18", "22", "23", "1048575", "1048576", "2147483647", "2147483648",
		"9223372036854775807", "9223372036854775808", "0x10", "1_0", "0.5", "1.0", "1e-1", "1.5", "NaN", "true", "TRUE", "false", "yes",
		"compact", "Compact", "delete,compact", "delete,delete", "delete,", "gzip", "GZIP", "none", "producer", "uncompressed",
		"CreateTime", "LogAppendTime", "createtime", "*", "0:1", "0:1,1:1", "0:1,*", "0:",
	}
	var names []string
	for _, config := range s.peek(describeConfigs(topicResource(left))).(*kmsg.DescribeConfigsResponse).Resources[0].Configs {
		if !strings.HasPrefix(config.Name, "troupe.") {
			names = append(names, config.Name)
		}
	}
	slices.Sort(names)
	// The two versions share the values between them.
	for i := int(s.version); i < len(values); i += 2 {
		for _, name := range names {
			s.ask(name+"="+values[i], dryRun(alterTopic(left, set(name, values[i]))))
		}
	}
}

// alterBrokers leaves the broker as it found it.
func alterBrokers(s *session) {
	all, one := brokerResource(""), brokerResource("1")
	topic := s.topic("t", 1)
	try := func(label string, target resource, changes ...configChange) {
		s.ask(label, alter(target, changes...))
		s.ask("after "+label, describeConfigs(all, brokerResource("1", "message.max.bytes", "log.retention.ms", "log.cleanup.policy"),
			topicResource(topic, "max.message.bytes", "retention.ms", "cleanup.policy")))
		s.ask("a write after "+label, s.produce(topic, 0, newBatch(20).bytes()))
	}
	try("a default", all, set("message.max.bytes", "200"), set("log.retention.ms", "90000000"))
	try("one broker's own", one, set("message.max.bytes", "2000"), configChange{Name: "log.cleanup.policy", Op: kmsg.IncrementalAlterConfigOpAppend, Value: new("compact")})
	try("no more of its own", one, unset("message.max.bytes"), unset("log.cleanup.policy"))
	try("no more defaults", all, unset("message.max.bytes"), unset("log.retention.ms"))
	for _, target := range []resource{all, one} {
		s.ask("a bad value", dryRun(alter(target, set("message.max.bytes", "large"))))
		s.ask("a value out of range", dryRun(alter(target, set("message.max.bytes", "-1"))))
		s.ask("a setting that is read at the start", dryRun(alter(target, set("auto.create.topics.enable", "false"))))
		s.ask("a synonym in hours", dryRun(alter(target, set("log.retention.hours", "5"))))
		s.ask("an unknown broker setting", dryRun(alter(target, set("colour", "red"))))
		s.ask("the least ISR", dryRun(alter(target, set("min.insync.replicas", "1"))))
		s.ask("a setting named twice", dryRun(alter(target, unset("message.max.bytes"), unset("message.max.bytes"))))
	}
	for _, name := range []string{"2", "one", "-1"} {
		s.ask("another broker", dryRun(alter(brokerResource(name), set("message.max.bytes", "2000"))))
	}
}

func replaceConfigsRequests(s *session) {
	topic := topicResource(s.topic("t", 1, "retention.ms=1000000"), "retention.ms", "segment.ms", "cleanup.policy")
	try := func(label string, request *kmsg.AlterConfigsRequest) {
		s.ask(label, request)
		s.ask("after "+label, describeConfigs(topic))
	}
	try("validate", with(replace(topic, "segment.ms=5000000"), func(r *kmsg.AlterConfigsRequest) { r.ValidateOnly = true }))
	try("replace", replace(topic, "segment.ms=5000000", "cleanup.policy=compact"))
	try("a bad value", replace(topic, "segment.ms=soon"))
	try("a null value", replace(topic, "segment.ms"))
	try("an unknown config", replace(topic, "colour=red"))
	try("a config named twice", replace(topic, "segment.ms=6000000", "segment.ms=7000000"))
	// A resource named twice is left out: Kafka never answers it.
	try("no configs", replace(topic))
	for _, name := range []string{missing, illegal, ""} {
		s.ask("an unknown topic", replace(topicResource(name), "segment.ms=5000000"))
	}
	s.ask("an unknown type of resource", replace(resource{ResourceType: 3, ResourceName: left}))
}

func replaceBrokerConfigs(s *session) {
	one := brokerResource("1", "message.max.bytes", "log.retention.ms")
	for _, configs := range [][]string{{"message.max.bytes=2000"}, {"log.retention.ms=90000000"}, {"message.max.bytes=large"}, {"auto.create.topics.enable=false"}, nil} {
		s.ask(fmt.Sprint("replace with ", configs), replace(one, configs...))
		s.ask(fmt.Sprint("after ", configs), describeConfigs(one))
	}
}

func listResourcesRequests(s *session) {
	s.topic("t", 1)
	for _, kinds := range [][]int8{nil, {2}, {4}, {2, 4, 4}, {16, 32}, {4, 8}, {0}, {2, 3}} {
		s.ask(fmt.Sprint("types ", kinds), &kmsg.ListConfigResourcesRequest{ResourceTypes: kinds})
	}
}
