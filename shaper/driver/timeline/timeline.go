// Package timeline turns the timestamps of a log or a capture into a clock that
// a limit can run on. Real ones arrive a little out of order, are sometimes
// wildly wrong, jump back when summer time ends or where two files were joined,
// and come from hosts whose clocks differ.
//
// A stamp is what an item says. Its time on the clock is the stamp plus an
// offset, which makes up for the jumps back so far. Stamps that share an offset
// are on one course.
package timeline

import "time"

// A Sorter holds items back just long enough to hand them on in time order.
// Items of equal time keep their order. It is not safe for concurrent use.
//
// A stamp within the slack of the latest is in step, and is sorted. Any other
// waits for the stamps after it. If they follow it, it began a pause or a lasting
// jump back, after which the clock carries on from where it was. If not, it is a
// stray, and its item takes the latest time.
type Sorter[T any] struct {
	// SharedClock says that keys share a limit or a queue, so that their times
	// must be on one scale. Otherwise each key's times go by its own stamps.
	SharedClock bool
	// OnStray, if set, is told of each stray, and of the stamp used instead.
	OnStray func(stray, used time.Time)
	// OnUnsorted, if set, is told of each stamp that cannot be sorted, because
	// [Sorter.Release] has already emitted a later one.
	OnUnsorted func(late, released time.Time)

	slack  int64
	emit   func(time.Time, T)
	onJump func(from, to time.Time)

	started bool
	latest  int64
	offset  int64
	jump    jump // the last lasting one

	waiting []entry[T] // for the vote on the first of them
	vote    vote

	sorted   queue[timed[T]]
	last     struct{ at, lag int64 } // of the item queued last
	emitted  int64
	released int64 // the latest time that was emitted ahead of its turn

	keys   keyClocks
	strays strayCount
}

type entry[T any] struct {
	stamp int64
	key   *keyClock // nil without keys
	item  T
}

type timed[T any] struct {
	lag  int64 // how far its key's time is behind the clock
	item T
}

// NewSorter returns a Sorter that passes every item to emit, once. The times
// never decrease, unless keys go by their own stamps. onJump, which may be nil,
// is told of each lasting jump back.
func NewSorter[T any](slack time.Duration, emit func(time.Time, T), onJump func(from, to time.Time)) *Sorter[T] {
	return &Sorter[T]{slack: min(max(int64(slack), 0), horizon), emit: emit, onJump: onJump}
}

// Add takes the next item, and emits those that no later one can precede.
// An item whose time is zero takes that of the item before it; if there is none,
// it is emitted at once, with the zero time.
//
// It returns an [*UntrustedError] if too many recent items were not given their
// own time, and starts to count afresh. The item is taken all the same.
func (s *Sorter[T]) Add(at time.Time, item T) error { return s.add(nil, at, item) }

// AddKeyed is Add where keys may have clocks that differ. Use either Add or AddKeyed.
func (s *Sorter[T]) AddKeyed(key []byte, at time.Time, item T) error {
	return s.add(s.keys.clockOf(key), at, item)
}

func (s *Sorter[T]) add(key *keyClock, at time.Time, item T) error {
	e := entry[T]{s.stampOf(at), key, item}
	if !s.started && e.stamp == noStamp {
		s.emit(time.Time{}, item)
		return s.strays.check()
	}
	if !s.started {
		s.started, s.latest = true, e.stamp
	}
	if s.vote.isOpen || !s.queueInStep(e) {
		s.waiting = append(s.waiting, e)
		s.settle(whenSure)
	}
	for s.sorted.Len() > 0 && s.sorted.Earliest() <= s.latest-s.slack {
		s.emitEarliest()
	}
	return s.strays.check()
}

// horizon, in the year 2116, bounds stamps, times and the slack, so that the
// sum of two cannot overflow.
const horizon = 1<<62 - 1

const noStamp = -1

func (s *Sorter[T]) stampOf(at time.Time) int64 {
	switch seconds := at.Unix(); {
	case at.IsZero():
		return noStamp
	case seconds < 0 || seconds >= horizon/int64(time.Second):
		s.strays.add(ErrOutOfRange, 0)
		s.report(s.OnStray, at.UnixNano(), s.latest-s.offset)
		return noStamp
	}
	return at.UnixNano()
}

func (s *Sorter[T]) isNear(a, b int64) bool { return distance(a, b) <= s.slack }

