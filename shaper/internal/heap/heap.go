// Package heap is a min-heap of ranked values. Unlike container/heap it does
// not box them, and it keeps each rank beside its value, so that sifting
// through 100,000 keys touches none of them.
package heap

import "slices"

// arity is how many children a node has. One cache line holds four small entries.
const arity = 4

// An Entry is a value and its rank.
type Entry[V any] struct {
	Rank  int64
	Value V
}

// A Heap yields its entries lowest rank first. The zero value is empty.
type Heap[V any] struct {
	// Before, if set, orders values of equal rank.
	Before func(a, b *V) bool

	entries []Entry[V]
}

// Len is the number of entries.
func (h *Heap[V]) Len() int { return len(h.entries) }

// Top is the entry that Pop would return. It is valid until the heap changes.
func (h *Heap[V]) Top() *Entry[V] { return &h.entries[0] }

// Entries returns all entries, in no particular order.
func (h *Heap[V]) Entries() []Entry[V] { return h.entries }

// Clear removes all entries.
func (h *Heap[V]) Clear() {
	clear(h.entries)
	h.entries = h.entries[:0]
}

// Push adds a value.
func (h *Heap[V]) Push(rank int64, value V) {
	if len(h.entries) == cap(h.entries) {
		// append would grow in small steps, and leave far more garbage.
		h.entries = slices.Grow(h.entries, len(h.entries))
	}
	h.entries = append(h.entries, Entry[V]{rank, value})
	e := h.entries
	for i := len(e) - 1; i > 0; {
		parent := (i - 1) / arity
		if e[i].Rank > e[parent].Rank || !h.less(&e[i], &e[parent]) {
			break
		}
		e[i], e[parent] = e[parent], e[i]
		i = parent
	}
}

// Pop removes and returns the top entry.
func (h *Heap[V]) Pop() Entry[V] {
	e, last := h.entries, len(h.entries)-1
	top := e[0]
	e[0] = e[last]
	e[last] = Entry[V]{}
	h.entries = e[:last]
	h.siftDown()
	return top
}

// Rerank gives the top entry a new rank.
func (h *Heap[V]) Rerank(rank int64) {
	h.entries[0].Rank = rank
	h.siftDown()
}

func (h *Heap[V]) siftDown() {
	e := h.entries
	for i, first := 0, 1; first < len(e); first = i*arity + 1 {
		least, rank := first, e[first].Rank
		for child := first + 1; child < min(first+arity, len(e)); child++ {
			// This is less, written out: the call would not be inlined.
			if r := e[child].Rank; r < rank || r == rank && h.Before != nil && h.Before(&e[child].Value, &e[least].Value) {
				least, rank = child, r
			}
		}
		if !h.less(&e[least], &e[i]) {
			return
		}
		e[i], e[least] = e[least], e[i]
		i = least
	}
}

func (h *Heap[V]) less(a, b *Entry[V]) bool {
	return a.Rank < b.Rank || a.Rank == b.Rank && h.Before != nil && h.Before(&a.Value, &b.Value)
}
