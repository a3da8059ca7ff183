package access

import (
	"math"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestTheMostSpecificQuotaHoldsInKafkasOrder(t *testing.T) {
	user, client, each, shared := Selector{Named, "alice"}, Selector{Named, "app"}, Selector{Scope: Each}, Selector{}
	order := []struct{ quota, account Entity }{
		{Entity{user, client}, Entity{user, client}}, {Entity{user, each}, Entity{user, client}}, {Entity{user, shared}, Entity{user, shared}},
		{Entity{each, client}, Entity{user, client}}, {Entity{each, each}, Entity{user, client}}, {Entity{each, shared}, Entity{user, shared}},
		{Entity{shared, client}, Entity{shared, client}}, {Entity{shared, each}, Entity{shared, client}},
	}
	var quotas Quotas
	for i, level := range order {
		quotas = quotas.With(Quota{level.quota, Rates{Produced: Rate(i + 1)}})
	}
	for i, level := range order {
		limit, _ := quotas.LimitOf("User:alice", "app", Produced)
		require.Equal(t, Limit{Account{level.account, Produced}, Rate(i + 1)}, limit)
		_, limited := quotas.LimitOf("User:alice", "app", Fetched)
		require.False(t, limited)
		quotas = quotas.With(Quota{Entity: level.quota})
	}
	require.Equal(t, Quotas{}, quotas)
}

func TestARateIsAWholePositiveNumber(t *testing.T) {
	require.NoError(t, Rate(1).Validate())
	for _, rate := range []float64{0, -1, 1.5, 1e30, math.NaN(), math.Inf(1)} {
		require.Error(t, Rate(rate).Validate(), rate)
	}
}
