package controller

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/troupe/troupe/coordinator/controller/internal/quorum"
	"github.com/troupe/troupe/partitions/catalog"
)

func TestHowABrokerStarts(t *testing.T) {
	type answers = map[id]answer
	var (
		none, silent = answer{}, answer{err: errors.New("timeout")}
		inA, inB     = answer{cluster: "A"}, answer{cluster: "B"}
		member       = identity{Cluster: "A", Epoch: 5, Incarnations: []catalog.Incarnation{50, 60}}
		knowsOf      = func(epoch catalog.BrokerEpoch, incarnation catalog.Incarnation) answer {
			return answer{cluster: "A", ours: catalog.Broker{Epoch: epoch, Incarnation: incarnation}}
		}
	)
	for name, test := range map[string]struct {
		self      id
		stored    identity
		directory string
		answers   answers
		want      verdict
		refusal   string
	}{
		"alone, it founds":                           {self: 7, want: verdict{found: true}},
		"the lowest founds when all say none":        {self: 1, answers: answers{2: none, 3: none}, want: verdict{found: true}},
		"silence is not none":                        {self: 1, answers: answers{2: none, 3: silent}, want: verdict{await: "broker 3 (timeout) to say whether a cluster exists"}},
		"the others wait for the lowest":             {self: 2, answers: answers{1: none, 3: none}, want: verdict{await: "broker 1, the lowest id, to found the cluster"}},
		"wiped, the lowest joins on one word":        {self: 1, answers: answers{2: silent, 3: inA}, want: verdict{join: "A"}},
		"peers that disagree are awaited":            {self: 1, answers: answers{2: inA, 3: inB}, want: verdict{await: "the peers to agree: they belong to different clusters"}},
		"a member needs no answer":                   {self: 1, stored: member, answers: answers{2: silent, 3: silent}},
		"a member ignores one stranger":              {self: 1, stored: member, answers: answers{2: inA, 3: inB}},
		"a member ignores a peer that is behind":     {self: 1, stored: member, answers: answers{2: knowsOf(4, 40)}},
		"a start that was cut short is no backup":    {self: 1, stored: member, answers: answers{2: knowsOf(6, 60)}},
		"a restored backup joins anew":               {self: 1, stored: member, answers: answers{2: knowsOf(7, 70)}, want: verdict{join: "A"}},
		"with its store lost it never founds":        {self: 1, directory: "A", answers: answers{2: none, 3: none}, want: verdict{join: "A"}},
		"with its store lost and no peer it refuses": {self: 1, directory: "A", refusal: "has lost its metadata.db"},
		"among strangers it refuses":                 {self: 1, stored: member, answers: answers{2: inB, 3: inB}, refusal: "brokers 2 and 3 are in cluster B"},
	} {
		got := judge(test.self, test.stored, test.directory, test.answers)
		if test.refusal != "" {
			require.ErrorContains(t, got.err, test.refusal, name)
		} else {
			require.Equal(t, test.want, got, name)
		}
	}
}

func TestNewClusterServesOnlyOnceItsFoundersAllVote(t *testing.T) {
	c := newCluster(t, 3)
	for voters, want := range map[int]int{2: 3, 3: 0} {
		round := c.begin(c.catalog, c.contacts, c.now)
		round.draft.SetCluster(catalog.Cluster{Founders: 3})
		round.voters = make(ids, voters)
		round.completeFounding()
		require.Equal(t, want, round.draft.Cluster.Founders)
	}
}

func (c *cluster) raftID(n id) quorum.ID { return quorum.ID(c.catalog.Broker(n).RaftID) }

// seat takes every step that the quorum is due, with broker 1 leading it.
func (c *cluster) seat(members []quorum.Member, caughtUp bool) (_ []quorum.Member, steps []string) {
	for {
		next := nextMembershipStep(c.catalog, c.raftID(1), members)
		if next == nil {
			return members, steps
		}
		var changed []quorum.Member
		for _, member := range members {
			if member.ID != next.id {
				changed = append(changed, member)
			}
		}
		if next.step != quorum.Remove {
			changed = append(changed, quorum.Member{ID: next.id, Voter: next.step == quorum.Promote, CaughtUp: caughtUp})
		}
		members, steps = changed, append(steps, next.decision.Detail)
	}
}

func (c *cluster) founder() []quorum.Member { return []quorum.Member{{ID: c.raftID(1), Voter: true}} }

func TestOnlyFiveBrokersVoteAndNoneThatIsBehindOrFenced(t *testing.T) {
	c := newCluster(t, 7)
	members, _ := c.seat(c.founder(), false)
	require.Len(t, members, 7)
	require.Equal(t, c.founder(), voters(members))

	c.kill(2)
	members, _ = c.seat(c.founder(), true)
	var voting ids
	for _, voter := range voters(members) {
		voting = append(voting, brokerOf(voter.ID))
	}
	require.Equal(t, ids{1, 3, 4, 5, 6}, voting)
}

func TestWipedVoterIsRemovedBeforeItsSuccessorJoins(t *testing.T) {
	c := newCluster(t, 3)
	members, _ := c.seat(c.founder(), true)
	c.start(3, wiped)
	_, steps := c.seat(members, true)
	require.Equal(t, []string{
		"broker 3 loses its old place in the metadata quorum",
		"broker 3 joins the metadata quorum as a learner",
		"broker 3 becomes a voter",
	}, steps)
}
