package faults_test

import (
	"context"
	"net"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
)

func TestAutomaticAndManualCommitsSurviveTheLossOfTheCoordinator(t *testing.T) {
	r := startGroupRig(t)
	first := r.coordinateOn(all...)
	type consumer struct {
		*kgo.Client
		options []kgo.Opt
		manual  bool
	}
	var losses atomic.Int32
	countLoss := func(_ context.Context, _ *kgo.Client, lost map[string][]int32) { losses.Add(int32(len(lost["t"]))) }
	consumers := map[string]*consumer{}
	for style, balancing := range map[string][]kgo.Opt{
		"eager":       {kgo.Balancers(kgo.RangeBalancer())},
		"cooperative": {kgo.Balancers(kgo.CooperativeStickyBalancer())},
		"consumer":    {kgo.Balancers(kgo.CooperativeStickyBalancer()), kgo.ServerSideBalancer()},
	} {
		for how, committing := range map[string][]kgo.Opt{
			"automatic": {kgo.GreedyAutoCommit(), kgo.AutoCommitInterval(100 * time.Millisecond)},
			"manual":    {kgo.DisableAutoCommit()},
		} {
			groupID := style + "-" + how
			c := &consumer{manual: how == "manual", options: slices.Concat(balancing, committing,
				[]kgo.Opt{kgo.ConsumerGroup(groupID), kgo.ConsumeTopics("t"), kgo.HeartbeatInterval(50 * time.Millisecond), kgo.Dialer(dialOrRetry)})}
			c.Client = r.client(append(c.options, kgo.OnPartitionsRevoked(countLoss), kgo.OnPartitionsLost(countLoss))...)
			consumers[groupID] = c
		}
	}
	// consume has every group read one new record, and waits for their commits.
	consume := func(coordinator *line, value string, offset int64) {
		r.write("t", value)
		for groupID, c := range consumers {
			fetches := c.PollFetches(r.ctx)
			require.NoError(t, fetches.Err(), groupID)
			require.Equal(t, value, string(fetches.Records()[0].Value), groupID)
			if c.manual {
				require.NoError(t, c.CommitUncommittedOffsets(r.ctx), groupID)
			}
		}
		for groupID := range consumers {
			r.eventually(groupID+" has committed", func() bool { return coordinator.awaitCommitted(groupID).offset == offset })
		}
	}
	consume(first, "before", 1)

	r.kill(1)
	successor := r.line(2)
	for groupID := range consumers {
		require.EqualValues(t, 1, successor.awaitCommitted(groupID).offset, groupID)
	}
	consume(successor, "after", 2)
	require.Zero(t, losses.Load(), "no consumer should have had to give up its partition")

	for _, c := range consumers {
		c.Close()
		c.Client = r.client(c.options...)
	}
	consume(successor, "for their next runs", 3)
}

// dialOrRetry turns a refused connection into an error that franz-go retries. Otherwise it
// gives up a group's session if it happens to pick the dead broker twice running to ask
// for the coordinator, which no broker can prevent.
func dialOrRetry(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, network, address)
	if err != nil {
		return nil, &net.OpError{Op: "dial", Net: network, Err: net.ErrClosed}
	}
	return conn, nil
}
