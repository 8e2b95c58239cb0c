package timeline

import (
	"cmp"
	"math/bits"
	"slices"

	"github.com/throttle/throttle/shaper/internal/heap"
)

// A queue yields its earliest item, and the first pushed among equals. The zero
// value is empty.
//
// Most items are pushed long before they are popped, so they are gathered and
// then sorted all at once, which takes a quarter to a third off a whole run with
// --time, against a heap. Only an item that belongs among those already sorted goes into one.
type queue[T any] struct {
	sorted []heap.Entry[T] // those from head on are still queued
	head   int

	// Each of these is earlier than the last sorted item, and was pushed after all of them.
	heap   heap.Heap[numbered[T]]
	serial uint32

	gathered []heap.Entry[T] // none is earlier than the last sorted item
	shuffled bool            // they are not in order
}

type numbered[T any] struct {
	serial uint32 // wraps around
	item   T
}

func (q *queue[T]) Len() int { return len(q.sorted) - q.head + q.heap.Len() + len(q.gathered) }

func (q *queue[T]) Push(at int64, item T) {
	if last := len(q.sorted) - 1; q.head <= last && at < q.sorted[last].Rank {
		if q.heap.Before == nil {
			q.heap.Before = func(a, b *numbered[T]) bool { return int32(a.serial-b.serial) < 0 }
		}
		q.serial++
		q.heap.Push(at, numbered[T]{q.serial, item})
		return
	}
	n := len(q.gathered)
	if n > 0 && at < q.gathered[n-1].Rank {
		q.shuffled = true
	}
	if n == cap(q.gathered) {
		q.gathered = slices.Grow(q.gathered, n) // append's smaller steps would leave far more garbage
	}
	q.gathered = append(q.gathered, heap.Entry[T]{Rank: at, Value: item})
}

// Earliest returns the time of the item that Pop would return.
func (q *queue[T]) Earliest() int64 {
	if q.heapLeads() {
		return q.heap.Top().Rank
	}
	return q.sorted[q.head].Rank
}

// Pop removes the earliest item. The queue must not be empty.
func (q *queue[T]) Pop() (at int64, item T) {
	if q.heapLeads() {
		e := q.heap.Pop()
		return e.Rank, e.Value.item
	}
	e := &q.sorted[q.head]
	at, item = e.Rank, e.Value
	var none T
	e.Value = none
	q.head++
	return at, item
}

func (q *queue[T]) heapLeads() bool {
	if q.head == len(q.sorted) {
		q.sortGathered()
	}
	return q.heap.Len() > 0 && q.heap.Top().Rank < q.sorted[q.head].Rank
}

// sortGathered is for when all the sorted items are gone, and so the heap is empty too.
func (q *queue[T]) sortGathered() {
	items, spare := q.gathered, q.sorted
	if q.shuffled {
		items, spare = sortByRank(items, spare)
	}
	q.sorted, q.head = items, 0
	q.gathered, q.shuffled = spare[:0], false
}

// sortByRank is a stable radix sort. It moves the items to and fro between the
// two slices, and returns the one that they end in, and the other.
func sortByRank[T any](items, spare []heap.Entry[T]) (sorted, unused []heap.Entry[T]) {
	const digitBits, worthCounting = 8, 32
	if len(items) < worthCounting {
		slices.SortStableFunc(items, func(a, b heap.Entry[T]) int { return cmp.Compare(a.Rank, b.Rank) })
		return items, spare
	}
	least, most := items[0].Rank, items[0].Rank
	for i := range items {
		least, most = min(least, items[i].Rank), max(most, items[i].Rank)
	}
	if cap(spare) < len(items) {
		spare = make([]heap.Entry[T], cap(items))
	}
	spare = spare[:len(items)]
	for shift := 0; shift < bits.Len64(uint64(most-least)); shift += digitBits {
		var next [1 << digitBits]int // first each digit's count, and then where its next item goes
		for i := range items {
			next[uint8(uint64(items[i].Rank-least)>>shift)]++
		}
		total := 0
		for digit, count := range next {
			next[digit] = total
			total += count
		}
		for i := range items {
			digit := uint8(uint64(items[i].Rank-least) >> shift)
			spare[next[digit]] = items[i]
			next[digit]++
		}
		items, spare = spare, items
	}
	clear(spare)
	return items, spare
}
