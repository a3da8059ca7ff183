package bus

import (
	"bufio"
	"bytes"
	"fmt"
	"net"
	"strconv"
	"sync/atomic"
)

const lineEnd = "\r\n"

// siphon is a connection to a NATS server, from which one subject's messages are drawn off
// before nats.go reads the rest. That would allocate a copy of each, and hand it to another goroutine.
//
// Its reader must not wait, or the server's pings would go unanswered. So a message that cannot be
// taken at once is left to nats.go's queue, and so are those behind it, until that queue is empty.
type siphon struct {
	net.Conn
	in *bufio.Reader
	// prefix begins the line of each message that is wanted.
	prefix []byte
	// take must not keep the payload, and gets none while gate is shut.
	take func(payload []byte)
	gate *Gate
	// queued counts the messages that were left to nats.go, and have yet to be taken.
	queued atomic.Int64
	// passing is how much of the input is known to be for nats.go.
	passing int
}

func newSiphon(socket net.Conn, subject string, gate *Gate, take func(payload []byte)) *siphon {
	return &siphon{Conn: socket, in: bufio.NewReaderSize(socket, 2*serverRead), prefix: []byte("MSG " + subject + " "), gate: gate, take: take}
}

func (s *siphon) Read(p []byte) (int, error) {
	for s.passing == 0 {
		if err := s.next(); err != nil {
			return 0, err
		}
	}
	n, err := s.in.Read(p[:min(len(p), s.passing)])
	s.passing -= n
	return n, err
}

// next looks at what the server says next, and either takes it or lets it pass.
func (s *siphon) next() error {
	line, err := s.peekLine()
	if err != nil {
		return err
	}
	length := len(line)
	if bytes.HasPrefix(line, []byte("MSG ")) || bytes.HasPrefix(line, []byte("HMSG ")) {
		words := bytes.TrimSpace(line)
		size, err := strconv.ParseUint(string(words[bytes.LastIndexByte(words, ' ')+1:]), 10, 30)
		if err != nil {
			return fmt.Errorf("the size of a message: %w", err)
		}
		length += int(size) + len(lineEnd)
	}
	if !bytes.HasPrefix(line, s.prefix) {
		s.passing = length
		return nil
	}
	if length > s.in.Size() || s.gate.IsShut() || s.queued.Load() > 0 {
		s.queued.Add(1)
		s.passing = length
		return nil
	}
	whole, err := s.in.Peek(length)
	if err != nil {
		return err
	}
	s.take(whole[len(line) : length-len(lineEnd)])
	_, err = s.in.Discard(length)
	return err
}

// takeQueued is for the subscription's handler.
func (s *siphon) takeQueued(payload []byte, giveUp <-chan struct{}) {
	if s.gate.Pass(giveUp) {
		s.take(payload)
	}
	s.queued.Add(-1)
}

func (s *siphon) peekLine() ([]byte, error) {
	for searched := 0; ; {
		arrived, err := s.in.Peek(max(s.in.Buffered(), searched+1))
		if err != nil {
			return nil, err
		}
		if at := bytes.IndexByte(arrived[searched:], '\n'); at >= 0 {
			return arrived[:searched+at+1], nil
		}
		searched = len(arrived)
	}
}
