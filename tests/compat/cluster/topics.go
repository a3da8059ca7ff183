package cluster

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// CreateTopic makes a topic with three replicas and min.insync.replicas=2, and
// returns once every broker knows it to be in sync.
func (c *Cluster) CreateTopic(ctx context.Context, topic string, partitions int32, configs map[string]string) error {
	client, err := c.NewClient()
	if err != nil {
		return err
	}
	defer client.Close()
	settings := map[string]*string{"min.insync.replicas": new("2")}
	for name, value := range configs {
		settings[name] = &value
	}
	if _, err := kadm.NewClient(client).CreateTopic(ctx, partitions, Size, settings, topic); err != nil {
		return fmt.Errorf("create topic %s: %w", topic, err)
	}
	return c.AwaitInSync(ctx, topic)
}

// DeleteTopic returns once the topic's files are gone.
func (c *Cluster) DeleteTopic(ctx context.Context, topic string, partitions int32) error {
	client, err := c.NewClient()
	if err != nil {
		return err
	}
	defer client.Close()
	if _, err := kadm.NewClient(client).DeleteTopic(ctx, topic); err != nil {
		return fmt.Errorf("delete topic %s: %w", topic, err)
	}
	return Await(ctx, func() error {
		for _, b := range c.Brokers {
			for partition := range partitions {
				// Kafka gives a folder a suffix until it is removed.
				if left, _ := fs.Glob(os.DirFS(b.DataDir), c.system.partitionGlob(topic, partition)+"*"); len(left) > 0 {
					return fmt.Errorf("%s still has %s", b, left[0])
				}
			}
		}
		return nil
	})
}

// AwaitInSync returns once every broker says that each of the topic's
// partitions has a leader and a whole ISR.
func (c *Cluster) AwaitInSync(ctx context.Context, topic string) error {
	return Await(ctx, func() error {
		for _, b := range c.Brokers {
			partitions, err := b.partitions(ctx, topic)
			if err != nil {
				return err
			}
			for _, p := range partitions {
				if p.Leader < 0 || len(p.ISR) < Size {
					return fmt.Errorf("%s says %s/%d has leader %d and ISR %v", b, topic, p.Partition, p.Leader, p.ISR)
				}
			}
		}
		return nil
	})
}

// Leader returns the broker that leads a partition, once one does.
func (c *Cluster) Leader(ctx context.Context, topic string, partition int32) (*Broker, error) {
	return c.find(ctx, func(b *Broker) (int32, error) {
		partitions, err := b.partitions(ctx, topic)
		for _, p := range partitions {
			if p.Partition == partition {
				return p.Leader, nil
			}
		}
		return -1, err
	})
}

// Controller returns the broker whose process is the active controller.
func (c *Cluster) Controller(ctx context.Context) (*Broker, error) {
	return c.find(ctx, func(b *Broker) (int32, error) { return c.system.controller(ctx, b) })
}

// Coordinator returns the broker that coordinates a group, once one does.
func (c *Cluster) Coordinator(ctx context.Context, group string) (*Broker, error) {
	return c.coordinator(ctx, 0, group)
}

// TransactionCoordinator is Coordinator for a transactional id.
func (c *Cluster) TransactionCoordinator(ctx context.Context, id string) (*Broker, error) {
	return c.coordinator(ctx, 1, id)
}

func (c *Cluster) coordinator(ctx context.Context, keyType int8, key string) (*Broker, error) {
	return c.find(ctx, func(b *Broker) (int32, error) {
		request := kmsg.NewPtrFindCoordinatorRequest()
		request.CoordinatorType, request.CoordinatorKeys = keyType, []string{key}
		response, err := ask[*kmsg.FindCoordinatorResponse](ctx, b, request)
		if err != nil {
			return 0, err
		}
		return response.Coordinators[0].NodeID, kerr.ErrorForCode(response.Coordinators[0].ErrorCode)
	})
}

// find waits until all brokers name the same one.
func (c *Cluster) find(ctx context.Context, question func(*Broker) (int32, error)) (*Broker, error) {
	var found *Broker
	err := Await(ctx, func() error {
		found = nil
		for _, b := range c.Brokers {
			id, err := question(b)
			if err != nil {
				return err
			}
			if id < 1 || id > Size || found != nil && found.ID != id {
				return fmt.Errorf("the brokers do not agree on a live broker; %s names %d", b, id)
			}
			found = c.Brokers[id-1]
		}
		return nil
	})
	return found, err
}

func (b *Broker) partitions(ctx context.Context, topic string) ([]kmsg.MetadataResponseTopicPartition, error) {
	metadata, err := b.Metadata(ctx, kmsg.MetadataRequestTopic{Topic: &topic})
	if err == nil {
		err = kerr.ErrorForCode(metadata.Topics[0].ErrorCode)
	}
	if err != nil {
		return nil, fmt.Errorf("ask %s about %s: %w", b, topic, err)
	}
	return metadata.Topics[0].Partitions, nil
}

// Metadata returns what this broker knows of the topics, or of all if none is named.
func (b *Broker) Metadata(ctx context.Context, topics ...kmsg.MetadataRequestTopic) (*kmsg.MetadataResponse, error) {
	request := kmsg.NewPtrMetadataRequest()
	request.Topics = topics
	return ask[*kmsg.MetadataResponse](ctx, b, request)
}

// ask puts a request to one broker alone, over a new connection.
func ask[Response kmsg.Response](ctx context.Context, b *Broker, request kmsg.Request) (Response, error) {
	var none Response
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	client, err := b.cluster.NewClient(kgo.SeedBrokers(b.Addr))
	if err != nil {
		return none, err
	}
	defer client.Close()
	response, err := client.SeedBrokers()[0].Request(ctx, request)
	if err != nil {
		return none, err
	}
	return response.(Response), nil
}
