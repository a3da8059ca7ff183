package gateway

import (
	"fmt"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe/troupe/bus/buffer"
	"github.com/troupe/troupe/gateway/internal/admission"
)

// request is one frame from a client, from its arrival until it is answered.
type request struct {
	api      *api
	version  int16
	flexible bool
	// unframed marks a token of SASL's that came with no header.
	unframed      bool
	correlationID int32
	clientID      string
	// arrived is when its turn came to be read.
	arrived time.Time

	// size is the frame's, without its length prefix.
	size int
	// body is what follows the header, and lies in buffer.
	body   []byte
	buffer *buffer.Buffer
	// produce is a Produce request's body, parsed.
	produce produceRequest
	// load is what the request takes of its connection's window.
	load int

	// frame pays for the buffer, work for what is made of the request, and answer
	// for building a reply that may be far larger.
	frame, work, answer admission.Claim
	// borrowers counts those who use the buffer: the loans that have not ended, and
	// the gateway until it has started the request.
	borrowers atomic.Int32
	loans     []*loan
	// overdue is nil for a request that holds nothing of a budget once it has started.
	overdue *time.Timer

	task task
	// parties are kept while a trace runs, so that the reply can name them too.
	parties parties
}

// Refuse implements actors.Request. It ends a request that has not started.
func (r *request) Refuse() {
	r.leaveFrame()
	r.release()
}

// leaveFrame ends one borrower's use of the frame's memory.
func (r *request) leaveFrame() {
	if r.borrowers.Add(-1) == 0 {
		if r.buffer != nil {
			r.buffer.Recycle()
		}
		r.buffer, r.body = nil, nil
		r.frame.Release()
	}
}

// release gives back all but the frame.
func (r *request) release() {
	r.work.Release()
	r.answer.Release()
	if r.overdue != nil && r.borrowers.Load() == 0 {
		r.overdue.Stop()
	}
}

// parseHeader fills in the request from its frame. A client id equal to
// lastClientID shares its memory.
func (r *request) parseHeader(lastClientID string) error {
	in := kbin.Reader{Src: r.buffer.Bytes}
	in.Int16() // The key has been seen already.
	r.version, r.correlationID = in.Int16(), in.Int32()
	r.clientID = lastClientID
	if id := in.Span(max(int(in.Int16()), 0)); string(id) != lastClientID {
		r.clientID = string(id)
	}
	if !r.api.serves(r.version) && in.Ok() {
		if r.api.key == kmsg.ApiVersions {
			return nil // It is answered without a look at the rest.
		}
		return unsupported(r.api.key, r.version, r.clientID)
	}
	if r.flexible = r.api.flexible(r.version); r.flexible {
		kmsg.SkipTags(&in)
	}
	if !in.Ok() {
		return fmt.Errorf("the header of a %s request is malformed", apiName(r.api.key))
	}
	r.body = in.Src
	return nil
}

func (r *request) malformed() error {
	return fmt.Errorf("client %s sent a malformed %s request, version %d", quote(r.clientID), apiName(r.api.key), r.version)
}

func unsupported(key kmsg.Key, version int16, clientID string) error {
	return fmt.Errorf("client %s sent %s version %d, which this broker does not serve; ApiVersions lists what it does",
		quote(clientID), apiName(key), version)
}

// quote keeps a client's text short, on one line and free of control characters.
func quote(text string) string { return fmt.Sprintf("%.256q", text) }
