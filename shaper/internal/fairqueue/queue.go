package fairqueue

import (
	"time"
	"unsafe"

	"github.com/throttle/throttle/shaper/internal/algorithm"
	"github.com/throttle/throttle/shaper/internal/heap"
	"github.com/throttle/throttle/shaper/internal/limit"
)

// Config says how a [Queue] treats its units.
type Config struct {
	Mode       algorithm.Mode
	MaxDelay   time.Duration // 0 for none
	DropOldest bool          // from a full queue, and not the newcomer
	CoDel      bool
	ShareBy    limit.Measure // keys get equal shares of the total in this measure
}

// Output receives the units that leave a [Queue].
type Output[T any] interface {
	// Accept takes a unit that has been charged. It was free to leave at due.
	Accept(it Item[T], due, now Instant)
	// Reject takes a unit that is dropped.
	Reject(it Item[T], why Verdict)
}

// A Queue holds the units that wait, in a line for each key. Nothing is
// charged until it can leave.
type Queue[T any] struct {
	Config
	Leases Leases[T] // nil unless keys are shared
	// LeaseOverhead is what sharing adds to [KeyOverhead]. It is set before the first Push.
	LeaseOverhead int64

	keys *Table[T]
	out  Output[T]

	schedule       schedule[T]
	oldest, newest *waiter[T]
	size           int64
	free           *waiter[T]
	freeCount      int
	lastDue        Instant

	// byLength ranks keys by what they held a moment ago, longest first.
	byLength  heap.Heap[*Key[T]]
	evictions int // since it was built
}

// maxFree bounds the waiters kept for reuse, so that a queue that has shrunk gives
// its memory back. A few batches are enough for a steady flow to allocate none.
const maxFree = 4 * BatchSize

// A waiter is a queued unit. It is on two lists: its key's, and that of all
// waiters in order of arrival, which finds the ones that have waited too long.
type waiter[T any] struct {
	Item[T]
	next         *waiter[T]
	older, newer *waiter[T]
}

// A backlog is one key's queue, and its place in the schedule.
type backlog[T any] struct {
	head, tail *waiter[T]
	cost       limit.Cost
	size       int64
	unranked   bool // its key is out of Table.rests

	due     Instant // when the key is next looked at, or inRound
	next    *Key[T] // in the round
	deficit int64
	codel   codel
}

// NewQueue returns an empty queue for the keys of a table.
func NewQueue[T any](config Config, keys *Table[T], out Output[T]) *Queue[T] {
	return &Queue[T]{Config: config, keys: keys, out: out, schedule: schedule[T]{wakeAt: never}}
}

// UnitOverhead is the memory that a queued unit takes, beside what it points to.
func UnitOverhead[T any]() int64 {
	const sizeClass = 16 // allocations are rounded up to a multiple of this
	return (int64(unsafe.Sizeof(waiter[T]{})) + sizeClass - 1) / sizeClass * sizeClass
}

// KeyOverhead is the memory that a key takes while it has units queued: itself,
// its backlog, and its places in the index and three heaps, which may be half empty.
func KeyOverhead[T any]() int64 {
	places := unsafe.Sizeof(slot(0)) + 3*unsafe.Sizeof(heap.Entry[*Key[T]]{})
	return int64(unsafe.Sizeof(Key[T]{}) + unsafe.Sizeof(backlog[T]{}) + 2*places)
}

// Waiting reports whether any unit is queued.
func (q *Queue[T]) Waiting() bool { return q.oldest != nil }

// Size is the memory that the queue holds.
func (q *Queue[T]) Size() int64 { return q.size }

// Contended reports whether keys are waiting for the total.
func (q *Queue[T]) Contended() bool { return q.schedule.first != nil }

// HasRoom reports whether cost fits the queue of k. An empty queue takes any unit.
func (q *Queue[T]) HasRoom(k *Key[T], cost limit.Cost) bool {
	return !k.Waiting() || k.backlog.cost.Plus(cost).Within(k.class.queueSize)
}

