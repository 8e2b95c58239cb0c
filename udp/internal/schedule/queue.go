// Package schedule is a priority queue of items by their times.
package schedule

import (
	"math/bits"
	"time"
)

// arity is an entry's number of children. Four need half as many cache misses in a row as two.
const arity = 4

// A Queue yields its earliest item, and the first pushed among equals. The zero
// value is empty.
type Queue[T any] struct {
	entries []entry[T] // a heap; container/heap would add a fifth to the time of a delayed capture
	pushed  uint64
}

type entry[T any] struct {
	at     time.Duration
	serial uint64
	item   T
}

// Len returns the number of items.
func (q *Queue[T]) Len() int { return len(q.entries) }

// Earliest returns the time of the item that Pop would return.
func (q *Queue[T]) Earliest() time.Duration { return q.entries[0].at }

// Push adds an item. Its time must not be negative.
func (q *Queue[T]) Push(at time.Duration, item T) {
	q.pushed++
	e := entry[T]{at, q.pushed, item}
	q.entries = append(q.entries, e)
	q.fill(len(q.entries)-1, e)
}

// All yields the items in no particular order.
func (q *Queue[T]) All(yield func(T) bool) {
	for i := 0; i < len(q.entries) && yield(q.entries[i].item); i++ {
	}
}

// Pop removes the earliest item. The Queue must not be empty.
func (q *Queue[T]) Pop() (at time.Duration, item T) {
	h, last, hole := q.entries, len(q.entries)-1, 0
	first := h[0]
	// The last entry is mostly among the latest, so the hole goes all the way down to meet it.
	for child := 1; child < last; child = arity*hole + 1 {
		for sibling, end := child+1, min(child+arity, last); sibling < end; sibling++ {
			child += (sibling - child) * h[sibling].before(&h[child])
		}
		h[hole], hole = h[child], child
	}
	q.fill(hole, h[last])
	clear(h[last:])
	q.entries = h[:last]
	return first.at, first.item
}

// fill puts e in a hole, or as far above it as it belongs.
func (q *Queue[T]) fill(hole int, e entry[T]) {
	h := q.entries
	for parent := (hole - 1) / arity; hole > 0 && e.before(&h[parent]) == 1; parent = (hole - 1) / arity {
		h[hole], hole = h[parent], parent
	}
	h[hole] = e
}

// before is 1 if e comes before other, and otherwise 0. It subtracts, as a branch
// here is guessed wrong half the time.
func (e *entry[T]) before(other *entry[T]) int {
	_, borrow := bits.Sub64(e.serial, other.serial, 0)
	_, borrow = bits.Sub64(uint64(e.at), uint64(other.at), borrow)
	return int(borrow)
}
