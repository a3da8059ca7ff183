package access

import (
	"bytes"
	"crypto/hmac"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"crypto/sha512"
	"crypto/subtle"
	"fmt"
	"hash"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/troupe/troupe/partitions/refusal"
)

// Mechanism is a kind of SCRAM, by Kafka's number for it.
type Mechanism int8

// The mechanisms for which a user can have a credential.
const (
	ScramSHA256 Mechanism = 1
	ScramSHA512 Mechanism = 2
)

// Mechanisms lists them all, the weakest first.
var Mechanisms = [...]Mechanism{ScramSHA256, ScramSHA512}

// String is the mechanism's name in SASL.
func (m Mechanism) String() string {
	switch m {
	case ScramSHA256:
		return "SCRAM-SHA-256"
	case ScramSHA512:
		return "SCRAM-SHA-512"
	}
	return fmt.Sprint("mechanism ", int8(m))
}

// Validate refuses a number that is no mechanism's.
func (m Mechanism) Validate() error {
	if m != ScramSHA256 && m != ScramSHA512 {
		return refusal.New(kerr.UnsupportedSaslMechanism, "%v is neither %v (1) nor %v (2)", m, ScramSHA256, ScramSHA512)
	}
	return nil
}

// NewHash starts the hash of a valid mechanism.
func (m Mechanism) NewHash() hash.Hash {
	if m == ScramSHA512 {
		return sha512.New()
	}
	return sha256.New()
}

func (m Mechanism) sign(key []byte, text string) []byte {
	mac := hmac.New(m.NewHash, key)
	mac.Write([]byte(text))
	return mac.Sum(nil)
}

const (
	// These are Kafka's bounds. The upper one also bounds what checking a password costs.
	minIterations, maxIterations = 4096, 16384
	// maxSalt is thirty times what clients draw.
	maxSalt = 1024
)

// Credential is what a server keeps of a password (RFC 5802). It cannot be used to log in,
// but guesses can be tried against it, so it is a secret.
type Credential struct {
	Mechanism  Mechanism `cbor:"1,keyasint"`
	Iterations int32     `cbor:"2,keyasint"`
	Salt       []byte    `cbor:"3,keyasint"`
	StoredKey  []byte    `cbor:"4,keyasint"`
	ServerKey  []byte    `cbor:"5,keyasint"`
}

// String keeps the secrets out of whatever prints a credential.
func (c Credential) String() string {
	return fmt.Sprintf("%v with %d iterations", c.Mechanism, c.Iterations)
}

// NewCredential makes one from a password that its client has salted, as AlterUserScramCredentials has it.
func NewCredential(mechanism Mechanism, iterations int32, salt, saltedPassword []byte) (Credential, error) {
	switch err := mechanism.Validate(); {
	case err != nil:
		return Credential{}, err
	case iterations < minIterations || iterations > maxIterations:
		return Credential{}, refusal.New(kerr.UnacceptableCredential, "a credential has from %d to %d iterations, not %d", minIterations, maxIterations, iterations)
	case len(saltedPassword) == 0:
		return Credential{}, refusal.New(kerr.UnacceptableCredential, "the salted password is empty")
	case len(salt) > maxSalt:
		return Credential{}, refusal.New(kerr.UnacceptableCredential, "a salt has at most %d bytes", maxSalt)
	}
	return Credential{
		Mechanism: mechanism, Iterations: iterations, Salt: bytes.Clone(salt),
		StoredKey: mechanism.storedKey(saltedPassword), ServerKey: mechanism.sign(saltedPassword, "Server Key"),
	}, nil
}

// DeriveCredentials makes one for each mechanism, with fresh salts.
func DeriveCredentials(password string) (credentials []Credential, err error) {
	if password == "" {
		return nil, refusal.New(kerr.UnacceptableCredential, "the password is empty")
	}
	for _, mechanism := range Mechanisms {
		draft := Credential{Mechanism: mechanism, Iterations: minIterations, Salt: []byte(rand.Text())}
		salted, err := draft.salted(password)
		if err == nil {
			draft, err = NewCredential(mechanism, draft.Iterations, draft.Salt, salted)
		}
		if err != nil {
			return nil, err
		}
		credentials = append(credentials, draft)
	}
	return credentials, nil
}

// Accepts reports whether the credential was made from a password. It takes milliseconds, by design.
func (c Credential) Accepts(password string) bool {
	salted, err := c.salted(password)
	return err == nil && hmac.Equal(c.Mechanism.storedKey(salted), c.StoredKey)
}

// Verify checks a client's SCRAM proof of an exchange, and returns the server's signature of it.
func (c Credential) Verify(transcript string, proof []byte) (signature []byte, proved bool) {
	clientKey := c.Mechanism.sign(c.StoredKey, transcript)
	if len(proof) != len(clientKey) {
		return nil, false
	}
	subtle.XORBytes(clientKey, clientKey, proof)
	if !hmac.Equal(c.Mechanism.digest(clientKey), c.StoredKey) {
		return nil, false
	}
	return c.Mechanism.sign(c.ServerKey, transcript), true
}

// salted takes the password's bytes as they are. Kafka's clients do not apply SASLprep.
func (c Credential) salted(password string) ([]byte, error) {
	return pbkdf2.Key(c.Mechanism.NewHash, password, c.Salt, int(c.Iterations), c.Mechanism.NewHash().Size())
}

func (m Mechanism) storedKey(saltedPassword []byte) []byte {
	return m.digest(m.sign(saltedPassword, "Client Key"))
}

func (m Mechanism) digest(data []byte) []byte {
	digest := m.NewHash()
	digest.Write(data)
	return digest.Sum(nil)
}
