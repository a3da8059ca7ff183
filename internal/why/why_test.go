package why

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/troupe/troupe/coordinator/group/report"
	"github.com/troupe/troupe/coordinator/shard"
	"github.com/troupe/troupe/internal/inspect"
	"github.com/troupe/troupe/partitions/batch"
	"github.com/troupe/troupe/partitions/log"
	"github.com/troupe/troupe/partitions/replica"
)

// tests/faults causes each situation on real brokers. These need a clock or an order that a test cannot set there.

var noon = time.Date(2026, 3, 1, 12, 0, 0, 0, time.Local)

func quiet() *inspect.Cluster {
	return &inspect.Cluster{Time: noon, Quorum: inspect.Quorum{Controller: 1}}
}

func TestAMemberIsNamedBeforeItsSessionRunsOut(t *testing.T) {
	member := func(client string, silent time.Duration) report.Member {
		return report.Member{ID: "m", Client: shard.Client{ID: client, Host: "/h"}, SessionTimeout: 45 * time.Second, Heard: noon.Add(-silent)}
	}
	e := explain(quiet())
	e.membership(&inspect.Group{ID: "g", State: "Stable", Report: report.Group{Members: []report.Member{member("well", 3*time.Second), member("gone", 30*time.Second)}}})
	require.False(t, e.Healthy)
	require.Equal(t, []string{`Client "gone" (member "m" at h) still holds its partitions, and has sent no heartbeat for 30s. ` +
		"It is dropped at 12:00:15, when session.timeout.ms (45s) runs out."}, e.Findings[1:])
}

func TestATransactionHangsOnlyIfItsIDWasLookedFor(t *testing.T) {
	leader := &replica.Report{Open: []log.ProducerState{{Producer: batch.Producer{ID: 7}}}}
	p := &inspect.Partition{Topic: "t", Leader: 1, HighWatermark: 5, Replicas: []inspect.Replica{{Broker: 1, Report: leader}}}
	for sought, hangs := range map[batch.ProducerID]bool{6: false, 7: true} {
		e := explain(quiet())
		e.cluster.Sought = []batch.ProducerID{sought}
		e.heldReaders(p)
		require.Equal(t, hangs, strings.Contains(e.Findings[0], "hangs"))
		require.Equal(t, hangs, len(e.Advice) > 0)
	}
}

func TestANameInACommandStaysOneArgument(t *testing.T) {
	for name, written := range map[string]string{
		"etl-1": "etl-1", "a b": "'a b'", "$HOME": "'$HOME'", "it's": "ID", "a`b": "ID", "a\nb": "ID", "--json": "ID", "": "ID",
	} {
		require.Equal(t, written, argument(name, "ID"))
	}
}

func TestATimeOfAnotherDayHasItsDate(t *testing.T) {
	e := explain(quiet())
	require.Equal(t, "01:00:00", e.clock(noon.Add(-11*time.Hour)))
	require.Equal(t, "2026-02-28 23:00:00", e.clock(noon.Add(-13*time.Hour)))
}
