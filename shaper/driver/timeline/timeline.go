// Package timeline turns the timestamps of a log or a capture into a clock that
// a limit can run on. Real ones arrive a little out of order, are sometimes
// wildly wrong, jump back when summer time ends or where two files were joined,
// and come from hosts whose clocks differ.
package timeline

import (
	"cmp"
	"hash/maphash"
	"time"
)

// A Sorter holds items back just long enough to hand them on in time order.
// Items of equal time keep their order. It is not safe for concurrent use.
//
// A time that is more than the slack away from the latest is judged by the
// time after it. If that one is back on the old course, the first was a stray,
// and its item takes the latest time. If not, the jump is real. A jump ahead is
// a pause. After a jump back, an offset is added to all later times, so that
// the clock carries on from where it was.
type Sorter[T any] struct {
	// SharedClock says that keys share a limit or a queue. A key whose first
	// time is far from the others' then gets an offset that aligns it with them.
	SharedClock bool
	// OnStray, if set, is told of each stray time, and of the time used instead.
	OnStray func(stray, used time.Time)
	// OnUnsorted, if set, is told of each time that is out of order and cannot
	// be sorted, because [Sorter.Release] has already emitted a later one.
	OnUnsorted func(late, released time.Time)

	slack  int64
	window int64 // how far the latest rank moves on before an item is emitted
	emit   func(time.Time, T)
	jumped func(from, to time.Time)

	// An item's rank is its time plus the lag of its key. Ranks put all keys on
	// one scale, so that one queue can sort each key's items and release them in time.
	held     Queue[lagged[T]]
	added    int64 // how many items had a time
	latest   int64 // the greatest rank
	lastRank int64 // of the item added last
	emitted  int64 // without keys, the time emitted last
	released int64 // the greatest rank that was emitted ahead of its turn

	clocks       clockTable
	inStepKeys   *inStepKeys // nil without keys
	recentOffset int64       // given last, and so the likeliest for the next key
	recentLag    int64

	leaps      []leap[T]
	lastLeaped bool // the item added last is in the last leap
	distrusted bool // the last Lull took a leap for a stray

	strays, returns streak
	lastStray       struct{ at, skew int64 }
	err             error
}

type lagged[T any] struct {
	lag  int64
	item T
}

// NewSorter returns a Sorter that passes every item to emit, once. Without
// keys the times never decrease: an item later than slack allows gets the time
// before it. jumped, which may be nil, is told of each lasting jump back.
func NewSorter[T any](slack time.Duration, emit func(time.Time, T), jumped func(from, to time.Time)) *Sorter[T] {
	s := &Sorter[T]{slack: min(max(int64(slack), 0), horizon), emit: emit, jumped: jumped}
	s.window = s.slack
	s.clocks.only.latest = unset
	s.lastStray.at = unset
	return s
}

// Add takes the next item, and emits those that no later one can precede.
// An item whose time is zero takes that of the item before it; if there is none,
// it is emitted at once, with the zero time.
//
// It returns a [*MixedClocksError], [ErrOutOfRange] or [ErrBackwards] if the
// times so far make no usable clock. The item is taken all the same.
func (s *Sorter[T]) Add(at time.Time, item T) error { return s.add(&s.clocks.only, at, item) }

// AddKeyed is Add where each key has a clock of its own: a key's strays, jumps
// and order are judged by its own times. Use either Add or AddKeyed.
func (s *Sorter[T]) AddKeyed(key []byte, at time.Time, item T) error {
	if !s.clocks.keyed() {
		s.clocks.startKeys()
		s.inStepKeys = new(inStepKeys)
	}
	hash := maphash.Bytes(s.clocks.seed, key)
	if !at.IsZero() && s.addInStep(hash, nanoseconds(at), item) {
		return s.emitDue()
	}
	return s.add(s.clocks.of(hash, len(s.leaps) > 0), at, item)
}

func (s *Sorter[T]) add(c *clock, at time.Time, item T) error {
	switch {
	case !at.IsZero():
		s.addTimed(c, nanoseconds(at), item)
	case s.lastLeaped:
		last := &s.leaps[len(s.leaps)-1]
		last.items = append(last.items, clocked[T]{c, item})
	case s.added > 0:
		s.held.Push(s.lastRank, lagged[T]{c.lag, item})
	default:
		s.emit(at, item)
	}
	return s.emitDue()
}

