package bus

import (
	"crypto/sha256"
	"fmt"
	"strings"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
)

// Role is what a secret allows.
type Role int

const (
	// RoleNone is that of a wrong secret.
	RoleNone Role = iota
	// RoleObserver may trace, and ask what changes nothing.
	RoleObserver
	// RoleBroker may do anything.
	RoleBroker
)

// observerPermissions lists all that an observer may do, so a new subject is closed to it.
func observerPermissions(inboxKey string) *server.Permissions {
	return &server.Permissions{
		Publish: &server.SubjectPermission{Allow: []string{whoSubject, "troupe.ask.*.*", "trace.*.pull"}},
		Subscribe: &server.SubjectPermission{
			Allow: []string{"trace.*", inboxOf(inboxKey) + ".>"},
			// The server lets "trace.>" pass for "trace.*", and it would bring the others' pulls.
			Deny: []string{"trace.*.>"},
		},
	}
}

// inboxOf returns where the replies to one connection go. That gives a random key as its user name.
// The inbox is a digest of it, so that neither a wildcard nor another's inbox can be claimed.
func inboxOf(key string) string {
	digest := sha256.Sum256([]byte(key))
	return fmt.Sprintf("%s%x", nats.InboxPrefix, digest[:16])
}

// answerable reports whether a request's reply would go to an inbox. The asker chooses that subject and the
// server does not check it, so an observer could otherwise have a broker publish on a lane for it.
func answerable(request *nats.Msg) bool { return strings.HasPrefix(request.Reply, nats.InboxPrefix) }
