// Package access says who a client is and what it may do: users and their credentials,
// the principals of certificates, ACLs, and quotas.
//
// Users, ACLs and Quotas are immutable values, whose zero is empty. A change returns a
// new one, which shares with the old all that it leaves alone. Two that are == hold the same.
//
// It is not a supported API; only the root package is.
package access

import (
	"fmt"
	"math"
	"net/netip"
	"strings"
)

// Principal is TYPE:NAME. Every client's type is User.
type Principal string

const (
	// Anonymous is the principal of a client that has shown no credentials.
	Anonymous Principal = "User:ANONYMOUS"
	// everyone stands in an ACL for every principal.
	everyone Principal = "User:*"
)

// UserPrincipal returns the principal of a user, or of a certificate's mapped subject.
func UserPrincipal(name string) Principal { return Principal("User:" + name) }

// Name returns the principal without its type.
func (p Principal) Name() string {
	_, name, _ := strings.Cut(string(p), ":")
	return name
}

// Valid reports whether the principal has a type.
func (p Principal) Valid() bool { return strings.Contains(string(p), ":") }

func (p Principal) String() string { return quote(string(p)) }

// Client is all that an ACL can tell about whoever sent a request.
type Client struct {
	Principal Principal
	Host      netip.Addr
}

// NewClient takes the host as text. An IPv4 client of an IPv6 socket counts as IPv4.
func NewClient(principal Principal, host string) Client {
	address, _ := netip.ParseAddr(host) // What is no address is matched only by the host *.
	return Client{principal, address.Unmap().WithZone("")}
}

func (c Client) String() string { return fmt.Sprintf("%v at %v", c.Principal, c.Host) }

// maxName is the longest string that every version of a request can carry back.
const maxName = math.MaxInt16

// quote keeps a client's text short, on one line and free of control characters.
func quote(text string) string { return fmt.Sprintf("%.256q", text) }
