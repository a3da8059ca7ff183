package bus

import (
	"context"
	"crypto/rand"
	"errors"
	"net"
	"time"

	"github.com/nats-io/nats.go"
)

// socket is a connection on which the plain NATS protocol comes next, and what to say there.
type socket struct {
	net.Conn
	name, secret string
}

// Dial hands nats.go a connection that we have already made, since its own
// dialing hides a refusal behind "no servers available".
func (s socket) Dial(string, string) (net.Conn, error) { return s.Conn, nil }

// dial connects to the server at address, with no socket of the kernel's if that is the caller's own.
// It resolves the address anew each time, since a peer's name may move.
func (c caller) dial(ctx context.Context, address string) (socket, error) {
	if c.home != nil && address == c.home.address {
		return c.home.dialWithin()
	}
	dialer := net.Dialer{Timeout: dialTimeout}
	conn, err := dialer.DialContext(ctx, "tcp", address)
	if err != nil {
		return socket{}, err
	}
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	greeted, err := c.greet(conn, address)
	if err != nil {
		_ = conn.Close()
	}
	return greeted, err
}

// connectTo is connect, for the caller that ctx names.
func connectTo(ctx context.Context, address string, broken context.CancelCauseFunc) (*nats.Conn, error) {
	c, _ := ctx.Value(callerKey{}).(caller) // Without one there are no credentials.
	s, err := c.dial(ctx, address)
	if err != nil {
		return nil, err
	}
	return s.connect(ctx, broken)
}

// connect makes one NATS connection, which never reconnects by itself. It breaks when ctx ends.
// It calls broken however it ends, and with a Denial if it tries what its secret does not allow.
func (s socket) connect(ctx context.Context, broken context.CancelCauseFunc) (*nats.Conn, error) {
	forget := context.AfterFunc(ctx, func() { _ = s.Close() })
	inboxKey := rand.Text()
	conn, err := nats.Connect(nats.DefaultURL,
		nats.SetCustomDialer(s), nats.SkipHostLookup(), nats.NoReconnect(),
		nats.Name(s.name), nats.UserInfo(inboxKey, s.secret), nats.CustomInboxPrefix(inboxOf(inboxKey)),
		nats.Timeout(dialTimeout), nats.FlusherTimeout(dialTimeout),
		nats.PingInterval(2*time.Second), nats.MaxPingsOutstanding(3),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) {
			if errors.Is(err, nats.ErrPermissionViolation) {
				broken(errOnlyObserver)
			}
		}),
		nats.ClosedHandler(func(*nats.Conn) {
			forget()
			broken(nats.ErrConnectionClosed)
		}))
	if err == nil {
		return conn, nil
	}
	forget()
	_ = s.Close()
	switch {
	case !errors.Is(err, nats.ErrAuthorization):
		return nil, err
	case s.secret == "":
		return nil, errSecretMissing
	}
	return nil, errSecretWrong
}
