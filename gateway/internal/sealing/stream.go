// Package sealing is the server's end of a TLS connection, with encrypting set apart from
// sending. A tls.Conn would block its caller, and make a system call for each record.
//
// It is not a supported API; only the root package is.
package sealing

import (
	"crypto/tls"
	"errors"
	"net"
	"sync"
	"time"
)

const (
	// recordBytes is the most that one record carries, and recordOverhead the most that it adds.
	recordBytes    = 16 << 10
	recordOverhead = 64
	// maxStray bounds what a client can make TLS itself say, by asking for new keys without end.
	maxStray = 4 << 10
)

// Size is room enough for so many bytes once they are sealed.
func Size(plain int) int { return plain + (plain/recordBytes+1)*recordOverhead }

// Stream reads from its socket, but after the handshake writes nothing to it. Its caller
// owes the socket all that Seal returns, in order. One goroutine may read while another seals.
type Stream struct {
	tls  *tls.Conn
	wire wire
}

// NewStream does not touch the socket.
func NewStream(socket net.Conn, config *tls.Config) *Stream {
	s := &Stream{wire: wire{Conn: socket}}
	s.tls = tls.Server(&s.wire, config)
	return s
}

// Handshake blocks, and must succeed before anything is read or sealed.
func (s *Stream) Handshake() (tls.ConnectionState, error) {
	if err := s.tls.Handshake(); err != nil {
		return tls.ConnectionState{}, err
	}
	s.wire.mu.Lock()
	s.wire.established = true
	s.wire.mu.Unlock()
	return s.tls.ConnectionState(), nil
}

func (s *Stream) Read(p []byte) (int, error) { return s.tls.Read(p) }

// Seal appends the records that carry plain. It never waits for the socket.
func (s *Stream) Seal(records, plain []byte) ([]byte, error) {
	if !s.wire.divert(records) {
		return records, errNoHandshake
	}
	_, err := s.tls.Write(plain)
	return s.wire.collect(), err
}

// Farewell returns the alert that tells an orderly close from a cut, or nothing if there was no handshake.
func (s *Stream) Farewell() []byte {
	if !s.wire.divert(nil) {
		return nil
	}
	_ = s.tls.CloseWrite() // A stream that has failed has said so already.
	return s.wire.collect()
}

var (
	errNoHandshake = errors.New("the TLS handshake is not over")
	errStray       = errors.New("the client asks for new TLS keys without end")
)

// wire is what TLS takes for the socket.
type wire struct {
	net.Conn

	mu                    sync.Mutex
	established, diverted bool
	// records holds, between two diversions, what the reader has made TLS say. It leaves with the next.
	records []byte
}

func (w *wire) Write(p []byte) (int, error) {
	w.mu.Lock()
	if !w.established {
		w.mu.Unlock()
		return w.Conn.Write(p)
	}
	defer w.mu.Unlock()
	if !w.diverted && len(w.records) > maxStray {
		return 0, errStray
	}
	w.records = append(w.records, p...)
	return len(p), nil
}

// SetWriteDeadline keeps CloseWrite from ending the writes that are the caller's to make.
func (*wire) SetWriteDeadline(time.Time) error { return nil }

func (w *wire) divert(into []byte) (established bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.established {
		w.records, w.diverted = append(into, w.records...), true
	}
	return w.established
}

func (w *wire) collect() (records []byte) {
	w.mu.Lock()
	defer w.mu.Unlock()
	records, w.records, w.diverted = w.records, nil, false
	return records
}
