package fairqueue

import (
	"github.com/throttle/throttle/shaper/internal/heap"
	"github.com/throttle/throttle/shaper/internal/limit"
)

// inRound is the due time of a flow that is in the round.
const inRound Instant = -1

// A schedule says whose turn it is. A flow is either asleep, until its own limits
// let its first unit go, or in the round, where flows take turns at the total.
type schedule[T any] struct {
	// sleepers may also hold stale entries, whose rank is not their flow's due time.
	sleepers    heap.Heap[*Flow[T]]
	first, last *Flow[T] // the round
	wakeAt      Instant  // the earliest that any unit can leave
}

// wakeBy makes sure that f is looked at by due.
func (s *schedule[T]) wakeBy(f *Flow[T], due Instant) {
	due = min(due, never-1) // never stands for not scheduled
	if due < f.due {
		f.due = due
		s.sleepers.Push(int64(due), f)
	}
	if f.due != inRound {
		s.wakeAt = min(s.wakeAt, due)
	}
}

// nextSleeper is when the first sleeper is due.
func (s *schedule[T]) nextSleeper() Instant {
	if s.sleepers.Len() == 0 {
		return never
	}
	return Instant(s.sleepers.Top().Rank)
}

// wake moves the sleepers that are due by now into the round.
func (s *schedule[T]) wake(now Instant) {
	for s.sleepers.Len() > 0 && s.nextSleeper() <= now {
		if top := s.sleepers.Pop(); isCurrent(top) {
			s.join(top.Value)
		}
	}
}

func isCurrent[T any](e heap.Entry[*Flow[T]]) bool { return e.Value.due == Instant(e.Rank) }

// join puts f at the end of the round.
func (s *schedule[T]) join(f *Flow[T]) {
	f.due, f.next = inRound, nil
	if s.first == nil {
		s.first = f
	} else {
		s.last.next = f
	}
	s.last = f
}

// leave takes the first flow out of the round.
func (s *schedule[T]) leave() *Flow[T] {
	f := s.first
	s.first = f.next
	f.due = never
	return f
}

// clear retires every flow, once all are empty.
func (s *schedule[T]) clear() {
	s.wake(never)
	for s.first != nil {
		s.leave().Key.Retire()
	}
	s.wakeAt = never
}

// Flows yields each flow that has not been retired.
func (q *Queue[T]) Flows(yield func(*Flow[T]) bool) {
	for f := q.schedule.first; f != nil; f = f.next {
		if !yield(f) {
			return
		}
	}
	for _, e := range q.schedule.sleepers.Entries() {
		if isCurrent(e) && !yield(e.Value) {
			return
		}
	}
}

// Round yields the keys that take turns at the total, each with the cost of its first unit.
func (q *Queue[T]) Round(yield func(Key, limit.Cost) bool) {
	for f := q.schedule.first; f != nil; f = f.next {
		if f.Waiting() && !yield(f.Key, f.head.Cost) {
			return
		}
	}
}
