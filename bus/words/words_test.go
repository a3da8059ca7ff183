package words_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/troupe/troupe/bus"
	"github.com/troupe/troupe/bus/words"
)

func TestADurationLosesOnlyItsTrailingZeroUnits(t *testing.T) {
	for _, text := range []string{"0s", "300ms", "10s", "1m30s", "10m", "1h10m", "1h0m5s", "24h"} {
		d, err := time.ParseDuration(text)
		require.NoError(t, err)
		require.Equal(t, text, words.Duration(d))
	}
}

func TestBrokersAgreeWithTheirNumber(t *testing.T) {
	for text, ids := range map[string][]bus.NodeID{"no broker": nil, "broker 2": {2}, "brokers 1 and 3": {3, 1}, "brokers 1, 2 and 10": {10, 1, 2}} {
		require.Equal(t, text, words.Brokers(ids))
	}
}
