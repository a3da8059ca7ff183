package bus

import (
	"context"
	"crypto/subtle"
	"log/slog"
	"maps"
	"net"
	"regexp"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats-server/v2/server"
)

const (
	// reviewInterval is how long a connection can outlast the secret that it came with.
	reviewInterval = time.Second
	// maxObserverConnections keeps observers from taking the connections that brokers need.
	maxObserverConnections = 256
)

// nodeName is all of a caller's own words that is logged. Any others might be a secret, given in the wrong place.
var nodeName = regexp.MustCompile(`^broker \d{1,10}$`)

// doorkeeper admits a server's connections by their secrets.
type doorkeeper struct {
	server *Server
	judge  func(secret string) Role

	mu sync.Mutex
	// admitted holds, by the server's ids, the connections from other processes. Some may have closed.
	admitted map[uint64]admission
}

type admission struct {
	secret string
	role   Role
}

// Check implements server.Authentication.
func (d *doorkeeper) Check(client server.ClientAuthentication) bool {
	said := client.GetOpts()
	if subtle.ConstantTimeCompare([]byte(said.Password), []byte(d.server.innerSecret)) == 1 {
		client.RegisterUser(&server.User{Username: "broker"})
		return true
	}
	role := d.judge(said.Password)
	switch role {
	case RoleBroker:
		client.RegisterUser(&server.User{Username: "broker"})
	case RoleObserver:
		client.RegisterUser(&server.User{Username: "observer", Permissions: observerPermissions(said.Username)})
		d.makeRoomForObserver()
	default:
		d.logRefusal(client)
		return false
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.admitted[client.GetID()] = admission{said.Password, role}
	return true
}

func (d *doorkeeper) logRefusal(client server.ClientAuthentication) {
	said, host, cause := client.GetOpts(), "", "its secret is not one of ours; check --secret-file there and here"
	if address, ok := client.RemoteAddress().(*net.TCPAddr); ok {
		host = address.IP.String()
	}
	if said.Password == "" {
		cause = "it has no secret; give it --secret-file"
	}
	d.server.log.refused(host, nodeName.FindString(said.Name), cause)
}

// makeRoomForObserver drops the oldest. The newest could only be told that its secret is wrong.
func (d *doorkeeper) makeRoomForObserver() {
	open := d.open()
	maps.DeleteFunc(open, func(_ uint64, a admission) bool { return a.role != RoleObserver })
	for _, id := range slices.Sorted(maps.Keys(open))[:max(len(open)+1-maxObserverConnections, 0)] {
		d.server.log.warnings.Warn("dropping observers' oldest connections to the bus", slog.Int("limit", maxObserverConnections))
		_ = d.server.nats.DisconnectClientByID(id) // It may have closed by now.
	}
}

// open forgets the connections that have closed, and returns a copy of the rest.
func (d *doorkeeper) open() map[uint64]admission {
	d.mu.Lock()
	defer d.mu.Unlock()
	maps.DeleteFunc(d.admitted, func(id uint64, _ admission) bool { return d.server.nats.GetClient(id) == nil })
	return maps.Clone(d.admitted)
}

// review drops each connection whose secret has been withdrawn, until ctx ends. A peer
// dials again within milliseconds, with the secret that it has by then.
func (d *doorkeeper) review(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(UntilBeat(time.Now(), reviewInterval)):
		}
		d.judge("") // This reads the files, so that a change is taken and logged though nobody calls.
		for id, admitted := range d.open() {
			if d.judge(admitted.secret) != admitted.role {
				_ = d.server.nats.DisconnectClientByID(id) // It may have closed by now.
			}
		}
	}
}
