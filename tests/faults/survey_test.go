package faults_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/troupe/troupe/internal/inspect"
)

// survey asks until the cluster is as wanted.
func (r *rig) survey(what string, q inspect.Query, wanted func(*inspect.Cluster) bool) (cluster *inspect.Cluster) {
	r.t.Helper()
	r.eventually(what, func() bool {
		var err error
		cluster, err = inspect.Survey(r.ctx, r.options[r.ids()[0]].Bus, q)
		return err == nil && wanted(cluster)
	})
	return cluster
}

func findActor(tree []inspect.Actor, path ...string) *inspect.Actor {
	at := slices.IndexFunc(tree, func(a inspect.Actor) bool { return a.Name == path[0] })
	switch {
	case at < 0:
		return nil
	case len(path) == 1:
		return &tree[at]
	}
	return findActor(tree[at].Children, path[1:]...)
}

func TestSurveyShowsLogsLagActorsAndSilence(t *testing.T) {
	r := startRig(t, 3, "offsets.topic.num.partitions=3")
	r.create("t", all)
	r.write("t", "r0", "r1", "r2")
	var offsets kadm.Offsets
	offsets.AddOffset("t", 0, 1, -1)
	require.NoError(t, kadm.NewClient(r.client()).CommitAllOffsets(r.ctx, "g\xff", offsets))
	r.crash(2, "replica t/0")

	name := inspect.PartitionName{Topic: "t"}
	c := r.survey("the restart shows", inspect.Query{Actors: true, AllGroups: true}, func(c *inspect.Cluster) bool {
		actor := findActor(c.Broker(2).Actors, "partitions", "replica t/0")
		return actor != nil && actor.Restarts == 1 && !actor.Down && len(c.Groups) == 1 && !c.Groups[0].Silent &&
			!slices.ContainsFunc(c.Partition(name).Replicas, func(r inspect.Replica) bool { return r.End != 3 })
	})
	require.Equal(t, "panic: crash requested", findActor(c.Broker(2).Actors, "partitions", "replica t/0").LastFailure)
	require.Equal(t, all, c.Quorum.Voters)
	require.Equal(t, []inspect.Position{{Topic: "t", Committed: 1, Lag: 2}}, c.Group("g\xff").Positions)
	coordinator := c.Groups[0].Coordinator
	require.Empty(t, r.survey("it answers", inspect.Query{AllGroups: true, Coordinators: others(all, coordinator)}, func(*inspect.Cluster) bool { return true }).Groups)
	c = r.survey("a named group is found", inspect.Query{Groups: []string{"g\xff"}}, func(c *inspect.Cluster) bool {
		return len(c.Groups) == 1 && len(c.Groups[0].Positions) == 1 && c.Groups[0].Positions[0].Lag == 2
	})
	require.Len(t, c.Partitions, 2, "its topic's, and its coordinator's")

	// A broker that cannot join still tells what it last knew.
	r.kill(all...)
	r.launch(1)
	c = r.survey("the catalog is read", inspect.Query{AllPartitions: true}, func(c *inspect.Cluster) bool { return c.Partition(name) != nil })
	require.True(t, c.Quorum.Lost)
	require.False(t, c.Broker(1).Serving)
	require.Empty(t, c.Broker(1).Silence)
	require.Equal(t, "nothing listens at "+r.options[2].Bus, c.Broker(2).Silence)
	require.EqualValues(t, -1, c.Partition(name).HighWatermark)
}
