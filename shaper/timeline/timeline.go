// Package timeline turns the timestamps of a log or a capture into a clock that
// a limit can run on. Real ones arrive a little out of order, are sometimes
// wildly wrong, and start again where two files were joined.
package timeline

import "time"

// A Sorter holds items back just long enough to hand them on in time order.
// Items of equal time keep their order. It is not safe for concurrent use.
//
// A time more than the slack away from the latest one is held in doubt until
// the next time arrives. If that one returns to the old course, the doubtful
// item was wild and takes the last time. If not, the jump is real.
type Sorter[T any] struct {
	slack   int64
	emit    func(time.Time, T)
	restart func(from, to time.Time)

	held    queue[T]
	started bool
	last    int64 // the time of the item added last
	latest  int64 // the greatest time added
	clock   int64 // the time emitted last

	doubtful     []T // one item and the untimed ones behind it
	doubtfulTime int64
	jumpedBack   bool // an item behind the clock was let go while still in doubt
	jumpedAhead  bool // likewise one from the future
}

// NewSorter returns a Sorter that passes every item to emit, once, with times
// that never decrease: an item later than slack allows gets the time before it.
// The exception is a lasting jump back, which restart announces after all the
// items before it.
func NewSorter[T any](slack time.Duration, emit func(time.Time, T), restart func(from, to time.Time)) *Sorter[T] {
	return &Sorter[T]{slack: min(max(int64(slack), 0), horizon), emit: emit, restart: restart}
}

// Add takes the next item, and emits those that no later one can precede.
// An item whose time is zero takes that of the item before it; if there is none,
// it is emitted at once, with the zero time.
func (s *Sorter[T]) Add(at time.Time, item T) {
	switch {
	case !at.IsZero():
		s.addTimed(nanoseconds(at), item)
	case len(s.doubtful) > 0:
		s.doubtful = append(s.doubtful, item)
	case s.started:
		s.held.push(s.last, item)
	default:
		s.emit(at, item)
	}
	for s.held.len() > 0 && s.held.earliest() <= s.latest-s.slack {
		s.emitEarliest()
	}
}

// Len returns the number of items held.
func (s *Sorter[T]) Len() int { return s.held.len() + len(s.doubtful) }

// Release emits the earliest items ahead of their turn, for a caller that is
// short of memory. It reports false if none was held.
func (s *Sorter[T]) Release() bool {
	switch {
	case s.held.len() > 0:
	case len(s.doubtful) == 0:
		return false
	case s.doubtfulTime > s.latest:
		s.settle(s.doubtfulTime) // most likely a pause; if not, a jump back will mend it
	default:
		s.settle(s.last)
		s.jumpedBack = true
	}
	s.emitEarliest()
	return true
}

// Flush emits all that is held, as at the end of input. More may be added later.
func (s *Sorter[T]) Flush() {
	for s.Release() {
	}
}

// Lull is Flush for a live input that has gone quiet at the real time now. A
// leap ahead is then most likely a pause, unless it leads far into the future.
func (s *Sorter[T]) Lull(now time.Time) {
	const beyondAnyZone = int64(24 * time.Hour)
	wild := len(s.doubtful) > 0 && s.doubtfulTime-beyondAnyZone > max(s.latest, nanoseconds(now))
	if s.jumpedAhead = wild && !s.jumpedAhead; s.jumpedAhead {
		s.settle(s.last)
	}
	s.Flush()
}

func (s *Sorter[T]) addTimed(at int64, item T) {
	if !s.started {
		s.started, s.latest, s.clock = true, at, -horizon
	}
	if len(s.doubtful) > 0 {
		s.resolveDoubt(at)
	}
	if s.jumpedBack && s.isBehind(at) {
		s.startAgain(at)
	}
	s.jumpedBack = false
	if s.isBehind(at) || at > s.latest+s.slack {
		s.doubtful, s.doubtfulTime = append(s.doubtful, item), at
		return
	}
	s.last, s.latest = at, max(s.latest, at)
	s.held.push(at, item)
}

// resolveDoubt judges the doubtful time by the one that follows it.
func (s *Sorter[T]) resolveDoubt(next int64) {
	at := s.doubtfulTime
	switch {
	case s.isBehind(at) && s.isBehind(next):
		s.startAgain(at)
	case s.isBehind(at), next < at-s.slack && !s.isBehind(next):
		at = s.last
	}
	s.settle(at)
}

func (s *Sorter[T]) isBehind(at int64) bool { return at < s.latest-s.slack }

func (s *Sorter[T]) settle(at int64) {
	s.last, s.latest = at, max(s.latest, at)
	for _, item := range s.doubtful {
		s.held.push(at, item)
	}
	clear(s.doubtful)
	s.doubtful = s.doubtful[:0]
}

func (s *Sorter[T]) startAgain(at int64) {
	for s.held.len() > 0 {
		s.emitEarliest()
	}
	s.restart(time.Unix(0, s.latest), time.Unix(0, at))
	s.latest, s.clock = at, -horizon
}

func (s *Sorter[T]) emitEarliest() {
	at, item := s.held.pop()
	s.clock = max(s.clock, at)
	s.emit(time.Unix(0, s.clock), item)
}

// horizon bounds times, to the years 1824 to 2116, and the slack, so that their
// sums cannot overflow.
const horizon = 1<<62 - 1

func nanoseconds(t time.Time) int64 {
	const seconds = horizon/int64(time.Second) - 1
	return min(max(t.Unix(), -seconds), seconds)*int64(time.Second) + int64(t.Nanosecond())
}
