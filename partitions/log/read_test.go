package log

import (
	"bytes"
	"io"
	"math"
	"net"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/troupe/troupe/partitions/batch"
	"github.com/troupe/troupe/partitions/batch/batchtest"
)

func TestReadReturnsWholeBatchesWithinItsLimits(t *testing.T) {
	onBoth(t, func(t *testing.T, h *harness) {
		h.fill(18)
		for _, base := range []batch.Offset{0, 10} { // By the index, and by the ring.
			require.Equal(t, run(base+2, base+6, 0), h.bytesOf(h.region(base+2, base+6, math.MaxInt)))
			require.Equal(t, run(base+2, base+7, 0), h.bytesOf(h.region(base+2, noLimit, 6*recordBatchSize-1)))
			require.Equal(t, run(base+2, base+3, 0), h.bytesOf(h.region(base+2, noLimit, 1)))
		}
		require.EqualValues(t, 10, h.region(2, noLimit, math.MaxInt).EndOffset())
		require.Zero(t, h.region(18, noLimit, math.MaxInt).Size())
		require.Zero(t, h.region(5, 5, math.MaxInt).Size())
	})
}

func TestReadNearTheTailNeedsNoIO(t *testing.T) {
	h := inMemory(t)
	h.settings.SegmentBytes = 1 << 20
	h.fill(1000)
	region := h.region(900, 950, 20*recordBatchSize)
	require.Zero(t, h.memory.BytesRead())
	require.Equal(t, run(900, 920, 0), h.bytesOf(region))
	require.Equal(t, run(100, 120, 0), h.bytesOf(h.region(100, 950, 20*recordBatchSize)))
}

func TestReadInAGapMovesOnToTheNextBatch(t *testing.T) {
	h := inMemory(t)
	h.fill(1)
	require.NoError(t, h.AppendReplicated(slices.Concat(run(5, 14, 0), run(20, 21, 0)), Gaps{Below: 21}, h.now))
	require.Equal(t, run(5, 6, 0), h.bytesOf(h.region(2, noLimit, 1)))
	require.Equal(t, run(20, 21, 0), h.bytesOf(h.region(15, noLimit, 1)))
}

func TestPrefixMayCutABatch(t *testing.T) {
	h := inMemory(t)
	h.fill(3)
	whole := h.region(0, noLimit, math.MaxInt)
	require.Equal(t, whole, whole.Prefix(math.MaxInt))
	cut := whole.Prefix(recordBatchSize + 5)
	require.Equal(t, run(0, 3, 0)[:recordBatchSize+5], h.bytesOf(cut))
	require.EqualValues(t, 1, cut.EndOffset())
	n, err := cut.ReadAt(make([]byte, 10), int64(recordBatchSize))
	require.Equal(t, 5, n)
	require.ErrorIs(t, err, io.EOF)
}

func TestARegionGoesStaleOnlyWhenItsRecordsGo(t *testing.T) {
	onBoth(t, func(t *testing.T, h *harness) {
		h.fill(8)
		kept, cut := h.region(0, 4, math.MaxInt), h.region(2, 5, math.MaxInt)
		require.NoError(t, h.Truncate(6, h.now))
		require.NoError(t, h.Truncate(4, h.now))
		h.epoch++
		h.fill(4)
		_, err := cut.ReadAt(make([]byte, 1), 0)
		require.ErrorIs(t, err, ErrStale)
		require.Equal(t, run(0, 4, 0), h.bytesOf(kept))
		h.restart()
		_, err = kept.WriteTo(io.Discard)
		require.ErrorIs(t, err, ErrStale)
	})
}

func TestTimeLookupsAreExactInsideACompressedBatch(t *testing.T) {
	onBoth(t, func(t *testing.T, h *harness) {
		h.epoch = 3
		h.add(batchtest.Spec{Values: make([]string, 5), Timestamps: []batch.Timestamp{2, 4, 8, 8, 6}, Codec: batch.Zstd})
		found, _, err := h.FirstAtOrAfter(3, noLimit)
		require.NoError(t, err)
		require.Equal(t, Found{Offset: 1, Timestamp: 4, Epoch: 3}, found)
		found, _, err = h.MaxTimestamp(noLimit)
		require.NoError(t, err)
		require.Equal(t, Found{Offset: 2, Timestamp: 8, Epoch: 3}, found)
		_, ok, err := h.FirstAtOrAfter(9, noLimit)
		require.NoError(t, err)
		require.False(t, ok)
	})
}

// loopback returns a TCP pair whose buffers hold far less than largeRegion.
func loopback(t *testing.T) (sender, receiver *net.TCPConn) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	require.NoError(t, err)
	defer listener.Close()
	receiver, err = net.DialTCP("tcp", nil, listener.Addr().(*net.TCPAddr))
	require.NoError(t, err)
	sender, err = listener.AcceptTCP()
	require.NoError(t, err)
	t.Cleanup(func() { sender.Close(); receiver.Close() })
	require.NoError(t, sender.SetWriteBuffer(128<<10))
	require.NoError(t, receiver.SetReadBuffer(128<<10))
	return sender, receiver
}

func largeRegion(h *harness) Region {
	appendNext, _ := steadyAppender(h, 100_000)
	repeat(40, appendNext)
	return h.region(1, noLimit, math.MaxInt)
}

func send(region Region, sender *net.TCPConn) <-chan error {
	done := make(chan error, 1)
	go func() {
		defer sender.Close()
		_, err := region.WriteTo(sender)
		done <- err
	}()
	return done
}

func TestTwoSocketsGetOneRegionWhileOneStalls(t *testing.T) {
	onBoth(t, func(t *testing.T, h *harness) {
		region := largeRegion(h)
		stalledSender, stalled := loopback(t)
		promptSender, prompt := loopback(t)
		stalledDone, promptDone := send(region, stalledSender), send(region, promptSender)
		for _, receiver := range []*net.TCPConn{prompt, stalled} {
			got, err := io.ReadAll(receiver)
			require.NoError(t, err)
			require.True(t, bytes.Equal(h.bytesOf(region), got))
		}
		require.NoError(t, <-promptDone)
		require.NoError(t, <-stalledDone)
	})
}

func TestASendKeepsToItsDeadline(t *testing.T) {
	h := onDisk(t)
	sender, _ := loopback(t)
	region := largeRegion(h)
	require.NoError(t, sender.SetWriteDeadline(time.Now().Add(20*time.Millisecond)))
	require.ErrorIs(t, <-send(region, sender), os.ErrDeadlineExceeded)
}

func TestARegionThatGoesStaleInMidSendNeverArrivesWhole(t *testing.T) {
	for _, refill := range []int{0, 20} {
		onBoth(t, func(t *testing.T, h *harness) {
			region := largeRegion(h)
			sender, receiver := loopback(t)
			done := send(region, sender)
			_, err := io.ReadFull(receiver, make([]byte, 1))
			require.NoError(t, err)
			require.NoError(t, h.Truncate(30, h.now))
			appendNext, _ := steadyAppender(h, 100_000)
			repeat(refill, appendNext)
			rest, err := io.Copy(io.Discard, receiver)
			require.NoError(t, err)
			require.Less(t, 1+int(rest), region.Size())
			require.ErrorIs(t, <-done, ErrStale)
		})
	}
}
