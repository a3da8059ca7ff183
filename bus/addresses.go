package bus

import (
	"cmp"
	"slices"
	"sync"
)

// addressSource is a way of learning a peer's address.
type addressSource int

const (
	// remembered is from our records, and introduced from the peer itself.
	remembered addressSource = iota
	introduced
	configured
	addressSources
)

// addresses are what has been said of where a peer is.
type addresses struct {
	mu   sync.Mutex
	said [addressSources]string
}

// current prefers the operator's word, which may lead through a proxy, and then the peer's.
func (a *addresses) current() string {
	a.mu.Lock()
	defer a.mu.Unlock()
	return cmp.Or(a.said[configured], a.said[introduced], a.said[remembered])
}

// own is the address that the peer gave last. The caller holds mu.
func (a *addresses) own() string { return cmp.Or(a.said[introduced], a.said[remembered]) }

func (a *addresses) set(address string, source addressSource) {
	a.mu.Lock()
	defer a.mu.Unlock()
	was := a.own()
	if source == remembered && a.said[remembered] != "" && a.said[remembered] != address {
		a.said[introduced] = "" // It has registered since.
	}
	a.said[source] = address
	// An operator who only repeated the peer's own address has no view of where it went. Our
	// records may show that only after the peer has said where it is now.
	if given := a.said[configured]; source != configured && given != a.own() && (given == was || given == a.said[remembered]) {
		a.said[configured] = ""
	}
}

// disown forgets the operator's address if the peer has left it.
func (a *addresses) disown(former []string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if slices.Contains(former, a.said[configured]) {
		a.said[configured] = ""
	}
}

// contradicts reports whether the peer has given another address before.
func (a *addresses) contradicts(address string) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.own() != "" && a.own() != address
}
