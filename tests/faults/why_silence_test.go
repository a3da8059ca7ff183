package faults_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/troupe/troupe/internal/why"
)

// crashing keeps an actor failing. Its wait to restart doubles each time, and soon outlasts a question.
func (r *rig) crashing(n id, actor string, ask question) question {
	return after(func() { r.crash(n, actor) }, ask)
}

func TestWhyTellsOfAClusterThatWasNeverFounded(t *testing.T) {
	t.Parallel()
	r := newRig(t, 3)
	r.launch(1, 2)
	for _, ask := range []question{firstPartition, why.Group, why.Transaction} {
		require.False(t, r.explained(ask, "any", "There is no metadata quorum: no broker that answers has joined a cluster.",
			"GAPS", "nothing more can be said.", "ADVICE", "Start every broker in --peers.").Healthy)
	}
}

func TestWhyTellsOfActorsThatWaitToRestart(t *testing.T) {
	r := startOneCoordinator(t)
	require.NoError(t, r.line(1).commit("g", 1))
	r.create("u", []id{1})
	r.leaveOpen("x", "u", 1)

	require.False(t, r.explained(r.crashing(1, `group "g"`, why.Group), "g", `The actor of group "g" on broker 1 is restarting, or is too busy to answer.`,
		"HISTORY", `group "g" restarts in … (panic: crash requested).`).Healthy)
	require.False(t, r.explained(r.crashing(1, `transaction "x"`, why.Transaction), "x", `The actor of transaction "x" on broker 1 is restarting, or is too busy to answer.`,
		"HISTORY", `transaction "x" restarts in … (panic: crash requested).`).Healthy)
	// Its coordinator knows of the transaction, though it cannot say so now.
	r.explained(r.crashing(1, `transaction "x"`, firstPartition), "u", "A transaction of producer … holds back", "GAPS", "some transaction coordinators do not answer")
	require.False(t, r.explained(r.crashing(1, "group shard 0", why.Group), "g", `The coordinator of group "g", broker 1, is still loading __consumer_offsets/0`).Healthy)
	require.False(t, r.explained(r.crashing(1, "replica t/0", firstPartition), "t",
		"t/0 serves nobody: its leader, broker 1, runs, but its replica has failed, and waits to restart (panic: crash requested). There is no other replica.",
		"ADVICE", "Look at the log and the disk of broker 1.").Healthy)
}

func TestWhyTellsOfAQuorumThatIsElecting(t *testing.T) {
	r := startRig(t, 1)
	r.create("t", []id{1})
	r.explained(r.crashing(1, "controller", firstPartition), "t", "The metadata quorum is electing a controller.")
}

func TestWhyTellsOfAFollowerThatIsCutOffOnlyFromItsLeader(t *testing.T) {
	r := startRig(t, 3, "broker.session.timeout.ms=1000")
	controller := r.controller()
	leader, follower := others(all, controller)[0], others(all, controller)[1]
	r.create("t", []id{leader, follower, controller})
	r.cut(follower, leader)
	r.write("t", "r0")
	require.False(t, r.explained(firstPartition, "t", "t/0 takes writes", "is out of sync: it runs, but is out of contact with the leader.",
		"HISTORY", follower.String()+" left the ISR", "ADVICE", "Check the link between the bus ports of brokers … and ….").Healthy)
}
