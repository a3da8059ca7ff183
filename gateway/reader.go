package gateway

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe/troupe/bus/buffer"
	"github.com/troupe/troupe/gateway/internal/admission"
	"github.com/troupe/troupe/gateway/internal/sasl"
	"github.com/troupe/troupe/partitions/config"
)

const (
	lengthSize = 4
	// minFrame is a header with no client id.
	minFrame = 10
	// readAhead is all the memory that a connection has before it is admitted.
	readAhead = 8 << 10
	// firstStep is the largest frame that is familiar on a new connection, and the
	// first buffer for any that is not.
	firstStep = 32 << 10
	// growth is how many times larger each buffer is than the last.
	growth = 8
	// arrivalPatience is how long a quarter of a frame may take to arrive while
	// other frames wait for its memory.
	arrivalPatience = 2 * time.Second
	// silencePatience is how long a frame may get no byte at all while a crowd waits.
	// If the crowd stalls too, this is the pace at which its queue moves.
	silencePatience = 250 * time.Millisecond
)

// reader cuts a connection's bytes into requests. It stops reading while the
// connection's window, or the budget that a frame needs, is full.
//
// A frame is charged whole, so that one which has begun can always finish. But its
// length is only a claim, so unless it is familiar its buffer grows with the bytes
// that come. In steady use each frame is read straight into its place.
type reader struct {
	in *bufio.Reader
	// setDeadline is for reads of in.
	setDeadline func(time.Time) error
	apis        []api
	maxFrame    int
	window      *admission.Window
	memory      *memory
	protocol    config.Protocol
	// session is nil on a listener without SASL. While loggingIn, it belongs to the last request.
	session   *sasl.Session
	loggingIn bool
	// debt is how long a producer must wait for its quota. It is asked of the first Produce, and is nil afterwards.
	debt func(clientID string) time.Duration

	largestFrame int
	lastClientID string
	// dense means that the last Produce cost more for its entries than for its bytes.
	// The next is likely to wait for the same reason, and must not do so among familiar frames.
	dense bool
}

// next returns the next request, whole and admitted.
func (d *reader) next(ctx context.Context) (*request, error) {
	if d.session != nil {
		return d.nextInSession(ctx)
	}
	return d.nextRequest(ctx)
}

func (d *reader) nextRequest(ctx context.Context) (*request, error) {
	found, size, err := d.inspect()
	if err != nil {
		return nil, err
	}
	if found.key == kmsg.Produce && d.debt != nil {
		if err := d.inheritDebt(size); err != nil {
			return nil, err
		}
	}
	if err := d.window.Enter(ctx, size, found.pipelined()); err != nil {
		return nil, err
	}
	r := &request{api: found, size: size, load: size, arrived: time.Now()}
	r.borrowers.Store(1)
	if err := d.admit(ctx, r); err != nil {
		r.Refuse()
		return nil, err
	}
	d.largestFrame, d.lastClientID = max(d.largestFrame, size), r.clientID
	return r, nil
}

// admit reads a request, and charges for all that it will cost.
func (d *reader) admit(ctx context.Context, r *request) error {
	budget, err := d.receive(ctx, r)
	if err != nil {
		return err
	}
	if err := r.parseHeader(d.lastClientID); err != nil {
		return err
	}
	switch {
	case r.api.pipelined():
		return d.admitProduce(ctx, r, budget)
	case d.session != nil && !d.session.LoggedIn():
		// loginFrame bounds it. With a share of a budget, strangers could hold up those who have logged in.
	case r.costlyToDecode():
		return d.memory.decoded.Take(ctx, &r.work, r.size*decodeCost)
	}
	return nil
}

// admitProduce has a dense request wait before it is parsed, since that makes it
// several times its size.
func (d *reader) admitProduce(ctx context.Context, r *request, budget *admission.Budget) (err error) {
	r.produce, err = parseProduce(r, min(max(freeWork, r.size)/produceEntryCost, maxProduceEntries))
	if d.dense = errors.Is(err, errManyEntries); d.dense {
		if budget != d.memory.unwieldyFrames {
			d.memory.overdue.Adopt(&r.frame) // It must not wait among ordinary frames.
		}
		budget = d.memory.decoded
		var most admission.Claim
		defer most.Release()
		if err = budget.Take(ctx, &most, min(r.size, maxProduceEntries)*produceEntryCost); err == nil {
			r.produce, err = parseProduce(r, maxProduceEntries)
		}
	}
	if err != nil {
		return err
	}
	cost := r.produce.entries * produceEntryCost
	budget.Charge(&r.work, cost)
	d.window.Grow(cost)
	r.load += cost
	return nil
}

func (r *request) costlyToDecode() bool { return r.size*decodeCost > freeWork }

