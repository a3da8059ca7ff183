package batch

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/troupe/troupe/partitions/config"
)

func TestCrowdOfUnusualBatchesHoldsUpNoUsualOne(t *testing.T) {
	broker, _, err := config.NewBroker(nil, 1)
	require.NoError(t, err)
	admit := func(codec Codec, size int) error {
		plain := Build([]Record{{Value: make([]byte, size)}}, NoProducer, 0)
		compressed, err := plain.rewrite(codec, pace{}, 1<<20)
		require.NoError(t, err)
		_, err = Admit(compressed, broker.Topic(nil), time.Now())
		return err
	}
	for _, codec := range []Codec{Gzip, Snappy, LZ4, Zstd} {
		require.NoError(t, admit(codec, 2*usualBytes), codec)

		unusualWaiting.Add(maxUnusualWaiting)
		crowded, usual := admit(codec, 2*usualBytes), admit(codec, usualBytes/2)
		unusualWaiting.Add(-maxUnusualWaiting)
		require.ErrorIs(t, crowded, kerr.RequestTimedOut, codec)
		require.NoError(t, usual, codec)
	}
}
