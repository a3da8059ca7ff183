package bus

import (
	"context"
	"crypto/tls"
	"errors"
)

// Credentials are what one brings who dials a bus. The zero value suits a bus that has no secret.
type Credentials struct {
	// Secret is asked for at each dial, since it may be rotated. It is nil if there is none.
	Secret func() string
	// TLS returns the configuration for a host whose bus uses TLS. If it is nil, the system's authorities are trusted.
	TLS func(host string) *tls.Config
	// NeedTLS keeps the secret from a bus that does not use TLS.
	NeedTLS bool
}

// caller is whoever dials.
type caller struct {
	Credentials
	// home is the server of the caller's own process, if it has one.
	home *Server
	// node is 0 unless the caller is one.
	node NodeID
}

type callerKey struct{}

// WithCredentials returns a context under which Roster, Observe and Matter.Ask present credentials.
// They go with the context because a question fans out, to every broker that the first one names.
func WithCredentials(ctx context.Context, credentials Credentials) context.Context {
	return context.WithValue(ctx, callerKey{}, caller{Credentials: credentials})
}

// WithCredentials is the function of that name, with the credentials of the server's own process.
// This server is then reached with no socket, so its certificate need not name the address that it binds.
func (s *Server) WithCredentials(ctx context.Context) context.Context {
	return context.WithValue(ctx, callerKey{}, s.caller)
}

// Denial says why a bus that was reached could not be used: one end lacks the other's trust.
// Its words are the same at each try, and it wraps no error. Above all it is never a refused
// connection, which would have a broker fenced at once.
type Denial string

func (d Denial) Error() string { return string(d) }

const (
	errSecretMissing Denial = "it wants a secret; give --secret-file"
	errSecretWrong   Denial = "it refuses our secret; check that the first line of --secret-file is one that it has"
	errUnguarded     Denial = "it has no secret, so anyone could speak for it; give it --secret-file too"
	errPlaintext     Denial = "it does not use TLS, so it is not told our secret; give it --secret-file and --tls-cert, or do without TLS here"
	errOnlyObserver  Denial = "the observer's secret can only trace and ask; give --secret-file the brokers' own"
)

// orDenial returns err, unless ctx was ended by a denial, which err then only follows from.
func orDenial(ctx context.Context, err error) error {
	if denial, ok := errors.AsType[Denial](context.Cause(ctx)); ok {
		return denial
	}
	return err
}
