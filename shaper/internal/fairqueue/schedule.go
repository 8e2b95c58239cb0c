package fairqueue

import "github.com/throttle/throttle/shaper/internal/heap"

// inRound is the due time of a key that is in the round.
const inRound Instant = -1

// A schedule says whose turn it is. A key with a backlog is either asleep,
// until its own limits let its first unit go, or in the round, where keys take
// turns at the total.
type schedule[T any] struct {
	// sleepers may also hold stale entries, whose rank is not their key's due time.
	sleepers    heap.Heap[*Key[T]]
	first, last *Key[T] // the round
	wakeAt      Instant // the earliest that any unit can leave

	free []*backlog[T]
}

func (s *schedule[T]) backlogOf(k *Key[T]) *backlog[T] {
	if k.backlog != nil {
		return k.backlog
	}
	if n := len(s.free); n > 0 {
		k.backlog = s.free[n-1]
		s.free = s.free[:n-1]
	} else {
		k.backlog = new(backlog[T])
	}
	*k.backlog = backlog[T]{due: never}
	return k.backlog
}

// retire takes the empty backlog from a key that is not in the round.
func (s *schedule[T]) retire(k *Key[T]) {
	s.free = append(s.free, k.backlog)
	k.backlog = nil
}

// wakeBy makes sure that k is looked at by due.
func (s *schedule[T]) wakeBy(k *Key[T], due Instant) {
	due = min(due, never-1) // never stands for not scheduled
	if due < k.backlog.due {
		k.backlog.due = due
		s.sleepers.Push(int64(due), k)
	}
	if k.backlog.due != inRound {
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

func isCurrent[T any](e heap.Entry[*Key[T]]) bool {
	return e.Value.backlog != nil && e.Value.backlog.due == Instant(e.Rank)
}

// join puts k at the end of the round.
func (s *schedule[T]) join(k *Key[T]) {
	k.backlog.due, k.backlog.next = inRound, nil
	if s.first == nil {
		s.first = k
	} else {
		s.last.backlog.next = k
	}
	s.last = k
}

// leave takes the first key out of the round.
func (s *schedule[T]) leave() *Key[T] {
	k := s.first
	s.first = k.backlog.next
	k.backlog.due = never
	return k
}

// keys yields each key that has a backlog.
func (s *schedule[T]) keys(yield func(*Key[T]) bool) {
	for k := s.first; k != nil; k = k.backlog.next {
		if !yield(k) {
			return
		}
	}
	for _, e := range s.sleepers.Entries() {
		if isCurrent(e) && !yield(e.Value) {
			return
		}
	}
}

// clear retires every backlog, once all are empty.
func (s *schedule[T]) clear() {
	s.wake(never)
	for s.first != nil {
		s.retire(s.leave())
	}
	s.wakeAt = never
}
