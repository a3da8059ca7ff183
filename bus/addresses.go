package bus

import (
	"slices"
	"sync"
)

// addressSource is a way of learning a peer's address.
type addressSource int

const (
	// remembered is from our records, which may be of any age, and introduced from the peer itself.
	remembered addressSource = iota
	introduced
	configured
	addressSources
)

// addresses are what has been said of where a peer is. None is ever ruled out by our
// records, since a broker may go back to an address that they say it has left.
type addresses struct {
	mu   sync.Mutex
	said [addressSources]string
	// own are all that the peer has given for itself, at any time.
	own []string
	// misses counts the failed dials since the peer last spoke.
	misses int
}

// current is the address to dial next.
func (a *addresses) current() string {
	a.mu.Lock()
	defer a.mu.Unlock()
	// An operator's address that the peer never had leads through a proxy, or is its new one. An
	// operator who only repeated the peer's own has no view of where it went.
	given := a.said[configured]
	if given != "" && !slices.Contains(a.own, given) {
		return given
	}
	likely := []string{a.said[introduced], a.said[remembered]}
	if a.said[introduced] == "" {
		likely = append(likely, given)
	}
	likely = slices.Compact(slices.DeleteFunc(likely, func(address string) bool { return address == "" }))
	if len(likely) == 0 {
		return ""
	}
	return likely[a.misses%len(likely)]
}

func (a *addresses) set(address string, source addressSource) {
	a.mu.Lock()
	a.said[source] = address
	if source == introduced {
		a.misses = 0
	}
	a.mu.Unlock()
	if source != configured {
		a.had(address)
	}
}

func (a *addresses) had(own ...string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, address := range own {
		if !slices.Contains(a.own, address) {
			a.own = append(a.own, address)
		}
	}
}

// miss gives another address its turn, if there is a doubt.
func (a *addresses) miss() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.misses++
}

// contradicts reports whether the peer has given another address.
func (a *addresses) contradicts(address string) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.said[introduced] != "" && a.said[introduced] != address
}