// inspect judges the next frame by its length and key, allocating nothing.
func (d *reader) inspect() (found *api, size int, err error) {
	start, size, err := d.peekLength()
	if err != nil {
		return nil, 0, err
	}
	if size < minFrame || size > d.maxFrame {
		return nil, 0, d.badLength(start, size)
	}
	if start, err = d.in.Peek(lengthSize + minFrame); err != nil {
		return nil, 0, truncated(err, size)
	}
	key := kmsg.Key(binary.BigEndian.Uint16(start[lengthSize:]))
	if err := d.checkSession(key, size); err != nil {
		return nil, 0, err
	}
	switch found = findAPI(d.apis, key); {
	case found == nil:
		return nil, 0, d.unknownKey(key, size)
	case size > found.maxFrame:
		return nil, 0, fmt.Errorf("a %s request of %d bytes is over that API's limit of %d; ask for less at a time",
			apiName(key), size, found.maxFrame)
	}
	return found, size, nil
}

func (d *reader) peekLength() (start []byte, size int, err error) {
	if start, err = d.in.Peek(lengthSize); err != nil {
		return nil, 0, err
	}
	return start, int(int32(binary.BigEndian.Uint32(start))), nil
}

var httpMethods = []string{"GET ", "HEAD", "POST", "PUT ", "DELE", "OPTI", "PATC", "CONN", "PRI "}

func (d *reader) badLength(start []byte, size int) error {
	const tlsHandshake, tlsMajorVersion = 0x16, 0x03
	switch {
	case start[0] == tlsHandshake && start[1] == tlsMajorVersion:
		return fmt.Errorf("the client began a TLS handshake, but this port is plaintext; set security.protocol=%s", d.protocol)
	case slices.Contains(httpMethods, string(start)):
		return fmt.Errorf("the client sent HTTP, but this port speaks Kafka's protocol; use a Kafka client, or the --http port")
	case size < minFrame:
		return fmt.Errorf("a frame's length is %d, too short for a request; the client is not speaking Kafka's protocol", size)
	}
	return fmt.Errorf("a frame of %d bytes is over the limit of %d; send smaller requests, or raise socket.request.max.bytes",
		size, d.maxFrame)
}

// unknownKey names the client if its id has arrived, without waiting for it.
func (d *reader) unknownKey(key kmsg.Key, size int) error {
	arrived, _ := d.in.Peek(min(d.in.Buffered(), lengthSize+size)) // What is buffered cannot fail.
	in := kbin.Reader{Src: arrived[lengthSize+2:]}
	version, _ := in.Int16(), in.Int32()
	return unsupported(key, version, in.String())
}

// receive reads the frame into r.buffer, and returns the budget that it belongs to.
func (d *reader) receive(ctx context.Context, r *request) (*admission.Budget, error) {
	_, _ = d.in.Discard(lengthSize) // It is buffered.
	if _, err := d.in.Peek(min(r.size, readAhead)); err != nil {
		return nil, truncated(err, r.size)
	}
	budget, step := d.memory.familiarFrames, r.size
	switch {
	case r.size > admission.WindowBytes, d.dense && r.api.pipelined():
		budget, step = d.memory.unwieldyFrames, min(r.size, firstStep)
	case r.size > max(firstStep, 2*d.largestFrame):
		budget, step = d.memory.unfamiliarFrames, firstStep
	}
	// A small frame that runs alone needs no budget to bound it.
	charged := r.size > firstStep || r.api.pipelined()
	if charged {
		if err := budget.Take(ctx, &r.frame, r.size); err != nil {
			return nil, err
		}
	}
	r.buffer = buffer.New(step)
	if charged && r.size > d.in.Buffered() {
		return budget, d.receiveInTime(r, budget)
	}
	_, err := io.ReadFull(d.in, r.buffer.Bytes)
	return budget, truncated(err, r.size)
}

// receiveInTime gives up on a frame that is slow while others wait for its budget.
// A slow client is welcome on a broker that has room.
func (d *reader) receiveInTime(r *request, budget *admission.Budget) error {
	// A deadline fails only on a closed socket, and then so does the next read.
	defer func() { _ = d.setDeadline(time.Time{}) }()
	var (
		filled, goal int
		due          time.Time
	)
	for filled < r.size {
		now := time.Now()
		if filled >= goal {
			goal, due = filled+r.size/4, now.Add(arrivalPatience)
		}
		if now.After(due) && budget.Contended() {
			return tooSlow(r.size)
		}
		if filled == len(r.buffer.Bytes) {
			larger := buffer.New(min(growth*filled, r.size))
			copy(larger.Bytes, r.buffer.Bytes)
			r.buffer.Recycle()
			r.buffer = larger
		}
		_ = d.setDeadline(time.Now().Add(silencePatience))
		n, err := d.in.Read(r.buffer.Bytes[filled:])
		switch filled += n; {
		case err == nil || filled == r.size:
		case !errors.Is(err, os.ErrDeadlineExceeded):
			return truncated(err, r.size)
		case budget.Swamped():
			return tooSlow(r.size)
		}
	}
	return nil
}

func tooSlow(size int) error {
	return fmt.Errorf("a frame of %d bytes came too slowly while other frames were waiting for memory; "+
		"if the client is merely slow, have it send smaller requests", size)
}

func truncated(err error, size int) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return fmt.Errorf("the client hung up inside a frame of %d bytes", size)
	}
	return err
}
