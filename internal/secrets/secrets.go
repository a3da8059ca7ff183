// Package secrets reads the files that hold the secrets of the bus and the HTTP port, and reads
// them again when they change. None of its errors quotes a file.
package secrets

import (
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"github.com/troupe/troupe/bus"
	"github.com/troupe/troupe/internal/certificates"
	"github.com/troupe/troupe/internal/certificates/watched"
)

const (
	// minLength makes a random secret too long to guess, since nothing slows a guesser down.
	minLength = 16
	// maxLength fits NATS's control line however the secret is escaped.
	maxLength = 512
	// maxSecrets in one file is more than any rotation needs.
	maxSecrets = 16
)

// Files are paths. Each file has a secret on each line, all of which are accepted.
type Files struct {
	// Own is the brokers', or whichever a command has been given. Its first secret is the one that is presented.
	Own string
	// Observer may be "".
	Observer string
}

// Store is what the files held when they were last sound. A nil one holds nothing.
// It is safe for concurrent use.
type Store struct{ files *watched.Files[contents] }

type contents struct {
	presented string
	accepted  []accepted
}

type accepted struct {
	// digest is what is compared, so that the time which that takes tells nothing of the secret's length.
	digest [sha256.Size]byte
	role   bus.Role
}

// Open reads the files, or returns nil if there are none.
func Open(files Files, logger *slog.Logger) (*Store, error) {
	switch {
	case files == Files{}:
		return nil, nil
	case files.Own == "":
		return nil, errors.New("--observer-secret-file limits nobody while the brokers have no secret; give --secret-file too")
	}
	watching, err := watched.Open("secret", []watched.File{
		{Path: files.Own, Flag: "--secret-file"}, {Path: files.Observer, Flag: "--observer-secret-file"},
	}, files.parse, logger)
	if err != nil {
		return nil, err
	}
	return &Store{watching}, nil
}

// Judge returns what a secret allows.
func (s *Store) Judge(secret string) (role bus.Role) {
	digest := sha256.Sum256([]byte(secret))
	for _, known := range s.files.Current().accepted {
		if subtle.ConstantTimeCompare(digest[:], known.digest[:]) == 1 {
			role = known.role
		}
	}
	return role
}

// Credentials returns what a caller brings to a bus, who has these secrets and those TLS files.
// With needTLS, a secret is told to no bus that is without it.
func (s *Store) Credentials(trust *certificates.Store, needTLS bool) bus.Credentials {
	credentials := bus.Credentials{TLS: trust.Client}
	if s != nil {
		credentials.Secret, credentials.NeedTLS = func() string { return s.files.Current().presented }, needTLS
	}
	return credentials
}

func (f Files) parse(texts []string) (read contents, err error) {
	own, err := parse(f.Own, texts[0])
	if err != nil {
		return read, err
	}
	read.presented = own[0]
	for _, secret := range own {
		read.accepted = append(read.accepted, accepted{sha256.Sum256([]byte(secret)), bus.RoleBroker})
	}
	if f.Observer == "" {
		return read, nil
	}
	observers, err := parse(f.Observer, texts[1])
	for _, secret := range observers {
		if slices.Contains(own, secret) {
			return read, fmt.Errorf("%q and %q have a secret in common, which would let an observer do anything; give each its own", f.Own, f.Observer)
		}
		read.accepted = append(read.accepted, accepted{sha256.Sum256([]byte(secret)), bus.RoleObserver})
	}
	return read, err
}

// parse is strict, since any line that it took by mistake, such as a heading, would be a secret that can be guessed.
func parse(path, text string) (secrets []string, err error) {
	const remedy = `make one with "openssl rand -hex 32"`
	for i, line := range strings.Split(text, "\n") {
		line = strings.TrimSpace(line)
		var fault string
		switch {
		case line == "" || strings.HasPrefix(line, "#"):
			continue
		case strings.ContainsFunc(line, func(r rune) bool { return r <= ' ' || r > '~' }):
			fault = "has a space, or something that is not printable ASCII"
		case len(line) < minLength:
			fault = fmt.Sprintf("is shorter than %d characters", minLength)
		case len(line) > maxLength:
			fault = fmt.Sprintf("is longer than %d characters", maxLength)
		case len(secrets) == maxSecrets:
			return nil, fmt.Errorf("%q has over %d secrets, one on each line; check that it is the right file", path, maxSecrets)
		default:
			secrets = append(secrets, line)
			continue
		}
		return nil, fmt.Errorf("the secret on line %d of %q %s; %s", i+1, path, fault, remedy)
	}
	if len(secrets) == 0 {
		return nil, fmt.Errorf("%q holds no secret, apart from any line that begins with #; %s", path, remedy)
	}
	return secrets, nil
}
