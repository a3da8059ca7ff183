package bus

import (
	"bufio"
	"bytes"
	"fmt"
	"net"
	"strconv"
)

const lineEnd = "\r\n"

// siphon is a connection to a NATS server, from which one subject's messages are drawn off
// before nats.go reads the rest. That would allocate a copy of each, and hand it to another goroutine.
type siphon struct {
	net.Conn
	in *bufio.Reader
	// prefix begins the line of each message that is wanted.
	prefix []byte
	// take runs on the goroutine that reads, and must not keep the payload.
	take func(payload []byte)
	// passing is how much of the input is known to be for nats.go.
	passing int
}

func newSiphon(socket net.Conn, subject string, take func(payload []byte)) *siphon {
	return &siphon{Conn: socket, in: bufio.NewReaderSize(socket, 2*serverRead), prefix: []byte("MSG " + subject + " "), take: take}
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
	if !bytes.HasPrefix(line, s.prefix) || length > s.in.Size() {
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
