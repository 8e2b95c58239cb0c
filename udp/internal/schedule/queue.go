// Package schedule is a priority queue of items by their times.
package schedule

import "time"

// A Queue yields its earliest item, and the first pushed among equals. The zero
// value is empty.
type Queue[T any] struct {
	entries []entry[T] // a binary heap; container/heap would add a fifth to the time of a delayed capture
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

// Push adds an item.
func (q *Queue[T]) Push(at time.Duration, item T) {
	q.pushed++
	e := entry[T]{at, q.pushed, item}
	q.entries = append(q.entries, e)
	q.fill(len(q.entries)-1, e)
}

// Pop removes the earliest item. The Queue must not be empty.
func (q *Queue[T]) Pop() (at time.Duration, item T) {
	h, last, hole := q.entries, len(q.entries)-1, 0
	first := h[0]
	// The last entry is mostly among the latest, so the hole goes all the way down to meet it.
	for child := 1; child < last; child = 2*hole + 1 {
		if child+1 < last && h[child+1].isBefore(&h[child]) {
			child++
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
	for parent := (hole - 1) / 2; hole > 0 && e.isBefore(&h[parent]); parent = (hole - 1) / 2 {
		h[hole], hole = h[parent], parent
	}
	h[hole] = e
}

func (e *entry[T]) isBefore(other *entry[T]) bool {
	return e.at < other.at || e.at == other.at && e.serial < other.serial
}
