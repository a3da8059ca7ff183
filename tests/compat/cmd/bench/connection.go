package main

import (
	"bufio"
	"context"
	"encoding/binary"
	"io"
	"net"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe/troupe/tests/compat/cluster"
)

// A connection makes one request at a time, on the caller's goroutine. A whole
// client would take much of the CPU that it shares with the brokers.
type connection struct {
	net.Conn
	input  *bufio.Reader
	buffer []byte
}

var formatter = kmsg.NewRequestFormatter(kmsg.FormatterClientID("bench"))

func dial(ctx context.Context, addr string) (*connection, error) {
	socket, err := cluster.Dial(ctx, addr, tlsOf(ctx))
	if err != nil {
		return nil, err
	}
	return &connection{Conn: socket, input: bufio.NewReader(socket)}, nil
}

// during does some work on the connection, and closes it if ctx ends first.
func (c *connection) during(ctx context.Context, work func() error) error {
	stop := context.AfterFunc(ctx, func() { c.Close() })
	err := work()
	if !stop() {
		return context.Cause(ctx)
	}
	return err
}

// call sends a request in the version that it names. Byte slices in the response
// last until the next call.
func call[Response kmsg.Response](c *connection, request kmsg.Request) (Response, error) {
	response := request.ResponseKind().(Response)
	c.buffer = formatter.AppendRequest(c.buffer[:0], request, 0)
	if _, err := c.Write(c.buffer); err != nil {
		return response, err
	}
	return response, c.receive(response)
}

// receive reads the next response, whose version must be set.
func (c *connection) receive(response kmsg.Response) error {
	var length [4]byte
	if _, err := io.ReadFull(c.input, length[:]); err != nil {
		return err
	}
	size := int(binary.BigEndian.Uint32(length[:]))
	c.buffer = slices.Grow(c.buffer[:0], size)[:size]
	if _, err := io.ReadFull(c.input, c.buffer); err != nil {
		return err
	}
	header := 4 // the correlation id
	if response.IsFlexible() {
		header++ // and no tags
	}
	return response.ReadFrom(c.buffer[header:])
}

// ask makes one call on a connection of its own.
func ask[Response kmsg.Response](ctx context.Context, addr string, request kmsg.Request) (response Response, err error) {
	c, err := dial(ctx, addr)
	if err != nil {
		return response, err
	}
	defer c.Close()
	err = c.during(ctx, func() (err error) {
		response, err = call[Response](c, request)
		return err
	})
	return response, err
}
