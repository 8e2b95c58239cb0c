package timeline

import "github.com/throttle/throttle/shaper/internal/heap"

// A Queue yields its earliest item, and the first pushed among equals. Items
// that come in order, as most do, pass through a ring in constant time; only
// the others pay for a heap. The zero value is empty.
type Queue[T any] struct {
	ring       []heap.Entry[T] // its length is a power of two
	head, tail int             // they only grow; a mask makes them indexes

	// Each item in the heap is earlier than the ring's last, and was pushed
	// after any item of the same time in the ring.
	heap   heap.Heap[numbered[T]]
	serial uint32
}

type numbered[T any] struct {
	serial uint32 // wraps around
	item   T
}

// Len returns the number of items.
func (q *Queue[T]) Len() int { return q.tail - q.head + q.heap.Len() }

// Push adds an item.
func (q *Queue[T]) Push(at int64, item T) {
	if q.tail != q.head && at < q.slot(q.tail-1).Rank {
		if q.heap.Before == nil {
			q.heap.Before = func(a, b *numbered[T]) bool { return int32(a.serial-b.serial) < 0 }
		}
		q.serial++
		q.heap.Push(at, numbered[T]{q.serial, item})
		return
	}
	if q.tail-q.head == len(q.ring) {
		q.grow()
	}
	*q.slot(q.tail) = heap.Entry[T]{Rank: at, Value: item}
	q.tail++
}

// Earliest returns the time of the item that Pop would return.
func (q *Queue[T]) Earliest() int64 {
	if q.heapLeads() {
		return q.heap.Top().Rank
	}
	return q.slot(q.head).Rank
}

// Pop removes the earliest item. The Queue must not be empty.
func (q *Queue[T]) Pop() (at int64, item T) {
	if q.heapLeads() {
		e := q.heap.Pop()
		return e.Rank, e.Value.item
	}
	slot := q.slot(q.head)
	e := *slot
	*slot = heap.Entry[T]{}
	q.head++
	return e.Rank, e.Value
}

func (q *Queue[T]) heapLeads() bool {
	return q.heap.Len() > 0 && q.heap.Top().Rank < q.slot(q.head).Rank
}

func (q *Queue[T]) slot(i int) *heap.Entry[T] { return &q.ring[i&(len(q.ring)-1)] }

func (q *Queue[T]) grow() {
	ring := make([]heap.Entry[T], max(16, 2*len(q.ring)))
	for i := range q.ring {
		ring[i] = *q.slot(q.head + i)
	}
	q.head, q.tail = 0, len(q.ring)
	q.ring = ring
}
