package admission

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

// attempt runs a step that may block, and returns a way to ask whether it is over.
func attempt(step func() error) (finished func() bool) {
	result := make(chan error, 1)
	go func() { result <- step() }()
	return func() bool {
		synctest.Wait()
		return len(result) == 1
	}
}

func take(ctx context.Context, budget *Budget, claim *Claim, bytes int) func() bool {
	finished := attempt(func() error { return budget.Take(ctx, claim, bytes) })
	synctest.Wait()
	return finished
}

func TestFullBudgetAdmitsSmallClaimsInOrderOfArrival(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		budget := NewBudget(100)
		var first, larger, smaller Claim
		require.True(t, take(t.Context(), budget, &first, 100)())
		require.False(t, budget.Contended())
		largerIn, smallerIn := take(t.Context(), budget, &larger, 500), take(t.Context(), budget, &smaller, 1)
		require.False(t, largerIn())
		require.True(t, budget.Contended())

		first.Release()
		first.Release()
		require.True(t, largerIn())
		require.False(t, smallerIn())
		larger.Release()
		require.True(t, smallerIn())
		smaller.Release()
		require.Zero(t, budget.used)
	})
}

func TestSmallClaimsPassALargeOneButNotForEver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		budget, holder := NewBudget(1), new(Claim)
		require.NoError(t, budget.Take(t.Context(), holder, 1))
		largeIn := take(t.Context(), budget, new(Claim), 10*leastTurn)
		passed := 0
		for ; !largeIn(); passed++ {
			require.Less(t, passed, 25)
			next := new(Claim)
			take(t.Context(), budget, next, leastTurn)
			holder.Release()
			holder = next
		}
		require.GreaterOrEqual(t, passed, 10)
	})
}

func TestAdoptedClaimFreesItsFirstBudgetWhileTheSecondHasRoom(t *testing.T) {
	first, second := NewBudget(100), NewBudget(10)
	var a, b Claim
	first.Charge(&a, 60)
	first.Charge(&b, 70)
	second.Adopt(&a)
	second.Adopt(&b)
	require.Equal(t, []int64{70, 60}, []int64{first.used, second.used})
	a.Release()
	b.Release()
	second.Adopt(&b)
	first.Charge(&a, 5) // It comes after the release.
	require.Equal(t, []int64{0, 0}, []int64{first.used, second.used})
}

func TestShelfPushesOffWhatHasBeenThereLongest(t *testing.T) {
	const unit = 2 * Allowance
	shelf, evicted := NewShelf(3*unit), ""
	items := map[string]*Item{}
	for _, name := range []string{"a", "b", "c", "d", "small"} {
		items[name] = &Item{Evict: func() { evicted += name }}
	}
	shelf.Hold(items["small"], Allowance)
	for _, name := range []string{"a", "b", "c", "b"} {
		shelf.Hold(items[name], unit)
	}
	shelf.Hold(items["a"], 0)
	shelf.Hold(items["a"], unit)
	require.Empty(t, evicted)
	shelf.Hold(items["d"], 10*unit)
	require.Equal(t, "bca", evicted)
	shelf.Hold(items["b"], 0)
	shelf.Hold(items["d"], 0)
	require.Zero(t, shelf.used)
}

func TestDoorLeavesDescriptorsForTheLogs(t *testing.T) {
	door := NewDoor(100, 100, 6)
	for _, host := range []string{"a", "b", "c"} {
		require.NoError(t, door.Enter(host))
	}
	require.ErrorContains(t, door.Enter("d"), "ulimit -n")
	door.Leave("a")
	require.NoError(t, door.Enter("d"))
	require.Equal(t, 20_000-reservedFiles, NewDoor(50_000, 100, 20_000).limit)
}

func TestWaiterThatGivesUpTakesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		budget := NewBudget(10)
		var holder, waiter Claim
		require.NoError(t, budget.Take(t.Context(), &holder, 10))
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		require.ErrorIs(t, budget.Take(ctx, &waiter, 5), context.Canceled)
		require.False(t, budget.Contended())
		holder.Release()
		require.Zero(t, budget.used)
	})
}

func TestNegativeLimitIsNoLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		budget := NewBudget(-1)
		require.True(t, take(t.Context(), budget, new(Claim), 1<<30)())
		require.True(t, take(t.Context(), budget, new(Claim), 1<<30)())
	})
}

func TestWindowHoldsBackWhatMayNotRunYet(t *testing.T) {
	type entry struct {
		bytes  int
		shared bool
	}
	for name, test := range map[string]struct {
		inside entry
		times  int
		reply  int
		next   entry
	}{
		"a lone request after a shared one": {inside: entry{1, true}, times: 1, next: entry{1, false}},
		"a shared request after a lone one": {inside: entry{1, false}, times: 1, next: entry{1, true}},
		"too many requests":                 {inside: entry{1, true}, times: WindowRequests, next: entry{1, true}},
		"too many bytes":                    {inside: entry{1, true}, times: 1, next: entry{WindowBytes, true}},
		"unwritten replies":                 {inside: entry{1, true}, times: 1, reply: WindowBytes, next: entry{1, true}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				window := NewWindow()
				for range test.times {
					require.NoError(t, window.Enter(t.Context(), test.inside.bytes, test.inside.shared))
				}
				window.Grow(test.reply)
				entered := attempt(func() error { return window.Enter(t.Context(), test.next.bytes, test.next.shared) })
				require.False(t, entered())
				window.Leave(Load{Requests: 1, Bytes: test.inside.bytes + test.reply})
				require.True(t, entered())
			})
		})
	}
}

func TestRestingWindowHoldsBackOneRequest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		window, until := NewWindow(), time.Now().Add(time.Second)
		window.Rest(until)
		for range 2 {
			require.NoError(t, window.Enter(t.Context(), 1, true))
			require.Zero(t, time.Since(until))
		}
	})
}
