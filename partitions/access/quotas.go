package access

import (
	"cmp"
	"fmt"
	"iter"
	"math"
	"strings"

	"github.com/tidwall/btree"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/troupe/troupe/partitions/refusal"
)

// Flow is the bytes that a quota limits.
type Flow int8

// The flows, each of which has a rate of its own.
const (
	Produced Flow = iota
	Fetched
)

var flowKeys = [...]string{Produced: "producer_byte_rate", Fetched: "consumer_byte_rate"}

// String is Kafka's key for the flow's rate.
func (f Flow) String() string { return flowKeys[f] }

// FlowOf returns the flow that a key limits, or refuses a key that nothing would enforce.
func FlowOf(key string) (Flow, error) {
	for flow, known := range flowKeys {
		if key == known {
			return Flow(flow), nil
		}
	}
	return 0, refusal.New(kerr.InvalidRequest, "Troupe enforces no quota %s, only %v and %v", quote(key), Produced, Fetched)
}

// Rate is in bytes a second. Kafka's requests carry it as a float, though it must be whole.
type Rate float64

// Unlimited is the rate of a flow for which a quota says nothing.
const Unlimited Rate = 0

// Validate refuses a rate that cannot be set.
func (r Rate) Validate() error {
	if _, fraction := math.Modf(float64(r)); r >= 1 && r <= math.MaxInt64 && fraction <= 1e-6 {
		return nil
	}
	return refusal.New(kerr.InvalidRequest, "a rate is a whole number of bytes a second, from 1 to 2^63, not %v", float64(r))
}

// Scope says how an entity chooses among users, or among client ids.
type Scope int8

const (
	// Shared makes no distinction: all of them draw on one quota.
	Shared Scope = iota
	// Each gives a quota to each that has no other. Kafka calls it the default.
	Each
	// Named is for one of them.
	Named
)

// Selector is one half of an entity.
type Selector struct {
	Scope Scope  `cbor:"1,keyasint,omitempty"`
	Name  string `cbor:"2,keyasint,omitempty"`
}

func (s Selector) compare(other Selector) int {
	return cmp.Or(cmp.Compare(s.Scope, other.Scope), strings.Compare(s.Name, other.Name))
}

// Entity is whom a quota is for. At least one half is not Shared.
type Entity struct {
	User     Selector `cbor:"1,keyasint"`
	ClientID Selector `cbor:"2,keyasint"`
}

// Validate refuses an entity that stands for no client.
func (e Entity) Validate() error {
	if e == (Entity{}) {
		return refusal.New(kerr.InvalidRequest, "a quota is for a user, a client id, or both")
	}
	for _, half := range [...]Selector{e.User, e.ClientID} {
		if half.Scope == Named && (half.Name == "" || len(half.Name) > maxName) {
			return refusal.New(kerr.InvalidRequest, "a name has from 1 to %d bytes, or is null for the default", maxName)
		}
	}
	return nil
}

func (e Entity) String() string {
	var halves []string
	for i, half := range [...]Selector{e.User, e.ClientID} {
		switch noun := [...]string{"user", "client id"}[i]; half.Scope {
		case Each:
			halves = append(halves, "the default "+noun)
		case Named:
			halves = append(halves, noun+" "+quote(half.Name))
		}
	}
	return strings.Join(halves, " with ")
}

// Rates has one for each Flow.
type Rates [len(flowKeys)]Rate

func (r Rates) String() string {
	var limits []string
	for flow, rate := range r {
		if rate != Unlimited {
			limits = append(limits, fmt.Sprintf("%v=%.0f", Flow(flow), rate))
		}
	}
	return cmp.Or(strings.Join(limits, " "), "no quota")
}

// Quota is the rates of an entity. One that limits nothing does not exist.
type Quota struct {
	Entity Entity `cbor:"1,keyasint"`
	Rates  Rates  `cbor:"2,keyasint"`
}

func (q Quota) compare(other Quota) int {
	return cmp.Or(q.Entity.User.compare(other.Entity.User), q.Entity.ClientID.compare(other.Entity.ClientID))
}

// Quotas is a set of quotas, by entity.
type Quotas struct{ set sorted[Quota] }

// With returns the set with each of the quotas in place of its entity's.
func (s Quotas) With(quotas ...Quota) Quotas {
	if len(quotas) == 0 {
		return s
	}
	return Quotas{s.set.edit(func(tree *btree.BTreeG[Quota]) {
		for _, quota := range quotas {
			if quota.Rates == (Rates{}) {
				tree.Delete(quota)
			} else {
				tree.Set(quota)
			}
		}
	})}
}

// Len counts the quotas.
func (s Quotas) Len() int { return s.set.len() }

// All yields every quota, by entity.
func (s Quotas) All() iter.Seq[Quota] { return s.set.all() }

// Of returns an entity's own rates.
func (s Quotas) Of(entity Entity) Rates {
	quota, _ := s.set.get(Quota{Entity: entity})
	return quota.Rates
}

// Account is the clients whose bytes count together. Neither half of its entity is Each.
type Account struct {
	Entity Entity
	Flow   Flow
}

// Limit is the quota that holds for one client.
type Limit struct {
	Account Account
	Rate    Rate
}

// precedence is Kafka's, as the scopes of the user and of the client id.
var precedence = [...][2]Scope{
	{Named, Named}, {Named, Each}, {Named, Shared}, {Each, Named}, {Each, Each}, {Each, Shared}, {Shared, Named}, {Shared, Each},
}

// LimitOf finds the most specific quota that limits a client's flow.
func (s Quotas) LimitOf(principal Principal, clientID string, flow Flow) (_ Limit, limited bool) {
	if s.Len() == 0 {
		return Limit{}, false
	}
	for _, scopes := range precedence {
		user, countedUser := scopes[0].selectors(principal.Name())
		client, countedClient := scopes[1].selectors(clientID)
		if rate := s.Of(Entity{user, client})[flow]; rate != Unlimited {
			return Limit{Account{Entity{countedUser, countedClient}, flow}, rate}, true
		}
	}
	return Limit{}, false
}

// selectors returns how a quota of this scope would choose a name, and how its account does.
func (s Scope) selectors(name string) (quota, account Selector) {
	switch s {
	case Named:
		return Selector{Named, name}, Selector{Named, name}
	case Each:
		return Selector{Scope: Each}, Selector{Named, name}
	}
	return Selector{}, Selector{}
}
