package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// unreached has the brokers whose advertised address last failed to connect. To a command, one
// that is up but misadvertised looks as if it were down, and only the address tells them apart.
type unreached struct {
	mu    sync.Mutex
	notes map[int32]string
}

func (u *unreached) OnBrokerConnect(broker kgo.BrokerMetadata, _ time.Duration, _ net.Conn, err error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	gaveUp := errors.Is(err, context.Canceled) || errors.Is(err, kgo.ErrClientClosed)
	switch isSeed := broker.NodeID < 0; {
	case err == nil:
		delete(u.notes, broker.NodeID)
	case !isSeed && !gaveUp:
		if u.notes == nil {
			u.notes = map[int32]string{}
		}
		u.notes[broker.NodeID] = fmt.Sprintf("; broker %d is advertised at %s, which cannot be reached (%v)",
			broker.NodeID, net.JoinHostPort(broker.Host, fmt.Sprint(broker.Port)), rootCause(err))
	}
}

// note ends a message with the first of them, if there is one.
func (u *unreached) note() string {
	u.mu.Lock()
	defer u.mu.Unlock()
	if len(u.notes) == 0 {
		return ""
	}
	return u.notes[slices.Min(slices.Collect(maps.Keys(u.notes)))]
}
