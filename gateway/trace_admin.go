package gateway

import "github.com/twmb/franz-go/pkg/kmsg"

func (d *digest) adminRequest(message kmsg.Request) {
	switch message := message.(type) {
	case *kmsg.CreateTopicsRequest:
		for _, topic := range message.Topics {
			d.topic(topic.Topic, 0)
		}
	case *kmsg.DeleteTopicsRequest:
		for _, name := range message.TopicNames {
			d.topic(name, 0)
		}
		for _, topic := range message.Topics {
			d.topicOrID(topic.Topic, topic.TopicID)
		}
	case *kmsg.DescribeConfigsRequest:
		for _, wanted := range message.Resources {
			d.resource(resource{wanted.ResourceType, wanted.ResourceName}, 0)
		}
	case *kmsg.IncrementalAlterConfigsRequest:
		for _, wanted := range message.Resources {
			d.resource(resource{wanted.ResourceType, wanted.ResourceName}, 0)
		}
	case *kmsg.AlterConfigsRequest:
		for _, wanted := range message.Resources {
			d.resource(resource{wanted.ResourceType, wanted.ResourceName}, 0)
		}
	case *kmsg.CreatePartitionsRequest:
		for _, topic := range message.Topics {
			d.topic(topic.Topic, 0)
		}
	case *kmsg.DescribeTopicPartitionsRequest:
		for _, topic := range message.Topics {
			d.topic(topic.Topic, 0)
		}
	case *kmsg.DescribeLogDirsRequest:
		for _, topic := range message.Topics {
			d.partitions(topic.Topic, topic.Partitions...)
		}
	case *kmsg.ElectLeadersRequest:
		for _, topic := range message.Topics {
			d.partitions(topic.Topic, topic.Partitions...)
		}
	case *kmsg.AlterPartitionAssignmentsRequest:
		for _, topic := range message.Topics {
			for _, partition := range topic.Partitions {
				d.partitions(topic.Topic, partition.Partition)
			}
		}
	}
}

func (d *digest) adminReply(response kmsg.Response) {
	switch response := response.(type) {
	case *kmsg.CreateTopicsResponse:
		for _, topic := range response.Topics {
			d.topic(topic.Topic, topic.ErrorCode)
		}
	case *kmsg.DeleteTopicsResponse:
		for _, topic := range response.Topics {
			d.topic(orEmpty(topic.Topic), topic.ErrorCode)
		}
	case *kmsg.DescribeConfigsResponse:
		for _, result := range response.Resources {
			d.resource(resource{result.ResourceType, result.ResourceName}, result.ErrorCode)
		}
	case *kmsg.IncrementalAlterConfigsResponse:
		for _, result := range response.Resources {
			d.resource(resource{result.ResourceType, result.ResourceName}, result.ErrorCode)
		}
	case *kmsg.AlterConfigsResponse:
		for _, result := range response.Resources {
			d.resource(resource{result.ResourceType, result.ResourceName}, result.ErrorCode)
		}
	case *kmsg.CreatePartitionsResponse:
		for _, topic := range response.Topics {
			d.topic(topic.Topic, topic.ErrorCode)
		}
	case *kmsg.DescribeTopicPartitionsResponse:
		for _, topic := range response.Topics {
			d.topic(orEmpty(topic.Topic), topic.ErrorCode)
		}
	case *kmsg.ElectLeadersResponse:
		d.fail(response.ErrorCode)
		for _, topic := range response.Topics {
			for _, partition := range topic.Partitions {
				d.topic(topic.Topic, partition.ErrorCode)
			}
		}
	case *kmsg.AlterPartitionAssignmentsResponse:
		d.fail(response.ErrorCode)
		for _, topic := range response.Topics {
			for _, partition := range topic.Partitions {
				d.topic(topic.Topic, partition.ErrorCode)
			}
		}
	case *kmsg.ListPartitionReassignmentsResponse:
		d.fail(response.ErrorCode)
	case *kmsg.UnregisterBrokerResponse:
		d.fail(response.ErrorCode)
	case *kmsg.DescribeQuorumResponse:
		d.fail(response.ErrorCode)
	case *kmsg.ListConfigResourcesResponse:
		d.fail(response.ErrorCode)
	case *kmsg.DescribeLogDirsResponse:
		d.fail(response.ErrorCode)
	}
}

func (d *digest) resource(named resource, code int16) {
	if d.fail(code); named.kind == kmsg.ConfigResourceTypeTopic {
		d.topic(named.name, code)
	}
}
