package access

import (
	"iter"

	"github.com/tidwall/btree"
)

// ACLs is a set of valid ACLs.
type ACLs struct{ set sorted[ACL] }

// ACLEdit adds an ACL, or deletes it. Either is safe to repeat.
type ACLEdit struct {
	ACL
	Deleted bool `cbor:"8,keyasint,omitempty"`
}

// With returns the set after the edits, in their order.
func (s ACLs) With(edits ...ACLEdit) ACLs {
	if len(edits) == 0 {
		return s
	}
	return ACLs{s.set.edit(func(tree *btree.BTreeG[ACL]) {
		for _, edit := range edits {
			if edit.Deleted {
				tree.Delete(edit.ACL)
			} else {
				tree.Set(edit.ACL)
			}
		}
	})}
}

// Len counts the ACLs.
func (s ACLs) Len() int { return s.set.len() }

// Has reports whether the set holds this very ACL.
func (s ACLs) Has(acl ACL) bool {
	_, found := s.set.get(acl)
	return found
}

// All yields every ACL, with those of a pattern together.
func (s ACLs) All() iter.Seq[ACL] { return s.set.all() }

// of yields the ACLs of one pattern, from a principal on.
func (s ACLs) of(pattern Pattern, first Principal) iter.Seq[ACL] {
	return func(yield func(ACL) bool) {
		for acl := range s.set.from(ACL{Pattern: pattern, Principal: first}) {
			if acl.Pattern != pattern || !yield(acl) {
				return
			}
		}
	}
}

func (s ACLs) hasPattern(pattern Pattern) bool {
	for range s.of(pattern, "") {
		return true
	}
	return false
}

// covering yields each pattern that has ACLs and covers a resource.
func (s ACLs) covering(resource Resource) iter.Seq[Pattern] {
	return func(yield func(Pattern) bool) {
		exact, every := Pattern{resource, literal}, Pattern{Resource{resource.Type, wildcard}, literal}
		if s.hasPattern(exact) && !yield(exact) || exact != every && s.hasPattern(every) && !yield(every) {
			return
		}
		// A shorter prefix sorts before the candidate, and whatever lies between the two
		// begins with it too. So only what the candidate shares with its neighbour is left to try.
		for candidate := (Pattern{resource, prefixed}); candidate.Name != ""; {
			if s.hasPattern(candidate) && !yield(candidate) {
				return
			}
			neighbour, found := s.set.floor(ACL{Pattern: candidate})
			if !found || neighbour.Type != resource.Type || neighbour.PatternType != prefixed {
				return
			}
			candidate.Name = commonPrefix(candidate.Name[:len(candidate.Name)-1], neighbour.Name)
		}
	}
}

func commonPrefix(a, b string) string {
	shared := 0
	for shared < min(len(a), len(b)) && a[shared] == b[shared] {
		shared++
	}
	return a[:shared]
}
