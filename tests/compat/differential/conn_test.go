package differential_test

import (
	"encoding/binary"
	"errors"
	"io"
	"net"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// A conn sends requests just as they are. A client library would mend or refuse the bad ones.
type conn struct {
	t      *testing.T
	socket net.Conn
	sent   int32
}

var formatter = kmsg.NewRequestFormatter(kmsg.FormatterClientID("referee"))

func dial(t *testing.T, addr string) *conn {
	socket, err := net.DialTimeout("tcp", addr, patience)
	require.NoError(t, err)
	t.Cleanup(func() { socket.Close() })
	return &conn{t: t, socket: socket}
}

func (c *conn) send(request kmsg.Request) {
	c.sent++
	require.NoError(c.t, c.socket.SetDeadline(time.Now().Add(patience)))
	_, _ = c.socket.Write(formatter.AppendRequest(nil, request, c.sent)) // If this fails, so does the next read.
}

// receive returns the answer to the request that was sent last, or nil if the broker hangs up.
func (c *conn) receive(request kmsg.Request) kmsg.Response {
	api := kmsg.Key(request.Key())
	require.NoError(c.t, c.socket.SetDeadline(time.Now().Add(patience)))
	var size [4]byte
	if _, err := io.ReadFull(c.socket, size[:]); err != nil {
		require.False(c.t, errors.Is(err, os.ErrDeadlineExceeded), "no answer to %s", api.Name())
		return nil
	}
	frame := kbin.Reader{Src: make([]byte, binary.BigEndian.Uint32(size[:]))}
	_, err := io.ReadFull(c.socket, frame.Src)
	require.NoError(c.t, err)
	require.Equal(c.t, c.sent, frame.Int32(), "the correlation id of %s", api.Name())

	response := request.ResponseKind()
	if api != kmsg.ApiVersions && response.IsFlexible() {
		kmsg.SkipTags(&frame)
	}
	if peek := frame; api == kmsg.ApiVersions && peek.Int16() == kerr.UnsupportedVersion.Code {
		response.SetVersion(0)
	}
	require.NoError(c.t, response.ReadFrom(frame.Src), "the answer to %s", api.Name())
	return response
}

func (c *conn) roundTrip(request kmsg.Request) kmsg.Response {
	c.send(request)
	if produce, ok := request.(*kmsg.ProduceRequest); ok && produce.Acks == 0 {
		// No answer is due. The next request shows whether the connection has lasted.
		probe := kmsg.NewPtrApiVersionsRequest()
		if c.roundTrip(probe) == nil {
			return nil
		}
		return request.ResponseKind()
	}
	return c.receive(request)
}
