package fairqueue

import (
	"time"
	"unsafe"

	"github.com/throttle/throttle/shaper/internal/algorithm"
	"github.com/throttle/throttle/shaper/internal/heap"
	"github.com/throttle/throttle/shaper/internal/limit"
)

// Config says how a [Queue] treats its units. It may change between calls.
type Config struct {
	MaxDelay   time.Duration // 0 for none
	DropOldest bool          // from a full flow, and not the newcomer
	CoDel      bool

	Total   algorithm.Limits // on all flows together; nil if there are none
	Mode    algorithm.Mode
	ShareBy limit.Measure // flows get equal shares of the total in this measure
}

// Output receives the units that leave a [Queue].
type Output[T any] interface {
	// Accept takes a unit that has been charged. It was free to leave at due.
	Accept(it Item[T], due, now Instant)
	// Reject takes a unit that is dropped.
	Reject(it Item[T], why Verdict)
}

// A Queue holds the units that wait. Nothing is charged until it can leave.
type Queue[T any] struct {
	Config
	out Output[T]

	schedule       schedule[T]
	oldest, newest *node[T]
	size           int64
	free           *node[T]
	freeCount      int

	// byLength ranks flows by what they held a moment ago, longest first.
	byLength  heap.Heap[*Flow[T]]
	evictions int // since it was built
}

// maxFree bounds the nodes kept for reuse, so that a queue that has shrunk gives
// its memory back. A few batches are enough for a steady flow to allocate none.
const maxFree = 4 * BatchSize

// NewQueue returns an empty queue.
func NewQueue[T any](config Config, out Output[T]) *Queue[T] {
	return &Queue[T]{Config: config, out: out, schedule: schedule[T]{wakeAt: never}}
}

// UnitOverhead is the memory that a queued unit takes, beside what it points to.
func UnitOverhead[T any]() int64 {
	const sizeClass = 16 // allocations are rounded up to a multiple of this
	return (int64(unsafe.Sizeof(node[T]{})) + sizeClass - 1) / sizeClass * sizeClass
}

// placesSize is the memory of a flow's places in two heaps, which may be half empty.
const placesSize = 2 * 2 * int64(unsafe.Sizeof(heap.Entry[*byte]{}))

// Waiting reports whether any unit is queued.
func (q *Queue[T]) Waiting() bool { return q.oldest != nil }

// Size is the memory that the queue holds.
func (q *Queue[T]) Size() int64 { return q.size }

// Contended reports whether flows are waiting for the total.
func (q *Queue[T]) Contended() bool { return q.schedule.first != nil }

// MakeRoom drops what the policy says should make way for a unit of f, which may be
// nil, until f has room and the queue holds at most memory. It reports false if the
// newcomer is the one to go.
func (q *Queue[T]) MakeRoom(f *Flow[T], cost limit.Cost, memory int64, now Instant) bool {
	for !f.HasRoom(cost) || q.size > memory {
		loser := f
		if f.HasRoom(cost) {
			if !q.Waiting() {
				return false
			}
			if longest := q.longest(); !f.Waiting() || longest.size > f.size {
				loser = longest
			}
		}
		if loser == f && !q.DropOldest {
			return false
		}
		q.evict(loser, QueueFull, now)
	}
	return true
}

// Push queues a unit.
func (q *Queue[T]) Push(f *Flow[T], it *Item[T], now Instant) {
	n := q.free
	if n == nil {
		n = new(node[T])
	} else {
		q.free = n.next
		q.freeCount--
	}
	n.Item = *it
	n.flow, n.At = f, now
	n.next, n.older = nil, q.newest
	if q.newest == nil {
		q.oldest = n
	} else {
		q.newest.newer = n
	}
	q.newest = n

	if f.head == nil {
		f.head = n
		q.size += f.overhead + placesSize
	} else {
		f.tail.next = n
	}
	f.tail = n
	f.cost = f.cost.Plus(n.Cost)
	f.size += n.Size
	q.size += n.Size
	if f.head == n {
		q.Wake(f, now)
	}
}

// pop removes the first unit of f.
func (q *Queue[T]) pop(f *Flow[T]) Item[T] {
	n := f.head
	f.head = n.next
	f.cost = f.cost.Minus(n.Cost)
	f.size -= n.Size
	q.size -= n.Size
	if f.head == nil {
		q.size -= f.overhead + placesSize
	}
	f.Key.Left(n.Hash)

	if n.older == nil {
		q.oldest = n.newer
	} else {
		n.older.newer = n.newer
	}
	if n.newer == nil {
		q.newest = n.older
	} else {
		n.newer.older = n.older
	}
	it := n.Item
	*n = node[T]{}
	if q.freeCount < maxFree {
		n.next = q.free
		q.free = n
		q.freeCount++
	}
	return it
}

// evict drops the first unit of f.
func (q *Queue[T]) evict(f *Flow[T], why Verdict, now Instant) {
	q.out.Reject(q.pop(f), why)
	// The unit behind it, of this flow or of the next in the round, may fit sooner.
	q.Wake(f, now)
}

// DropFirst drops the unit that has waited longest. There must be one.
func (q *Queue[T]) DropFirst(why Verdict) {
	q.out.Reject(q.pop(q.oldest.flow), why)
	q.clearIfEmpty()
}

func (q *Queue[T]) clearIfEmpty() {
	if !q.Waiting() {
		q.schedule.clear()
	}
}

// longest returns the flow that holds most. The ranking is rebuilt often
// enough to notice growth, and seldom enough to cost O(log n) an eviction.
func (q *Queue[T]) longest() *Flow[T] {
	q.evictions++
	for {
		if q.byLength.Len() == 0 || q.evictions > q.byLength.Len() {
			q.byLength.Clear()
			q.evictions = 0
			for f := range q.Flows {
				q.byLength.Push(-f.size, f)
			}
		}
		switch top := q.byLength.Top(); {
		case !top.Value.Waiting():
			q.byLength.Pop()
		case top.Value.size < -top.Rank:
			q.byLength.Rerank(-top.Value.size)
		default:
			return top.Value
		}
	}
}
