package main

import (
	"context"
	"encoding/binary"
	"net"
	"sync"
)

// windowedConn holds a request back while too many before it are unanswered.
// It is how --max-in-flight reaches an idempotent producer, for which kgo's own
// limit is fixed at five. It relies on kgo writing each request in one call, and
// on every request having an answer.
type windowedConn struct {
	net.Conn
	unanswered chan struct{}
	closed     chan struct{}
	markClosed func()

	// length gathers the four bytes that start an answer; unread is what is left after them.
	length []byte
	unread int
}

func dialWindowed(dial dialer, window int) dialer {
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dial(ctx, network, address)
		if err != nil {
			return nil, err
		}
		closed := make(chan struct{})
		return &windowedConn{
			Conn: conn, unanswered: make(chan struct{}, window),
			closed: closed, markClosed: sync.OnceFunc(func() { close(closed) }),
		}, nil
	}
}

func (c *windowedConn) Write(request []byte) (int, error) {
	select {
	case c.unanswered <- struct{}{}:
		return c.Conn.Write(request)
	case <-c.closed:
		return 0, net.ErrClosed
	}
}

func (c *windowedConn) Read(buffer []byte) (int, error) {
	if c.unread == 0 {
		n, err := c.Conn.Read(buffer[:min(len(buffer), 4-len(c.length))])
		if c.length = append(c.length, buffer[:n]...); len(c.length) == 4 {
			c.unread, c.length = int(binary.BigEndian.Uint32(c.length)), c.length[:0]
		}
		return n, err
	}
	n, err := c.Conn.Read(buffer[:min(len(buffer), c.unread)])
	if c.unread -= n; c.unread == 0 {
		select {
		case <-c.unanswered:
		case <-c.closed:
		}
	}
	return n, err
}

func (c *windowedConn) Close() error {
	c.markClosed()
	return c.Conn.Close()
}
