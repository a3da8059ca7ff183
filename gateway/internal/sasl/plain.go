package sasl

import (
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/troupe/troupe/partitions/access"
	"github.com/troupe/troupe/partitions/refusal"
)

const plainMechanism = "PLAIN"

// These are Kafka's words, which people search for.
var errPlainRefused = refusal.New(kerr.SaslAuthenticationFailed, "Authentication failed: Invalid username or password")

// plain is RFC 4616. The password is checked against the user's strongest SCRAM credential, so none is stored.
// A weaker one may still be of a password that has been replaced.
type plain struct{}

func (plain) step(token string, users access.Users) (_, user string, err error) {
	fields := strings.Split(token, "\x00")
	if len(fields) != 3 || fields[1] == "" || fields[2] == "" {
		return "", "", fail(errPlainRefused, "the client's PLAIN token is not a user and a password")
	}
	authorizationID, user, password := fields[0], fields[1], fields[2]
	known := false
	// Every refusal has tried them all, and so takes as long for a user who does not exist.
	for _, mechanism := range slices.Backward(access.Mechanisms[:]) {
		credential, genuine := users.CredentialOrDecoy(user, mechanism)
		if credential.Accepts(password) && !known {
			return "", user, checkIdentity(user, authorizationID)
		}
		known = known || genuine
	}
	if !known {
		return "", "", fail(errPlainRefused, "the client named a user who does not exist, with PLAIN")
	}
	return "", "", fail(errPlainRefused, "the password of the user %.256q is wrong, with PLAIN", user)
}
