package shaper

// inRound is the due time of a flow that is in the round.
const inRound instant = -1

// schedule says whose turn it is. A flow with a backlog is either asleep,
// until its own limits let its first unit go, or in the round, where flows
// take turns at the limits on all units.
type schedule[T any] struct {
	// sleepers may also hold stale entries, whose rank is not their flow's due time.
	sleepers    heap[instant, *flow[T]]
	first, last *flow[T] // the round
	// wakeAt is the earliest that any unit can leave.
	wakeAt instant

	freeBacklogs []*backlog[T]
}

func (s *schedule[T]) backlogOf(f *flow[T]) *backlog[T] {
	if f.backlog == nil {
		if n := len(s.freeBacklogs); n > 0 {
			f.backlog, s.freeBacklogs = s.freeBacklogs[n-1], s.freeBacklogs[:n-1]
		} else {
			f.backlog = new(backlog[T])
		}
		*f.backlog = backlog[T]{due: never}
	}
	return f.backlog
}

// retire takes the empty backlog from a flow that is not in the round.
func (s *schedule[T]) retire(f *flow[T]) {
	s.freeBacklogs, f.backlog = append(s.freeBacklogs, f.backlog), nil
}

// wakeBy makes sure that f is looked at by due.
func (s *schedule[T]) wakeBy(f *flow[T], due instant) {
	due = min(due, never-1) // never stands for not scheduled
	if due < f.backlog.due {
		f.backlog.due = due
		s.sleepers.push(due, f)
	}
	if f.backlog.due != inRound {
		s.wakeAt = min(s.wakeAt, due)
	}
}

// rouse moves the sleepers that are due by now into the round.
func (s *schedule[T]) rouse(now instant) {
	for len(s.sleepers) > 0 && s.sleepers[0].rank <= now {
		if top := s.sleepers.pop(); isCurrent(top) {
			s.join(top.value)
		}
	}
}

func isCurrent[T any](e ranked[instant, *flow[T]]) bool {
	return e.value.backlog != nil && e.value.backlog.due == e.rank
}

// join puts f at the end of the round.
func (s *schedule[T]) join(f *flow[T]) {
	f.backlog.due, f.backlog.next = inRound, nil
	if s.first == nil {
		s.first = f
	} else {
		s.last.backlog.next = f
	}
	s.last = f
}

// leave takes the first flow out of the round.
func (s *schedule[T]) leave() *flow[T] {
	f := s.first
	s.first, f.backlog.due = f.backlog.next, never
	return f
}

// scheduled yields each flow that has a backlog.
func (s *schedule[T]) scheduled(yield func(*flow[T]) bool) {
	for f := s.first; f != nil; f = f.backlog.next {
		if !yield(f) {
			return
		}
	}
	for _, e := range s.sleepers {
		if isCurrent(e) && !yield(e.value) {
			return
		}
	}
}

// clear retires every backlog, once all are empty.
func (s *schedule[T]) clear() {
	for s.rouse(never); s.first != nil; {
		s.retire(s.leave())
	}
	s.wakeAt = never
}
