// Package throttle counts the bytes of clients that have quotas, and says how long each must wait.
//
// An account earns its rate, and can save up a burst. A request is never refused for its
// size: it runs the account into debt, and its client waits until that is paid off.
//
// It is not a supported API; only the root package is.
package throttle

import (
	"hash/maphash"
	"maps"
	"math"
	"sync"
	"time"

	"github.com/troupe/troupe/partitions/access"
)

const (
	// maxWait is the most that throttle_time_ms can say.
	maxWait = math.MaxInt32 * time.Millisecond
	// fewAccounts are never swept.
	fewAccounts = 1024
)

// Ledger holds a broker's accounts. It is safe for concurrent use.
type Ledger struct {
	burst time.Duration
	seed  maphash.Seed

	mu sync.Mutex
	// accounts goes by hash, since clients choose their ids, and those may be long.
	// One that is missing has saved all that it can.
	accounts map[uint64]account
	sweepAt  int
}

type account struct {
	// spent is how far the account was from a whole burst, in bytes, at a time.
	spent float64
	at    time.Time
	rate  access.Rate
}

func (a account) spentBy(now time.Time) float64 {
	return max(a.spent-float64(a.rate)*max(now.Sub(a.at).Seconds(), 0), 0)
}

// NewLedger takes the time for which an account can save up its rate.
func NewLedger(burst time.Duration) *Ledger {
	return &Ledger{burst: burst, seed: maphash.MakeSeed(), accounts: map[uint64]account{}, sweepAt: fewAccounts}
}

// Balance returns the bytes that may pass without a wait. A debt is negative.
func (l *Ledger) Balance(limit access.Limit, now time.Time) float64 {
	key := maphash.Comparable(l.seed, limit.Account)
	l.mu.Lock()
	defer l.mu.Unlock()
	return float64(limit.Rate)*l.burst.Seconds() - l.accounts[key].spentBy(now)
}

// Charge returns how long the client must wait, in whole milliseconds.
func (l *Ledger) Charge(limit access.Limit, bytes int, now time.Time) time.Duration {
	key := maphash.Comparable(l.seed, limit.Account)
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.accounts) >= l.sweepAt {
		maps.DeleteFunc(l.accounts, func(_ uint64, a account) bool { return a.spentBy(now) == 0 })
		l.sweepAt = max(2*len(l.accounts), fewAccounts)
	}
	was := l.accounts[key]
	if now.Before(was.at) {
		now = was.at // Another connection read the clock later, and came here first.
	}
	spent := was.spentBy(now) + float64(bytes)
	l.accounts[key] = account{spent, now, limit.Rate}
	seconds := min(max(spent/float64(limit.Rate)-l.burst.Seconds(), 0), maxWait.Seconds())
	return min(time.Duration(math.Ceil(seconds*1000))*time.Millisecond, maxWait)
}
