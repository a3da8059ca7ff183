package gateway

import (
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"slices"
	"syscall"
	"unsafe"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sys/unix"

	"github.com/troupe/troupe/bus/buffer"
	"github.com/troupe/troupe/gateway/internal/admission"
	"github.com/troupe/troupe/partitions/log"
)

const (
	// copiedRegion is the size up to which records are copied in among a reply's
	// other bytes, which is cheaper than a sendfile and a packet of their own.
	copiedRegion = 16 << 10
	// copiedRun is the most bytes that are gathered for one write. A client that
	// does not read keeps them here.
	copiedRun = 64 << 10
	// spliceCost is the size of a splice.
	spliceCost = int(unsafe.Sizeof(splice{}))
	// keptOutput is the largest buffer that a connection keeps between replies.
	keptOutput = 32 << 10
)

// limitUnsent keeps the kernel from queueing megabytes for a client that does not
// read. A thousand of those would use up the memory of every socket on the machine.
// Bytes in flight do not count, so a long link stays full.
func limitUnsent(socket syscall.RawConn) {
	const maxUnsent = 256 << 10
	// These fail only for a socket that is closed, or is not TCP's.
	_ = socket.Control(func(descriptor uintptr) {
		_ = unix.SetsockoptInt(int(descriptor), unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, maxUnsent)
	})
}

// output is replies that are ready for the socket: bytes, with regions of logs
// spliced in between them.
type output struct {
	bytes   []byte
	splices []splice
	// sealed means that bytes has been encrypted, and has no splices.
	sealed bool
	// load leaves the connection's window once all this is written.
	load admission.Load
}

// splice is a region that belongs before output.bytes[at].
type splice struct {
	at     int
	region log.Region
}

// frameStart is where a reply begins in an output.
type frameStart struct{ bytes, splices int }

// begin appends a reply's header, with room for the length that end fills in.
func (o *output) begin(r *request) frameStart {
	start := frameStart{len(o.bytes), len(o.splices)}
	o.bytes = kbin.AppendInt32(kbin.AppendInt32(o.bytes, 0), r.correlationID)
	// A client must read ApiVersions before it knows which headers we use.
	if r.flexible && r.api.key != kmsg.ApiVersions {
		o.bytes = append(o.bytes, 0)
	}
	return start
}

// end returns the size of the reply.
func (o *output) end(start frameStart) (size int) {
	size = len(o.bytes) - start.bytes - lengthSize
	for _, spliced := range o.splices[start.splices:] {
		size += spliced.region.Size()
	}
	binary.BigEndian.PutUint32(o.bytes[start.bytes:], uint32(size))
	return size
}

// appendResponse appends a whole reply, or nothing.
func (o *output) appendResponse(r *request, response kmsg.Response) error {
	start := o.begin(r)
	encoded := response.AppendTo(o.bytes)
	if encoded == nil {
		o.bytes = o.bytes[:start.bytes]
		return fmt.Errorf("the reply to a %s request from client %s would echo a string that is too long for the protocol",
			apiName(r.api.key), quote(r.clientID))
	}
	o.bytes = encoded
	o.end(start)
	return nil
}

// appendToken appends a frame of SASL's that has no header.
func (o *output) appendToken(token []byte) { o.bytes = kbin.AppendBytes(o.bytes, token) }

func (o *output) appendRegion(region log.Region) {
	if region.Size() > 0 {
		o.splices = append(o.splices, splice{len(o.bytes), region})
	}
}

func (o *output) memory() int { return cap(o.bytes) + cap(o.splices)*spliceCost }

func (o *output) reset() {
	if o.memory() > keptOutput {
		*o = output{}
		return
	}
	clear(o.splices)
	*o = output{bytes: o.bytes[:0], splices: o.splices[:0]}
}

// writeNow gives the socket as much as it takes at once, and reports whether that
// was everything. Most replies leave this way, with no goroutine of their own.
// Whatever goes wrong is left for writeTo to meet.
func (o *output) writeNow(socket syscall.RawConn) bool {
	if len(o.bytes) > 0 && len(o.splices) == 0 && socket != nil {
		_ = socket.Write(func(descriptor uintptr) bool {
			if n, err := syscall.Write(int(descriptor), o.bytes); err == nil {
				o.bytes = slices.Delete(o.bytes, 0, n)
			}
			return true
		})
	}
	return len(o.bytes) == 0
}

// copied returns the bytes that writeTo would gather, if there were no limit.
func (o *output) copied() (bytes int) {
	from := 0
	for _, spliced := range o.splices {
		if size := spliced.region.Size(); size <= copiedRegion {
			bytes += spliced.at - from + size
		}
		from = spliced.at
	}
	return bytes
}

// writeTo blocks until everything is written. After an error the stream may end
// inside a frame.
func (o *output) writeTo(w io.Writer) error {
	scratch := buffer.New(min(o.copied(), copiedRun))
	defer scratch.Recycle()
	run, from := scratch.Bytes[:0], 0
	for _, spliced := range o.splices {
		between, size := o.bytes[from:spliced.at], spliced.region.Size()
		if from = spliced.at; size <= copiedRegion && len(run)+len(between)+size <= cap(run) {
			run = append(run, between...)
		} else if _, err := (&net.Buffers{run, between}).WriteTo(w); err != nil {
			return err
		} else {
			run = run[:0]
		}
		var err error
		if size > copiedRegion {
			_, err = spliced.region.WriteTo(w)
		} else {
			run = run[:len(run)+size]
			_, err = spliced.region.ReadAt(run[len(run)-size:], 0)
		}
		if err != nil {
			return fmt.Errorf("cannot send fetched records: %w", err)
		}
	}
	_, err := (&net.Buffers{run, o.bytes[from:]}).WriteTo(w)
	return err
}
