// Package sasl is the broker's side of logging in: the order of a client's requests
// (KIP-43, KIP-152, KIP-368), and the mechanisms PLAIN and SCRAM.
//
// A client is never told whether a user exists. No error quotes a token, or the name of
// a user who does not exist, since that may be a password in the wrong field.
//
// It is not a supported API; only the root package is.
package sasl

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe/troupe/partitions/access"
	"github.com/troupe/troupe/partitions/config"
	"github.com/troupe/troupe/partitions/refusal"
)

const (
	// maxGreetings is how often a stranger may ask for ApiVersions. A client needs two at most.
	maxGreetings = 4
	// minRenewal is Kafka's least time between two re-authentications.
	minRenewal = time.Second
)

// Failure ends a connection. Its text is for the operator, and what it wraps for the client.
type Failure struct {
	cause string
	told  error
}

func fail(told error, format string, args ...any) error {
	return &Failure{fmt.Sprintf(format, args...), told}
}

func (f *Failure) Error() string { return "authentication failed: " + f.cause }

// Told is the refusal that the client gets, if its request can carry one.
func (f *Failure) Told() error { return f.told }

// ErrOutOfTurn refuses a request of SASL's from a client that has no need to log in. The connection goes on.
var ErrOutOfTurn = refusal.New(kerr.IllegalSaslState, "this connection has authenticated already, or its listener does not use SASL")

// exchange is one run of a mechanism.
type exchange interface {
	// step returns the answer to a token, and after the last one the user who has logged in.
	step(token string, users access.Users) (answer, user string, err error)
}

type stage int

const (
	greeting stage = iota
	exchanging
	loggedIn
	failed
)

// Session is where one connection stands. Its methods must be called one at a time.
type Session struct {
	listener  *config.Listener
	stage     stage
	greetings int

	mechanism string
	exchange  exchange
	unframed  bool

	// principal is empty until the first exchange has succeeded, and then never changes.
	principal access.Principal
	// expires is zero for a session that lasts, and renewed until it is first renewed.
	expires, renewed time.Time
}

// NewSession begins that of a stranger.
func NewSession(listener *config.Listener) *Session { return &Session{listener: listener} }

// LoggedIn reports whether the client has proved who it is, and is not in the middle of doing so again.
func (s *Session) LoggedIn() bool { return s.stage == loggedIn }

// Principal is empty for a stranger.
func (s *Session) Principal() access.Principal { return s.principal }

// Unframed reports whether the next frame is a bare token, as after version 0 of SaslHandshake.
func (s *Session) Unframed() bool { return s.stage == exchanging && s.unframed }

// Costly reports whether the next token takes milliseconds to check.
func (s *Session) Costly() bool { return s.stage == exchanging && s.mechanism == plainMechanism }

var errExpired = fail(nil, "its SASL session has lasted connections.max.reauth.ms, and it did not authenticate again")

// Admit says whether a request may be read at all.
func (s *Session) Admit(key kmsg.Key, now time.Time) error {
	switch {
	case key == kmsg.SASLHandshake && s.stage != failed, key == kmsg.SASLAuthenticate && s.stage == exchanging:
		return nil
	case s.stage == loggedIn && !s.expires.IsZero() && now.After(s.expires):
		return errExpired
	case s.stage == loggedIn:
		return nil
	case s.stage == greeting && key == kmsg.ApiVersions:
		if s.greetings++; s.greetings > maxGreetings {
			return fail(nil, "the client asked for ApiVersions over %d times, and did not log in", maxGreetings)
		}
		return nil
	}
	return fail(nil, "the client sent %s before it had logged in; give it security.protocol=%s, a user and a password", key.Name(), s.listener.Protocol)
}

// Handshake begins an exchange, for the first time or to renew the session.
func (s *Session) Handshake(mechanism string, unframed bool, now time.Time) error {
	switch {
	case s.stage == exchanging:
		return s.end(fail(kerr.IllegalSaslState, "the client sent a second SaslHandshake in place of a token"))
	case s.stage == loggedIn && (s.expires.IsZero() || now.Sub(s.renewed) < minRenewal):
		return ErrOutOfTurn
	case !slices.Contains(s.listener.Mechanisms, mechanism):
		return s.end(fail(kerr.UnsupportedSaslMechanism, "the client asked for the mechanism %.32q; give it a sasl.mechanism from %s",
			mechanism, strings.Join(s.listener.Mechanisms, ", ")))
	case s.stage == loggedIn:
		s.renewed = now
	default:
		s.mechanism = mechanism
	}
	s.stage, s.unframed, s.exchange = exchanging, unframed, nil
	if mechanism == s.mechanism {
		s.exchange = newExchange(mechanism)
	}
	return nil
}

func newExchange(name string) exchange {
	for _, mechanism := range access.Mechanisms {
		if name == mechanism.String() {
			return &scram{mechanism: mechanism}
		}
	}
	return plain{}
}

var errChanged = refusal.New(kerr.SaslAuthenticationFailed, "a connection cannot change its user or its mechanism when it authenticates again")

// Step answers a token. After the last, it also returns how long the session lasts, where 0 is for ever.
func (s *Session) Step(token string, users access.Users, now time.Time) (answer string, lifetime time.Duration, err error) {
	switch {
	case s.stage != exchanging:
		return "", 0, ErrOutOfTurn
	case s.exchange == nil:
		return "", 0, s.end(fail(errChanged, "%v logged in with %s, and tried to go on with another mechanism", s.principal, s.mechanism))
	}
	answer, user, err := s.exchange.step(token, users)
	switch principal := access.UserPrincipal(user); {
	case err != nil:
		return "", 0, s.end(err)
	case user == "":
		return answer, 0, nil
	case s.principal != "" && principal != s.principal:
		return "", 0, s.end(fail(errChanged, "%v tried to go on as %v", s.principal, principal))
	default:
		s.stage, s.principal, s.exchange = loggedIn, principal, nil
	}
	if lifetime = s.listener.SessionLifetime; lifetime > 0 {
		s.expires = now.Add(lifetime)
	}
	return answer, lifetime, nil
}

func (s *Session) end(failure error) error {
	s.stage = failed
	return failure
}

// checkIdentity refuses a user who has proved who they are, and asks to act as someone else.
func checkIdentity(user, authorizationID string) error {
	if authorizationID == "" || authorizationID == user {
		return nil
	}
	return fail(refusal.New(kerr.SaslAuthenticationFailed, "Authentication failed: Client requested an authorization id that is different from username"),
		"the user %.256q asked to act as another", user)
}