func distance(a, b int64) int64 { return max(a-b, b-a) }

// queueInStep queues an entry, unless it needs a vote.
func (s *Sorter[T]) queueInStep(e entry[T]) (queued bool) {
	if e.stamp == noStamp {
		lag := s.last.lag
		if e.key != nil {
			lag = e.key.lag
		}
		s.sorted.Push(s.last.at, timed[T]{lag, e.item})
		return true
	}
	offset := s.offsetOf(e)
	if !s.isNear(e.stamp+offset, s.latest) {
		return false
	}
	s.queueOnCourse(e, offset)
	return true
}

// offsetOf returns the offset of the course that an entry is on.
func (s *Sorter[T]) offsetOf(e entry[T]) int64 {
	if s.isFromBeforeJump(e.stamp) {
		return s.jump.oldOffset
	}
	if s.isOnOwnCourse(e) {
		return s.offset + e.key.skew
	}
	return s.offset
}

// queueOnCourse queues an entry whose stamp is believed.
func (s *Sorter[T]) queueOnCourse(e entry[T], offset int64) {
	at := min(e.stamp+offset, horizon)
	lag, needsSorting := s.moveKey(e, at, offset)
	// A key's skew is only known to within the slack. If it moved the clock by
	// such steps, keys would push each other ahead without end.
	if e.key == nil || e.key.skew == 0 {
		s.latest = max(s.latest, at)
	}
	if at < s.released && needsSorting {
		s.strays.add(ErrUnsorted, 0)
		s.report(s.OnUnsorted, e.stamp, s.released-offset)
	} else {
		s.strays.addBelieved(e.stamp)
	}
	s.queue(e, at, lag)
}

// queueStray queues an entry whose stamp the next ones did not follow.
func (s *Sorter[T]) queueStray(e entry[T]) {
	lag, isOwnTime := s.startOwnCourse(e)
	if isOwnTime {
		s.strays.addBelieved(e.stamp)
	} else {
		s.strays.addOutOfStep(e.stamp, distance(e.stamp+s.offset, s.latest))
		s.report(s.OnStray, e.stamp, s.latest-s.offset)
	}
	s.queue(e, s.latest, lag)
}

func (s *Sorter[T]) queue(e entry[T], at, lag int64) {
	s.last.at, s.last.lag = at, lag
	s.sorted.Push(at, timed[T]{lag, e.item})
}

func (s *Sorter[T]) report(notify func(a, b time.Time), a, b int64) {
	if notify != nil {
		notify(time.Unix(0, a), time.Unix(0, b))
	}
}

func (s *Sorter[T]) emitEarliest() {
	at, e := s.sorted.Pop()
	s.emitted = max(s.emitted, at)
	if s.isOneClock() {
		at, e.lag = s.emitted, 0
	}
	s.emit(time.Unix(0, min(max(at-e.lag, 0), horizon)), e.item)
}

// Latest returns how far the clock has got. It never goes back, and strays do not move it.
func (s *Sorter[T]) Latest() time.Time { return time.Unix(0, s.latest) }

// Len returns the number of items held.
func (s *Sorter[T]) Len() int { return s.sorted.Len() + len(s.waiting) }

// Release emits the earliest item ahead of its turn, for a caller that is
// short of memory. It reports false if none was held.
func (s *Sorter[T]) Release() bool {
	if s.sorted.Len() == 0 {
		s.settle(forNow)
	}
	if s.sorted.Len() == 0 {
		return false
	}
	s.released = max(s.released, s.sorted.Earliest())
	s.emitEarliest()
	return true
}

// Idle emits all that is held, for a live input that has gone quiet.
func (s *Sorter[T]) Idle() { s.emitAll(forNow) }

// Flush emits all that is held, at the end of input.
func (s *Sorter[T]) Flush() { s.emitAll(forGood) }

func (s *Sorter[T]) emitAll(when urgency) {
	s.settle(when)
	for s.sorted.Len() > 0 {
		s.emitEarliest()
	}
}

// CountUntimed counts an item that should have had a time toward an [*UntrustedError].
func (s *Sorter[T]) CountUntimed() { s.strays.add(ErrUntimed, 0) }

// Err is for after Flush. It returns an [*UntrustedError] as Add does, but also
// for an input that was too short for Add to tell.
func (s *Sorter[T]) Err() error { return s.strays.checkAtEnd() }
