package shaper

const (
	// queueMemory bounds all queues together, unless Config.Queue asks for more.
	queueMemory = 64 << 20
	// unitOverhead is what a unit takes of that, beyond its bytes.
	unitOverhead = 64
)

// memoryFor is the bound on all queues together, given the size of one.
func memoryFor(queue Cost) int64 {
	return plus(max(queueMemory, queue.Bytes), product(queue.Units, int64(unitOverhead)).floor(1))
}

// footprintOf is what a unit takes of that bound.
func (s *Shaper[T]) footprintOf(it *item[T]) int64 {
	size := it.cost.Bytes
	if s.hooks.Size != nil {
		size = max(size, s.hooks.Size(it.unit))
	}
	return plus(size, unitOverhead)
}

// A waiter is a queued unit. It is on two lists: its flow's, and that of all
// waiters in order of arrival, which finds the ones that have waited too long.
type waiter[T any] struct {
	unit         T
	cost         Cost
	key          uint64
	footprint    int64
	arrived      instant
	flow         *flow[T]
	next         *waiter[T]
	older, newer *waiter[T]
}

// A backlog is one flow's queue, and its place in the schedule.
type backlog[T any] struct {
	head, tail *waiter[T]
	size       Cost
	footprint  int64

	due     instant  // its rank among the sleepers; inRound while in the round
	next    *flow[T] // in the round
	deficit int64
	codel   codel
}

// queue holds the units that wait, for all flows.
type queue[T any] struct {
	schedule[T]
	perFlow Cost  // the most that one flow may queue
	memory  int64 // and the greatest footprint of all

	oldest, newest *waiter[T]
	footprint      int64
	freeWaiters    *waiter[T]

	// byLength ranks flows by what they held a moment ago, longest first.
	byLength  heap[int64, *flow[T]]
	evictions int // since it was built
}

func (q *queue[T]) waiting() bool { return q.oldest != nil }

func (q *queue[T]) push(f *flow[T], it *item[T], now instant) {
	cost := it.cost
	w := q.freeWaiters
	if w == nil {
		w = new(waiter[T])
	} else {
		q.freeWaiters = w.next
	}
	*w = waiter[T]{unit: it.unit, cost: cost, key: it.key, footprint: it.footprint, arrived: now, flow: f, older: q.newest}
	if q.newest == nil {
		q.oldest = w
	} else {
		q.newest.newer = w
	}
	q.newest = w

	b := q.backlogOf(f)
	if b.head == nil {
		b.head = w
	} else {
		b.tail.next = w
	}
	b.tail = w
	b.size, b.footprint = b.size.plus(cost), b.footprint+it.footprint
	q.footprint += it.footprint
}

// pop removes the first unit of f.
func (q *queue[T]) pop(f *flow[T]) item[T] {
	b := f.backlog
	w := b.head
	b.head = w.next
	b.size, b.footprint = b.size.minus(w.cost), b.footprint-w.footprint
	q.footprint -= w.footprint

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
	it := item[T]{unit: w.unit, cost: w.cost, key: w.key, footprint: w.footprint}
	*w = waiter[T]{next: q.freeWaiters}
	q.freeWaiters = w
	return it
}

// hasRoom reports whether cost fits the queue of f. An empty queue takes any unit.
func (q *queue[T]) hasRoom(f *flow[T], cost Cost) bool {
	return f.length() == 0 || f.backlog.size.plus(cost).within(q.perFlow)
}

func (f *flow[T]) length() int64 {
	if f.backlog == nil {
		return 0
	}
	return f.backlog.footprint
}

// longest returns the flow that queues most. The ranking is rebuilt often
// enough to notice growth, and seldom enough to cost O(log n) an eviction.
func (q *queue[T]) longest() *flow[T] {
	q.evictions++
	for {
		if len(q.byLength) == 0 || q.evictions > len(q.byLength) {
			q.byLength, q.evictions = q.byLength[:0], 0
			for f := range q.scheduled {
				q.byLength.push(-f.length(), f)
			}
		}
		switch top := q.byLength[0]; {
		case top.value.length() == 0:
			q.byLength.pop()
		case top.value.length() < -top.rank:
			q.byLength.rerank(-top.value.length())
		default:
			return top.value
		}
	}
}