// emitDue emits the items that no later one can precede.
func (s *Sorter[T]) emitDue() error {
	for s.held.Len() > 0 && s.held.Earliest() <= s.latest-s.window {
		s.emitEarliest()
	}
	return s.err
}

func (s *Sorter[T]) addTimed(c *clock, at int64, item T) {
	if s.added++; s.added == 1 {
		s.latest = at
	}
	if c.latest == unset {
		s.startClock(c, at)
	}
	if len(s.leaps) > 0 {
		s.judgeLeaps(c, at)
	}
	if c.behind || s.isBehind(c, at) || s.followsOthers(c, at) {
		s.judgeLateness(c, at)
	}
	switch {
	case c.behind:
		s.lastRank = s.acceptAsNow(c)
	case s.isAhead(c, at):
		s.holdLeap(c, at, item)
		return
	default:
		s.lastRank = s.accept(c, at)
		// Unless keys share a limit, only the order within a key matters.
		if s.lastRank < s.released && (s.SharedClock || c.time(at) < c.latest) && s.OnUnsorted != nil {
			s.OnUnsorted(time.Unix(0, at), time.Unix(0, at+s.released-s.lastRank))
		}
	}
	s.held.Push(s.lastRank, lagged[T]{c.lag, item})
}

// Latest returns how far the clock has got. It never goes back, and strays do not move it.
func (s *Sorter[T]) Latest() time.Time { return time.Unix(0, s.latest) }

// Len returns the number of items held.
func (s *Sorter[T]) Len() int {
	n := s.held.Len()
	for _, l := range s.leaps {
		n += len(l.items)
	}
	return n
}

// Release emits the earliest item ahead of its turn, for a caller that is
// short of memory. It reports false if none was held.
func (s *Sorter[T]) Release() bool {
	if s.held.Len() == 0 {
		if len(s.leaps) == 0 {
			return false
		}
		s.endLeap(0, s.isPlausible(&s.leaps[0]))
	}
	s.released = max(s.released, s.held.Earliest())
	s.emitEarliest()
	return true
}

// Flush emits all that is held, as at the end of input. More may be added later.
func (s *Sorter[T]) Flush() {
	for len(s.leaps) > 0 {
		s.endLeap(0, s.isPlausible(&s.leaps[0]))
	}
	for s.held.Len() > 0 {
		s.emitEarliest()
	}
}

// Lull is Flush for a live input that has gone quiet at the real time now. A
// jump ahead is then most likely a pause, unless it leads far into the future.
// It is believed even so if the next Lull finds another.
func (s *Sorter[T]) Lull(now time.Time) {
	const beyondAnyZone = int64(24 * time.Hour)
	last := len(s.leaps) - 1
	future := last >= 0 && s.leaps[last].at-beyondAnyZone > max(s.latest, nanoseconds(now))
	s.distrusted = future && !s.distrusted
	if s.distrusted {
		s.endLeap(last, false)
	}
	s.Flush()
}

// Err returns the error that Add would. Release, Flush and Lull may bring one to light.
func (s *Sorter[T]) Err() error { return s.err }

func (s *Sorter[T]) fail(err error) { s.err = cmp.Or(s.err, err) }

func (s *Sorter[T]) emitEarliest() {
	rank, e := s.held.Pop()
	at := max(rank-e.lag, 0)
	if !s.clocks.keyed() {
		s.emitted = max(s.emitted, at)
		at = s.emitted
	}
	s.emit(time.Unix(0, at), e.item)
}

// horizon, in the year 2116, bounds times, offsets and the slack, so that the
// sum of two cannot overflow.
const horizon = 1<<62 - 1

// nanoseconds returns -1 for a time before 1970, and horizon for one beyond it.
func nanoseconds(t time.Time) int64 {
	switch seconds := t.Unix(); {
	case seconds < 0:
		return -1
	case seconds >= horizon/int64(time.Second):
		return horizon
	}
	return t.UnixNano()
}
