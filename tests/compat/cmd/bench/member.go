package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe/troupe/tests/compat/cluster"
)

const (
	offsetsTopic = "__consumer_offsets"
	// memberTopic is what members commit to. It holds no records.
	memberTopic = "committed"
	// memberSession is the longest that brokers allow, so a member need not beat.
	memberSession = 30 * time.Minute

	// offsetBytes bounds the key and value of an offset in offsetsTopic, and
	// memberBytes what a member adds to its group's records.
	offsetBytes = 72
	memberBytes = 300
)

// A member is the only one in its classic group, and so its own leader.
type member struct {
	connection *connection
	commits    kmsg.OffsetCommitRequest
}

// prepareGroups makes memberTopic and offsetsTopic.
func prepareGroups(ctx context.Context, c *cluster.Cluster, partitions int32) error {
	if err := c.CreateTopic(ctx, memberTopic, partitions, nil); err != nil {
		return err
	}
	return awaitOffsetsTopic(ctx, c)
}

// awaitOffsetsTopic has the brokers make it, by asking for a coordinator.
func awaitOffsetsTopic(ctx context.Context, c *cluster.Cluster) error {
	if _, err := c.Coordinator(ctx, "any"); err != nil {
		return err
	}
	return c.AwaitInSync(ctx, offsetsTopic)
}

// withAdmin lends a new client, which has no memory of where groups used to be.
func withAdmin(c *cluster.Cluster, work func(*kadm.Client) error) error {
	client, err := c.NewClient()
	if err != nil {
		return err
	}
	defer client.Close()
	return work(kadm.NewClient(client))
}

// coordinators returns the groups of each broker, by its address.
func coordinators(ctx context.Context, c *cluster.Cluster, groups []string) (map[string][]string, error) {
	byAddr := map[string][]string{}
	return byAddr, withAdmin(c, func(admin *kadm.Client) error {
		found := admin.FindGroupCoordinators(ctx, groups...)
		if err := found.Error(); err != nil {
			return err
		}
		for group, coordinator := range found {
			addr := c.Brokers[coordinator.NodeID-1].Addr
			byAddr[addr] = append(byAddr[addr], group)
		}
		return nil
	})
}

// dialAndJoin is join on a new connection, which the caller must close.
func dialAndJoin(ctx context.Context, addr, group, topic string, partitions int32) (m *member, err error) {
	coordinator, err := dial(ctx, addr)
	if err != nil {
		return nil, err
	}
	if err := coordinator.during(ctx, func() (err error) {
		m, err = join(ctx, coordinator, group, topic, partitions)
		return err
	}); err != nil {
		coordinator.Close()
		return nil, err
	}
	return m, nil
}

// join makes a stable group whose member owns the first partitions of a topic.
func join(ctx context.Context, coordinator *connection, group, topic string, partitions int32) (*member, error) {
	subscription := kmsg.ConsumerMemberMetadata{Topics: []string{topic}}
	request := &kmsg.JoinGroupRequest{
		Version: 3, // the last in which a new member joins with one request
		Group:   group, SessionTimeoutMillis: int32(memberSession.Milliseconds()), RebalanceTimeoutMillis: 60_000, ProtocolType: "consumer",
		Protocols: []kmsg.JoinGroupRequestProtocol{{Name: "range", Metadata: subscription.AppendTo(nil)}},
	}
	var joined *kmsg.JoinGroupResponse
	// A coordinator that has just been elected may still be loading.
	if err := cluster.Await(ctx, func() (err error) {
		joined, err = call[*kmsg.JoinGroupResponse](coordinator, request)
		return errors.Join(err, kerr.ErrorForCode(joined.ErrorCode))
	}); err != nil {
		return nil, fmt.Errorf("join %s: %w", group, err)
	}

	owned, offsets := kmsg.ConsumerMemberAssignmentTopic{Topic: topic}, kmsg.OffsetCommitRequestTopic{Topic: topic}
	for partition := range partitions {
		owned.Partitions = append(owned.Partitions, partition)
		offsets.Partitions = append(offsets.Partitions, kmsg.OffsetCommitRequestTopicPartition{Partition: partition, LeaderEpoch: -1})
	}
	assignment := kmsg.ConsumerMemberAssignment{Topics: []kmsg.ConsumerMemberAssignmentTopic{owned}}
	synced, err := call[*kmsg.SyncGroupResponse](coordinator, &kmsg.SyncGroupRequest{
		Version: 3, Group: group, Generation: joined.Generation, MemberID: joined.MemberID,
		GroupAssignment: []kmsg.SyncGroupRequestGroupAssignment{{MemberID: joined.MemberID, MemberAssignment: assignment.AppendTo(nil)}},
	})
	if err = errors.Join(err, kerr.ErrorForCode(synced.ErrorCode)); err != nil {
		return nil, fmt.Errorf("sync %s: %w", group, err)
	}
	return &member{coordinator, kmsg.OffsetCommitRequest{
		Version: 9, Group: group, Generation: joined.Generation, MemberID: joined.MemberID, Topics: []kmsg.OffsetCommitRequestTopic{offsets},
	}}, nil
}

// over returns the same member on another connection.
func (m *member) over(other *connection) *member {
	twin := &member{other, m.commits}
	twin.commits.Topics = slices.Clone(m.commits.Topics)
	twin.commits.Topics[0].Partitions = slices.Clone(m.commits.Topics[0].Partitions)
	return twin
}

// commit advances each of the member's partitions by one, in one request.
func (m *member) commit() error {
	offsets := m.commits.Topics[0].Partitions
	for i := range offsets {
		offsets[i].Offset++
	}
	return m.commitAsIs()
}

// commitAt commits the same offset for each of the member's partitions.
func (m *member) commitAt(offset int64) error {
	offsets := m.commits.Topics[0].Partitions
	for i := range offsets {
		offsets[i].Offset = offset
	}
	return m.commitAsIs()
}

func (m *member) commitAsIs() error {
	response, err := call[*kmsg.OffsetCommitResponse](m.connection, &m.commits)
	if err != nil {
		return err
	}
	for _, partition := range response.Topics[0].Partitions {
		if err := kerr.ErrorForCode(partition.ErrorCode); err != nil {
			return fmt.Errorf("commit for %s: %w", m.commits.Group, err)
		}
	}
	return nil
}

// checkOffsets fails unless each group has the offsets that its member last committed.
func checkOffsets(ctx context.Context, c *cluster.Cluster, members ...*member) error {
	var groups []string
	for _, m := range members {
		groups = append(groups, m.commits.Group)
	}
	var fetched kadm.FetchOffsetsResponses
	if err := cluster.Await(ctx, func() error {
		return withAdmin(c, func(admin *kadm.Client) error {
			fetched = admin.FetchManyOffsets(ctx, groups...)
			return fetched.Error()
		})
	}); err != nil {
		return err
	}
	for _, m := range members {
		for _, sent := range m.commits.Topics[0].Partitions {
			if stored, _ := fetched[m.commits.Group].Fetched.Lookup(m.commits.Topics[0].Topic, sent.Partition); stored.At != sent.Offset {
				return fmt.Errorf("%s committed offset %d of partition %d, but has %d", m.commits.Group, sent.Offset, sent.Partition, stored.At)
			}
		}
	}
	return nil
}

func groupIDs(from, to int) []string {
	var ids []string
	for n := from; n < to; n++ {
		ids = append(ids, fmt.Sprintf("group-%05d", n))
	}
	return ids
}
