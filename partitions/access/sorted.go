package access

import (
	"iter"

	"github.com/tidwall/btree"
)

// ordered is an item that has a key, by which it is sorted.
type ordered[T any] interface{ compare(T) int }

// sorted is an immutable set with one item for each key. Its zero is empty.
type sorted[T ordered[T]] struct{ tree *btree.BTreeG[T] }

// edit returns the set after a change, which copies only the nodes that it touches.
func (s sorted[T]) edit(change func(*btree.BTreeG[T])) sorted[T] {
	var tree *btree.BTreeG[T]
	if s.tree == nil {
		tree = btree.NewBTreeGOptions(func(a, b T) bool { return a.compare(b) < 0 }, btree.Options{NoLocks: true, Degree: 8})
	} else {
		// Copy writes to its receiver, so that is a stand-in for the one that others are reading.
		tree = new(*s.tree).Copy()
	}
	if change(tree); tree.Len() == 0 {
		return sorted[T]{}
	}
	return sorted[T]{tree}
}

func (s sorted[T]) len() int {
	if s.tree == nil {
		return 0
	}
	return s.tree.Len()
}

func (s sorted[T]) get(key T) (item T, found bool) {
	if s.tree == nil {
		return item, false
	}
	return s.tree.Get(key)
}

// at takes an index below len.
func (s sorted[T]) at(index int) T {
	item, _ := s.tree.GetAt(index)
	return item
}

func (s sorted[T]) all() iter.Seq[T] {
	return func(yield func(T) bool) {
		if s.tree != nil {
			s.tree.Scan(yield)
		}
	}
}

// from yields the items at or after a key.
func (s sorted[T]) from(key T) iter.Seq[T] {
	return func(yield func(T) bool) {
		if s.tree != nil {
			s.tree.Ascend(key, yield)
		}
	}
}

// floor returns the last item at or before a key.
func (s sorted[T]) floor(key T) (item T, found bool) {
	if s.tree != nil {
		s.tree.Descend(key, func(first T) bool {
			item, found = first, true
			return false
		})
	}
	return item, found
}
