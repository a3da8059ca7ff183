package web

import (
	"context"
	"log/slog"
	"net"
	"net/http"

	"github.com/troupe/troupe/bus"
	"github.com/troupe/troupe/bus/seldom"
)

// login asks each request for a secret, as the password of Basic authentication. The port then acts with its
// process's own credentials, so it is here, and not on the bus, that an observer is held to what it may do.
type login struct {
	// judge is nil if the port has no secret.
	judge    func(secret string) bus.Role
	warnings *seldom.Log
}

type observerKey struct{}

func isObserver(r *http.Request) bool { return r.Context().Value(observerKey{}) != nil }

// required lets either secret pass.
func (l login) required(next http.Handler) http.Handler {
	if l.judge == nil {
		return next
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch _, secret, _ := r.BasicAuth(); l.judge(secret) {
		case bus.RoleBroker:
			next.ServeHTTP(w, r)
		case bus.RoleObserver:
			next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), observerKey{}, true)))
		default:
			l.refuse(w, r, secret != "")
		}
	})
}

// refuse does not log a request with no secret, since every browser begins with one.
func (l login) refuse(w http.ResponseWriter, r *http.Request, wrong bool) {
	reason := "this port wants a secret; give the brokers' or the observer's as the password, with any user name"
	if wrong {
		host, _, _ := net.SplitHostPort(r.RemoteAddr) // The server has put it together.
		l.warnings.Warn("the HTTP port has refused a caller", slog.String("caller", host), slog.String("cause", "its secret is not one of ours"))
		reason = "the secret is wrong; give a line of --secret-file or --observer-secret-file as the password"
	}
	w.Header().Set("WWW-Authenticate", `Basic realm="Troupe"`)
	w.Header().Set("Connection", "close") // A stranger is not to keep one of the few connections.
	fail(w, refusal{http.StatusUnauthorized, reason})
}

// notForObservers goes inside required.
func notForObservers(next http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if isObserver(r) {
			fail(w, refusal{http.StatusForbidden, "the observer's secret causes no fault and takes no profile; give the brokers' own"})
			return
		}
		next.ServeHTTP(w, r)
	}
}
