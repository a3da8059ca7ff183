package batch

import (
	"errors"
	"runtime"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/troupe/troupe/partitions/refusal"
)

// A few kilobytes can decompress to the limit, and keep a core and as much memory
// busy while they do. So a batch is first held to a usual ratio. One that passes
// it starts again in a queue of its own, where it delays only its like.
const (
	usualRatio = 16
	// usualBytes is what a batch of any size may decompress to.
	usualBytes = 1 << 20
	// maxUnusualWaiting bounds that queue, since each batch in it holds its request.
	maxUnusualWaiting = 32
)

var (
	// decoding holds a token for each decoder in use. Decoding is all computation,
	// so more at once would finish no sooner, and memory would grow with the
	// number of connections.
	decoding        = make(chan struct{}, runtime.GOMAXPROCS(0))
	unusualDecoding = make(chan struct{}, max(runtime.GOMAXPROCS(0)/4, 1))
	unusualWaiting  atomic.Int32

	errUnusual = errors.New("the batch cannot be checked at the usual pace")
	// errCrowded has a code that every producer retries.
	errCrowded = refusal.New(kerr.RequestTimedOut,
		"the batch is not stored: it grows over %d times in decompression, and %d such batches are waiting", usualRatio, maxUnusualWaiting)
)

// pace is how much a decoder may yield, and whose turn it waits for.
type pace struct {
	limit  int64
	tokens chan struct{}
	// tentative means that the limit is not the batch's true one.
	tentative bool
}

func usualPace(header Header, limit int64) pace {
	usual := max(usualBytes, usualRatio*int64(header.Size))
	return pace{limit: min(usual, limit), tokens: decoding, tentative: header.Codec != None && usual < limit}
}
