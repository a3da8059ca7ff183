package bus

import (
	"context"
	"net"
	"strconv"
)

const (
	// serverRead is the most that nats-server reads at once. It parses a message that fits where
	// it lies, and allocates a copy of any other. It keeps its buffer that large only while reads fill it.
	serverRead = 64 << 10
	// envelopeBytes is the most that an envelope holds. The rest of a read is for NATS's own words.
	envelopeBytes = serverRead - 64
	// lineRoom comes before an envelope, for the line that publishes it.
	lineRoom = 256
)

// publisher gives one lane's envelopes to the node's own server. nats.go makes the connection
// and answers its pings, but the envelopes pass it by: it would copy each one, and hand it
// to another goroutine. Neither interrupts the other, since each says what it has to in one write.
type publisher struct {
	server  *Server
	subject string
	// socket is nil until it is needed, and after it has failed.
	socket net.Conn
	hangUp func()
	buffer []byte
}

// blank returns the memory in which to build the next envelope.
func (p *publisher) blank() []byte {
	if p.buffer == nil {
		p.buffer = make([]byte, lineRoom+serverRead)
	}
	return p.buffer[lineRoom:lineRoom]
}

// publish takes an envelope that was built in blank.
func (p *publisher) publish(ctx context.Context, envelope []byte) error {
	if p.socket == nil {
		if err := p.connect(ctx); err != nil {
			return err
		}
	}
	_, err := p.socket.Write(p.frame(len(envelope)))
	if err != nil {
		p.close()
	}
	return err
}

// frame puts the protocol's words around the envelope. One that nearly fills a read is made to, with spaces.
func (p *publisher) frame(size int) []byte {
	var digits [10]byte
	sizeText := strconv.AppendInt(digits[:0], int64(size), 10)
	line := len("PUB ") + len(p.subject) + len(" ") + len(sizeText) + len(lineEnd)
	spaces := 1
	if filling := serverRead - size - len(lineEnd); filling <= lineRoom {
		spaces, line = 1+filling-line, filling
	}
	framed := append(append(p.buffer[lineRoom-line:][:0], "PUB "...), p.subject...)
	for range spaces {
		framed = append(framed, ' ')
	}
	framed = append(append(framed, sizeText...), lineEnd...)
	return append(framed[:line+size], lineEnd...)
}

func (p *publisher) connect(ctx context.Context) error {
	socket, err := p.server.dialWithin()
	if err != nil {
		return err
	}
	conn, err := socket.connect(ctx, func(error) {})
	if err == nil {
		p.socket, p.hangUp = socket.Conn, conn.Close
	}
	return err
}

func (p *publisher) close() {
	if p.socket != nil {
		p.hangUp()
		p.socket = nil
	}
}
