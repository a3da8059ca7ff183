package gateway

// SaslHandshake, versions 0 and 1, and SaslAuthenticate, versions 0 to 2. After version 0 of
// the handshake, tokens travel in bare frames.
//
// Unlike Kafka:
//   - PLAIN checks a password against the user's strongest SCRAM credential.
//   - SCRAM challenges a user who does not exist like any other, and refuses only the proof.
//   - A client has loginPatience to log in, and frames of loginFrame until it has.
//   - Any other request in the middle of an exchange closes the connection, with no reply.

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe/troupe/gateway/internal/sasl"
)

const (
	// loginPatience is for TLS and SASL together. It is the longest that Java's clients wait.
	loginPatience = 30 * time.Second
	// loginFrame fits what a connection reads ahead, so a stranger holds no more than that.
	loginFrame = readAhead
)

var (
	errLoginSlow  = fmt.Errorf("the client did not log in within %v", loginPatience)
	errLoginFrame = fmt.Errorf("over the limit of %d for a client that has not logged in", loginFrame)
)

// derivationSlots keeps the passwords of PLAIN, however many come, to a quarter of the cores.
func derivationSlots() int { return max(runtime.GOMAXPROCS(0)/4, 1) }

func startSASLHandshake(c *connection, r *request, message *kmsg.SASLHandshakeRequest) task {
	response := message.ResponseKind().(*kmsg.SASLHandshakeResponse)
	return c.startLoginStep(r, response, func(session *sasl.Session) error {
		err := sasl.ErrOutOfTurn
		if session != nil {
			err = session.Handshake(message.Mechanism, message.Version == 0, time.Now())
		}
		if response.ErrorCode = codeOf(toldOf(err)); response.ErrorCode != kerr.IllegalSaslState.Code {
			response.SupportedMechanisms = c.listener.security.Mechanisms
		}
		return err
	})
}

func startSASLAuthenticate(c *connection, r *request) (task, error) {
	if !r.unframed {
		return decoded(authenticate)(c, r)
	}
	c.traceRequest(r, nil)
	return authenticate(c, r, &kmsg.SASLAuthenticateRequest{SASLAuthBytes: r.body}), nil
}

func authenticate(c *connection, r *request, message *kmsg.SASLAuthenticateRequest) task {
	token := string(message.SASLAuthBytes) // The frame is used again.
	response := message.ResponseKind().(*kmsg.SASLAuthenticateResponse)
	return c.startLoginStep(r, response, func(session *sasl.Session) error {
		answer, lifetime, err := c.checkToken(session, token)
		response.SASLAuthBytes, response.SessionLifetimeMillis = []byte(answer), lifetime.Milliseconds()
		response.ErrorCode, response.ErrorMessage = explain(toldOf(err))
		return err
	})
}

func (c *connection) checkToken(session *sasl.Session, token string) (answer string, lifetime time.Duration, err error) {
	if session == nil {
		return "", 0, sasl.ErrOutOfTurn
	}
	if session.Costly() {
		select {
		case c.gateway.derivations <- struct{}{}:
			defer func() { <-c.gateway.derivations }()
		case <-time.After(loginPatience):
			return "", 0, errLoginSlow
		case <-c.waiting.Done():
			return "", 0, context.Cause(c.waiting)
		}
	}
	return session.Step(token, c.gateway.options.Catalog.Current().Users, time.Now())
}

// toldOf leaves out of an error what is only for the operator.
func toldOf(err error) error {
	if failure, ok := errors.AsType[*sasl.Failure](err); ok {
		return failure.Told()
	}
	return err
}

// loginStep is a request of SASL's. It has the connection's session to itself, since the
// reader waits until it has been answered.
type loginStep struct {
	task
	response kmsg.Response
	// failure closes the connection, after the reply.
	failure error
}

// startLoginStep gives work a nil session on a listener that does not use SASL.
func (c *connection) startLoginStep(r *request, response kmsg.Response, work func(*sasl.Session) error) task {
	step := &loginStep{response: response}
	step.task = c.runErrand(func() kmsg.Response {
		if err := work(c.session); err != nil && !errors.Is(err, sasl.ErrOutOfTurn) {
			step.failure = err
			r.work.Release()
			c.delayRefusal(r.arrived)
		}
		return response
	})
	return step
}

// delayRefusal slows a client that tries again at once. It counts from the attempt, and so
// hides how long the check took.
func (c *connection) delayRefusal(attempt time.Time) {
	select {
	case <-time.After(time.Until(attempt.Add(c.gateway.options.Settings.Security.FailedAuthenticationDelay))):
	case <-c.waiting.Done():
	}
}

func (s *loginStep) reply(c *connection, r *request) error {
	// Only the first login writes here, when no errand of this connection can be reading.
	if c.session != nil && c.session.LoggedIn() && c.client.Principal != c.session.Principal() {
		c.client.Principal = c.session.Principal()
	}
	switch {
	case errors.Is(s.failure, errLoginSlow):
		// The broker is busy, and clients take any refusal for final.
	case !r.unframed:
		if err := s.task.reply(c, r); err != nil {
			return err
		}
	case s.failure == nil:
		c.traceReply(r, s.response)
		c.ready.appendToken(s.response.(*kmsg.SASLAuthenticateResponse).SASLAuthBytes)
	}
	return s.failure
}

// isLoginFailure tells whether a connection was closed because its client could not prove who it is.
func isLoginFailure(cause error) bool {
	_, bySASL := errors.AsType[*sasl.Failure](cause)
	_, byTLS := errors.AsType[*tlsFailure](cause)
	return bySASL || byTLS || errors.Is(cause, errLoginSlow) || errors.Is(cause, errLoginFrame)
}
