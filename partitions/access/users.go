package access

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"iter"
	"math/bits"
	mathrand "math/rand/v2"
	"slices"
	"strings"

	"github.com/tidwall/btree"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/troupe/troupe/partitions/refusal"
)

// User is someone who can log in with a password. One with no credentials does not exist.
type User struct {
	Name string `cbor:"1,keyasint"`
	// Credentials has at most one for each mechanism, in their order.
	Credentials []Credential `cbor:"2,keyasint,omitempty"`
}

func (u User) compare(other User) int { return strings.Compare(u.Name, other.Name) }

// ValidateUserName refuses a name that no user can have.
func ValidateUserName(name string) error {
	if name == "" || len(name) > maxName {
		return refusal.New(kerr.UnacceptableCredential, "a user's name has from 1 to %d bytes", maxName)
	}
	return nil
}

// Credential returns the user's for a mechanism.
func (u User) Credential(mechanism Mechanism) (Credential, bool) {
	for _, credential := range u.Credentials {
		if credential.Mechanism == mechanism {
			return credential, true
		}
	}
	return Credential{}, false
}

// With returns the user with a credential added or replaced.
func (u User) With(credential Credential) User {
	u = u.Without(credential.Mechanism)
	u.Credentials = append(u.Credentials, credential)
	slices.SortFunc(u.Credentials, func(a, b Credential) int { return cmp.Compare(a.Mechanism, b.Mechanism) })
	return u
}

// Without returns the user with no credential for a mechanism.
func (u User) Without(mechanism Mechanism) User {
	u.Credentials = slices.DeleteFunc(slices.Clone(u.Credentials), func(c Credential) bool { return c.Mechanism == mechanism })
	return u
}

// DecoyKey is the cluster's secret, from which it makes up credentials for users that do not exist.
type DecoyKey [32]byte

// NewDecoyKey draws one.
func NewDecoyKey() (key DecoyKey) {
	_, _ = rand.Read(key[:]) // It never fails.
	return key
}

// String keeps the key out of whatever prints it.
func (DecoyKey) String() string { return "[secret]" }

// Users is a set of users, by name.
type Users struct {
	set sorted[User]
	// DecoyKey is zero until there has been a user, and never changes afterwards.
	DecoyKey DecoyKey
}

// With returns the set with each of the users in place of its namesake.
func (s Users) With(users ...User) Users {
	if len(users) == 0 {
		return s
	}
	s.set = s.set.edit(func(tree *btree.BTreeG[User]) {
		for _, user := range users {
			if len(user.Credentials) == 0 {
				tree.Delete(user)
			} else {
				tree.Set(user)
			}
		}
	})
	return s
}

// Len counts the users.
func (s Users) Len() int { return s.set.len() }

// All yields every user, by name.
func (s Users) All() iter.Seq[User] { return s.set.all() }

// Named returns a user, who has no credentials if there is none of that name.
func (s Users) Named(name string) User {
	user, _ := s.set.get(User{Name: name})
	user.Name = name
	return user
}

// CredentialOrDecoy returns a user's credential, or else one that no password fits. SCRAM shows
// the salt and the iterations to anyone who names a user. So a decoy is the same each time and on
// every broker, and has the looks of a real one. It is made in either case, to take the same time.
func (s Users) CredentialOrDecoy(name string, mechanism Mechanism) (_ Credential, genuine bool) {
	decoy := s.decoy(name, mechanism)
	if credential, found := s.Named(name).Credential(mechanism); found {
		return credential, true
	}
	return decoy, false
}

// saltAlphabets are those of Kafka's tools, and of DeriveCredentials. Other clients draw any bytes.
var saltAlphabets = []string{"abcdefghijklmnopqrstuvwxyz0123456789", "ABCDEFGHIJKLMNOPQRSTUVWXYZ234567"}

// model returns the credential whose looks a decoy takes. Each tool makes salts in its own way, so
// names that are not there are spread over all the users, and no look is proof of a real one.
func (s Users) model(name string, mechanism Mechanism) Credential {
	if s.Len() == 0 {
		return Credential{Iterations: minIterations, Salt: make([]byte, 24)}
	}
	place, _ := bits.Mul64(binary.BigEndian.Uint64(ScramSHA256.sign(s.DecoyKey[:], "model"+name)), uint64(s.Len()))
	user := s.set.at(int(place))
	if own := s.Named(name); len(own.Credentials) > 0 {
		user = own
	}
	if credential, found := user.Credential(mechanism); found {
		return credential
	}
	return user.Credentials[0]
}

func (s Users) decoy(name string, mechanism Mechanism) Credential {
	model := s.model(name, mechanism)
	stream := mathrand.NewChaCha8([sha256.Size]byte(ScramSHA256.sign(s.DecoyKey[:], mechanism.String()+name)))
	salt := make([]byte, len(model.Salt))
	_, _ = stream.Read(salt) // It never fails.
	for _, alphabet := range saltAlphabets {
		if strings.Trim(string(model.Salt), alphabet) == "" {
			for i := range salt {
				salt[i] = alphabet[stream.Uint64()%uint64(len(alphabet))]
			}
		}
	}
	// No hash is all zeros.
	size := mechanism.NewHash().Size()
	return Credential{Mechanism: mechanism, Iterations: model.Iterations, Salt: salt, StoredKey: make([]byte, size), ServerKey: make([]byte, size)}
}
