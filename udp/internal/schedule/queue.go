// Package schedule is a priority queue of items by their times.
package schedule

import (
	"container/heap"
	"time"
)

// A Queue yields its earliest item, and the first pushed among equals. The zero
// value is empty.
type Queue[T any] struct {
	entries entries[T]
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
	q.entries = append(q.entries, entry[T]{at, q.pushed, item})
	heap.Push(&q.entries, nil)
}

// Pop removes the earliest item. The Queue must not be empty.
func (q *Queue[T]) Pop() (at time.Duration, item T) {
	first := q.entries[0]
	heap.Pop(&q.entries)
	return first.at, first.item
}

// entries is a [heap.Interface] whose Push and Pop carry no value, since boxing
// one would allocate. The Queue appends and reads the entries itself.
type entries[T any] []entry[T]

func (e *entries[T]) Len() int      { return len(*e) }
func (e *entries[T]) Swap(i, j int) { (*e)[i], (*e)[j] = (*e)[j], (*e)[i] }
func (e *entries[T]) Push(any)      {}

func (e *entries[T]) Less(i, j int) bool {
	a, b := &(*e)[i], &(*e)[j]
	return a.at < b.at || a.at == b.at && a.serial < b.serial
}

func (e *entries[T]) Pop() any {
	last := len(*e) - 1
	clear((*e)[last:])
	*e = (*e)[:last]
	return nil
}