// MakeRoom drops what the policy says should make way for a unit of k, until
// its queue has room and all queues hold at most memory. It reports false if the
// newcomer is the one to go.
func (q *Queue[T]) MakeRoom(k *Key[T], cost limit.Cost, memory int64, now Instant) bool {
	for !q.HasRoom(k, cost) || q.size > memory {
		loser := k
		if q.HasRoom(k, cost) {
			if !q.Waiting() {
				return false
			}
			if longest := q.longest(); longest.queued() > k.queued() {
				loser = longest
			}
		}
		if loser == k && !q.DropOldest {
			return false
		}
		q.evict(loser, QueueFull, now)
	}
	return true
}

// Shrink drops from the longest queues until they hold at most memory, and
// reports whether they do.
func (q *Queue[T]) Shrink(memory int64, now Instant) bool {
	for q.size > memory && q.Waiting() {
		q.evict(q.longest(), QueueFull, now)
	}
	return q.size <= memory
}

// Push queues a unit of k.
func (q *Queue[T]) Push(k *Key[T], it *Item[T], now Instant) {
	w := q.free
	if w == nil {
		w = new(waiter[T])
	} else {
		q.free = w.next
		q.freeCount--
	}
	w.Item = *it
	w.Key, w.At = k, now
	w.next, w.older = nil, q.newest
	if q.newest == nil {
		q.oldest = w
	} else {
		q.newest.newer = w
	}
	q.newest = w

	b := q.schedule.backlogOf(k)
	if b.head == nil {
		b.head = w
		q.size += KeyOverhead[T]() + q.LeaseOverhead
	} else {
		b.tail.next = w
	}
	b.tail = w
	b.cost = b.cost.Plus(w.Cost)
	b.size += w.Size
	q.size += w.Size
	q.keys.noteQueued(k, w.Hash, 1)
	if b.head == w {
		q.WakeKey(k, now)
	}
}

// pop removes the first unit of k.
func (q *Queue[T]) pop(k *Key[T]) Item[T] {
	b := k.backlog
	w := b.head
	b.head = w.next
	b.cost = b.cost.Minus(w.Cost)
	b.size -= w.Size
	q.size -= w.Size
	if b.head == nil {
		q.size -= KeyOverhead[T]() + q.LeaseOverhead
	}
	q.keys.noteQueued(k, w.Hash, -1)

	if w.older == nil {
		q.oldest = w.newer
	} else {
		w.older.newer = w.newer
	}
	if w.newer == nil {
		q.newest = w.older
	} else {
		w.newer.older = w.older
	}
	it := w.Item
	*w = waiter[T]{}
	if q.freeCount < maxFree {
		w.next = q.free
		q.free = w
		q.freeCount++
	}
	return it
}

// evict drops the first unit of k.
func (q *Queue[T]) evict(k *Key[T], why Verdict, now Instant) {
	q.out.Reject(q.pop(k), why)
	// The unit behind it, of this key or of the next in the round, may fit sooner.
	q.WakeKey(k, now)
	if q.schedule.first == k {
		q.WakeRound(now)
	}
}

// DropFirst drops the unit that has waited longest. There must be one.
func (q *Queue[T]) DropFirst(why Verdict) {
	q.out.Reject(q.pop(q.oldest.Key), why)
	if !q.Waiting() {
		q.schedule.clear()
	}
}

// longest returns the key that queues most. The ranking is rebuilt often
// enough to notice growth, and seldom enough to cost O(log n) an eviction.
func (q *Queue[T]) longest() *Key[T] {
	q.evictions++
	for {
		if q.byLength.Len() == 0 || q.evictions > q.byLength.Len() {
			q.byLength.Clear()
			q.evictions = 0
			for k := range q.schedule.keys {
				q.byLength.Push(-k.queued(), k)
			}
		}
		switch top := q.byLength.Top(); {
		case !top.Value.Waiting():
			q.byLength.Pop()
		case top.Value.queued() < -top.Rank:
			q.byLength.Rerank(-top.Value.queued())
		default:
			return top.Value
		}
	}
}
