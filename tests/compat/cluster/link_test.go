package cluster

import (
	"io"
	"net"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// linkToEcho returns a link to a server that sends back what it gets.
func linkToEcho(t *testing.T) *Link {
	server, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { server.Close() })
	go func() {
		for conn, err := server.Accept(); err == nil; conn, err = server.Accept() {
			go func() {
				defer conn.Close()
				_, _ = io.Copy(conn, conn) // The test hears of any failure.
			}()
		}
	}()
	addrs, err := FreeAddrs(1)
	require.NoError(t, err)
	link := newLink(addrs[0], server.Addr().String())
	t.Cleanup(link.close)
	require.NoError(t, link.setTargetUp(true))
	return link
}

func say(t *testing.T, link *Link) net.Conn {
	conn, err := net.Dial("tcp", link.addr)
	require.NoError(t, err)
	t.Cleanup(func() { conn.Close() })
	_, err = conn.Write([]byte{1})
	require.NoError(t, err)
	return conn
}

func hear(conn net.Conn, within time.Duration) error {
	if err := conn.SetReadDeadline(time.Now().Add(within)); err != nil {
		return err
	}
	_, err := conn.Read(make([]byte, 1))
	return err
}

func TestCutLinkIsSilentAndDeliversLateOnceMended(t *testing.T) {
	link := linkToEcho(t)
	old := say(t, link)
	require.NoError(t, hear(old, time.Minute))

	require.NoError(t, link.Cut())
	_, err := old.Write([]byte{2})
	require.NoError(t, err)
	conns := []net.Conn{old, say(t, link)}
	for _, conn := range conns {
		require.ErrorIs(t, hear(conn, 100*time.Millisecond), os.ErrDeadlineExceeded)
	}
	require.NoError(t, link.Mend())
	for _, conn := range conns {
		require.NoError(t, hear(conn, time.Minute))
	}
}

func TestLinkToADeadBrokerRefusesUnlessItIsCut(t *testing.T) {
	link := linkToEcho(t)
	require.NoError(t, link.setTargetUp(false))
	_, err := net.Dial("tcp", link.addr)
	require.ErrorIs(t, err, syscall.ECONNREFUSED)

	require.NoError(t, link.Cut())
	require.ErrorIs(t, hear(say(t, link), 100*time.Millisecond), os.ErrDeadlineExceeded)
}

func TestSlowLinkAddsToARoundTrip(t *testing.T) {
	link := linkToEcho(t)
	link.Slow(200 * time.Millisecond)
	began := time.Now()
	require.NoError(t, hear(say(t, link), time.Minute))
	require.GreaterOrEqual(t, time.Since(began), 200*time.Millisecond)
}
