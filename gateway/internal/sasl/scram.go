package sasl

import (
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"regexp"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/troupe/troupe/partitions/access"
	"github.com/troupe/troupe/partitions/refusal"
)

// scram is RFC 5802, without channel binding, as in Kafka.
//
// xdg-go/scram would not do. It refuses the nonce that librdkafka sent before 2.6.1,
// which is the release in Debian's and Ubuntu's kcat.
type scram struct {
	mechanism access.Mechanism

	// These are set by the first token.
	header, user, authorizationID string
	clientNonce, nonce            string
	credential                    access.Credential
	genuine                       bool
	// transcript is the start of what both sides sign.
	transcript string
}

const (
	saslName   = `(?:[^=,\x00]|=2C|=3D)+`
	extensions = `(?:,[A-Za-z]+=[^,]*)*`
)

var (
	clientFirst = regexp.MustCompile(`^([ny],(?:a=(` + saslName + `))?,)(n=(` + saslName + `),r=([^,]+)` + extensions + `)$`)
	clientFinal = regexp.MustCompile(`^(c=([^,]+),r=([^,]+)` + extensions + `),p=([^,]+)$`)

	unescapeName = strings.NewReplacer("=2C", ",", "=3D", "=").Replace
	encode       = base64.StdEncoding.EncodeToString
)

func (s *scram) step(token string, users access.Users) (answer, user string, err error) {
	if s.nonce == "" {
		answer, err = s.challenge(token, users)
		return answer, "", err
	}
	answer, err = s.verify(token, users)
	return answer, s.user, err
}

func (s *scram) challenge(token string, users access.Users) (string, error) {
	fields := clientFirst.FindStringSubmatch(token)
	if fields == nil {
		return "", s.fail("the client's first token is malformed, or asks for channel binding")
	}
	s.header, s.authorizationID, s.user, s.clientNonce = fields[1], unescapeName(fields[2]), unescapeName(fields[4]), fields[5]
	s.credential, s.genuine = users.CredentialOrDecoy(s.user, s.mechanism)
	s.nonce = s.clientNonce + rand.Text()
	answer := fmt.Sprintf("r=%s,s=%s,i=%d", s.nonce, encode(s.credential.Salt), s.credential.Iterations)
	s.transcript = fields[3] + "," + answer + ","
	return answer, nil
}

func (s *scram) verify(token string, users access.Users) (string, error) {
	fields := clientFinal.FindStringSubmatch(token)
	if fields == nil {
		return "", s.fail("the client's last token is malformed")
	}
	// That librdkafka repeats its own nonce does no harm, since the proof still covers ours.
	if nonce := fields[3]; fields[2] != encode([]byte(s.header)) || nonce != s.nonce && nonce != s.clientNonce+s.nonce {
		return "", s.fail("the client's last token is not of this exchange")
	}
	proof, _ := base64.StdEncoding.DecodeString(fields[4]) // What cannot be decoded proves nothing.
	signature, proved := s.credential.Verify(s.transcript+fields[1], proof)
	switch {
	case proved:
		return "v=" + encode(signature), checkIdentity(s.user, s.authorizationID)
	case s.genuine:
		return "", s.fail(fmt.Sprintf("the password of the user %.256q is wrong", s.user))
	case len(users.Named(s.user).Credentials) > 0:
		return "", s.fail(fmt.Sprintf("the user %.256q has a password only for another mechanism", s.user))
	}
	return "", s.fail("the client named a user who does not exist")
}

func (s *scram) fail(cause string) error {
	told := refusal.New(kerr.SaslAuthenticationFailed, "Authentication failed during authentication due to invalid credentials with SASL mechanism %v", s.mechanism)
	return fail(told, "%s, with %v", cause, s.mechanism)
}
