package throttle

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/troupe/troupe/partitions/access"
)

func limitOf(user string, rate access.Rate) access.Limit {
	return access.Limit{Account: access.Account{Entity: access.Entity{User: access.Selector{Scope: access.Named, Name: user}}}, Rate: rate}
}

func TestClientsThatWaitAsToldGetTheRateBetweenThem(t *testing.T) {
	ledger, limit, start := NewLedger(10*time.Second), limitOf("alice", 1000), time.Unix(0, 0)
	require.Zero(t, ledger.Charge(limit, 10_000, start), "the burst is free")
	next, sent := [3]time.Time{start, start, start}, 0
	for i := 0; next[i].Sub(start) < 100*time.Second; i = (i + 1) % len(next) {
		next[i], sent = next[i].Add(ledger.Charge(limit, 250, next[i])), sent+250
	}
	require.InDelta(t, 100_000, sent, 750)
	require.EqualValues(t, 10_000, ledger.Balance(limit, start.Add(time.Hour)), "no more than the burst is saved")
}

func TestAWaitFitsTheProtocol(t *testing.T) {
	require.Equal(t, maxWait, NewLedger(time.Second).Charge(limitOf("alice", 1), 1<<40, time.Unix(0, 0)))
}

func TestOnlyAccountsThatHaveRecoveredAreForgotten(t *testing.T) {
	ledger, debtor, now := NewLedger(time.Second), limitOf("debtor", 1), time.Unix(0, 0)
	ledger.Charge(debtor, 1000, now)
	for i := range 5 * fewAccounts {
		now = now.Add(time.Millisecond)
		ledger.Charge(limitOf(fmt.Sprint(i), 1000), 1, now)
	}
	require.LessOrEqual(t, len(ledger.accounts), fewAccounts)
	require.Negative(t, ledger.Balance(debtor, now))
}
