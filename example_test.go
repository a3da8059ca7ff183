package troupe_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/troupe/troupe"
)

// Three brokers start in this process, and any Kafka client can use them.
func Example() {
	ctx := context.Background()
	cluster, err := troupe.Start(ctx, troupe.Config{})
	if err != nil {
		panic(err)
	}
	defer cluster.Close()

	client, err := kgo.NewClient(kgo.SeedBrokers(cluster.Addrs()...), kgo.AllowAutoTopicCreation(), kgo.ConsumeTopics("greetings"))
	if err != nil {
		panic(err)
	}
	defer client.Close()
	if err := client.ProduceSync(ctx, &kgo.Record{Topic: "greetings", Value: []byte("hello")}).FirstErr(); err != nil {
		panic(err)
	}
	for _, record := range client.PollFetches(ctx).Records() {
		fmt.Printf("offset %d: %s\n", record.Offset, record.Value)
	}
	// Output: offset 0: hello
}

// A producer's record survives the death of its partition's leader.
func ExampleCluster_Kill() {
	ctx := context.Background()
	cluster, err := troupe.Start(ctx, troupe.Config{Topics: []troupe.Topic{{Name: "orders", Partitions: 1}}})
	check(err)
	defer cluster.Close()
	client, err := kgo.NewClient(kgo.SeedBrokers(cluster.Addrs()...), kgo.DefaultProduceTopic("orders"), kgo.MetadataMinAge(10*time.Millisecond))
	check(err)
	defer client.Close()
	check(client.ProduceSync(ctx, kgo.StringRecord("before")).FirstErr())

	leader, err := cluster.Leader(ctx, "orders", 0)
	check(err)
	check(cluster.Kill(ctx, leader))

	successor, err := cluster.Leader(ctx, "orders", 0)
	check(err)
	record, err := client.ProduceSync(ctx, kgo.StringRecord("after")).First()
	check(err)
	fmt.Println("a new leader:", successor != leader)
	fmt.Println("the next offset:", record.Offset)
	// Output:
	// a new leader: true
	// the next offset: 1
}

// A producer that is not idempotent writes a record twice when a reply is lost.
func ExampleCluster_LoseProduceReply() {
	ctx := context.Background()
	cluster, err := troupe.Start(ctx, troupe.Config{Brokers: 1, Topics: []troupe.Topic{{Name: "orders", Partitions: 1}}})
	check(err)
	defer cluster.Close()
	client, err := kgo.NewClient(kgo.SeedBrokers(cluster.Addrs()...), kgo.DefaultProduceTopic("orders"), kgo.MetadataMinAge(10*time.Millisecond),
		kgo.DisableIdempotentWrite())
	check(err)
	defer client.Close()

	check(cluster.LoseProduceReply(ctx, troupe.Every))
	record, err := client.ProduceSync(ctx, kgo.StringRecord("the only one")).First()
	check(err)
	fmt.Println("copies:", record.Offset+1)
	// Output: copies: 2
}

// With two of three replicas down, a partition refuses writes until they are back.
func ExampleCluster_StopReplicas() {
	ctx := context.Background()
	cluster, err := troupe.Start(ctx, troupe.Config{Topics: []troupe.Topic{
		{Name: "orders", Partitions: 1, Settings: map[string]string{"min.insync.replicas": "2"}},
	}})
	check(err)
	defer cluster.Close()
	check(cluster.StopReplicas(ctx, 2))
	check(cluster.StopReplicas(ctx, 3))

	client, err := kgo.NewClient(kgo.SeedBrokers(cluster.Addrs()[0]), kgo.DefaultProduceTopic("orders"), kgo.MetadataMinAge(10*time.Millisecond),
		kgo.DisableIdempotentWrite(), kgo.RecordRetries(1))
	check(err)
	defer client.Close()
	err = client.ProduceSync(ctx, kgo.StringRecord("too soon")).FirstErr()
	fmt.Println("not enough replicas:", errors.Is(err, kerr.NotEnoughReplicas))

	check(cluster.Heal(ctx))
	fmt.Println("once healed:", client.ProduceSync(ctx, kgo.StringRecord("in time")).FirstErr())
	// Output:
	// not enough replicas: true
	// once healed: <nil>
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}
