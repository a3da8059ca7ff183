package sasl

import (
	"crypto/hmac"
	"crypto/pbkdf2"
	"crypto/sha256"
	"crypto/subtle"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe/troupe/partitions/access"
	"github.com/troupe/troupe/partitions/config"
)

var (
	listener = &config.Listener{Mechanisms: []string{"PLAIN", "SCRAM-SHA-256"}, SessionLifetime: time.Minute}
	start    = time.Unix(1000, 0)
)

// newUsers gives them all the password "secret".
func newUsers(t testing.TB, names ...string) (users access.Users) {
	credentials, err := access.DeriveCredentials("secret")
	require.NoError(t, err)
	for _, name := range names {
		users = users.With(access.User{Name: name, Credentials: credentials})
	}
	return users
}

func logIn(s *Session, users access.Users, mechanism, token string, now time.Time) error {
	if err := s.Handshake(mechanism, false, now); err != nil {
		return err
	}
	_, _, err := s.Step(token, users, now)
	return err
}

func TestASessionIsRenewedOnlyForTheSameUserAndMechanism(t *testing.T) {
	const alice = "\x00alice\x00secret"
	users, late := newUsers(t, "alice", "bob"), start.Add(2*time.Minute)
	loggedIn := func() *Session {
		s := NewSession(listener)
		require.NoError(t, logIn(s, users, "PLAIN", alice, start))
		require.NoError(t, s.Admit(kmsg.Produce, start))
		require.ErrorIs(t, s.Admit(kmsg.Produce, late), errExpired)
		return s
	}
	s := loggedIn()
	require.NoError(t, logIn(s, users, "PLAIN", alice, late))
	require.NoError(t, s.Admit(kmsg.Produce, late))
	require.ErrorIs(t, logIn(s, users, "PLAIN", alice, late), ErrOutOfTurn, "not twice in a second")

	for want, renew := range map[string]func(*Session) error{
		`tried to go on as "User:bob"`: func(s *Session) error { return logIn(s, users, "PLAIN", "\x00bob\x00secret", start) },
		"another mechanism":            func(s *Session) error { return logIn(s, users, "SCRAM-SHA-256", "n,,n=alice,r=a", start) },
		"does not exist":               func(s *Session) error { return logIn(s, newUsers(t), "PLAIN", alice, start) },
		"asked to act as another":      func(s *Session) error { return logIn(s, users, "PLAIN", "bob"+alice, start) },
	} {
		s := loggedIn()
		require.ErrorContains(t, renew(s), want)
		require.Error(t, s.Admit(kmsg.Produce, start))
		require.Error(t, s.Admit(kmsg.SASLHandshake, start))
	}
}

func TestPLAINGoesByTheStrongestCredential(t *testing.T) {
	renewed, err := access.DeriveCredentials("renewed")
	require.NoError(t, err)
	users := newUsers(t, "alice", "bob")
	users = users.With(users.Named("alice").With(renewed[1]), users.Named("bob").Without(access.ScramSHA512))
	for token, accepted := range map[string]bool{"\x00alice\x00renewed": true, "\x00alice\x00secret": false, "\x00bob\x00secret": true} {
		require.Equal(t, accepted, logIn(NewSession(listener), users, "PLAIN", token, start) == nil, "%q", token)
	}
}

func TestSCRAMTakesOnlyItsOwnNonceOrOldLibrdkafkas(t *testing.T) {
	users := newUsers(t, "a,b=c")
	credential, _ := users.Named("a,b=c").Credential(access.ScramSHA256)
	salted, err := pbkdf2.Key(sha256.New, "secret", credential.Salt, int(credential.Iterations), sha256.Size)
	require.NoError(t, err)
	sign := func(key []byte, text string) []byte {
		mac := hmac.New(sha256.New, key)
		mac.Write([]byte(text))
		return mac.Sum(nil)
	}
	for final, accepted := range map[string]bool{
		"c=biws,r=NONCE": true, "c=biws,r=mineNONCE": true, "c=biws,r=NONCE,x=y": true,
		"c=biws,r=mine": false, "c=biws,r=otherNONCE": false, "c=eSws,r=NONCE": false,
	} {
		const first = "n=a=2Cb=3Dc,r=mine"
		s := NewSession(listener)
		require.NoError(t, s.Handshake("SCRAM-SHA-256", false, start))
		challenge, _, err := s.Step("n,,"+first, users, start)
		require.NoError(t, err)
		require.False(t, s.LoggedIn())
		nonce, _, _ := strings.Cut(strings.TrimPrefix(challenge, "r="), ",")
		final = strings.Replace(final, "NONCE", nonce, 1)
		proof := sign(credential.StoredKey, first+","+challenge+","+final)
		subtle.XORBytes(proof, proof, sign(salted, "Client Key"))
		_, _, err = s.Step(final+",p="+encode(proof), users, start)
		require.Equal(t, accepted, err == nil && s.Principal() == "User:a,b=c", "%s: %v", final, err)
	}
}

func FuzzTokens(f *testing.F) {
	users := newUsers(f, "alice")
	f.Add("n,,n=alice,r=a", "c=biws,r=a,p=AAAA")
	f.Add("p=tls-unique,,n=alice,r=a", "")
	f.Add("y,a=bob,n==,r=", "\x00alice\x00")
	f.Fuzz(func(t *testing.T, first, second string) {
		s := NewSession(listener)
		if logIn(s, users, "SCRAM-SHA-256", first, start) == nil {
			_, _, err := s.Step(second, users, start)
			require.Error(t, err)
		}
		require.False(t, s.LoggedIn())
	})
}
