package timeline

import (
	"hash/maphash"
	"maps"
	"slices"
)

// A clock follows the times of one key, or of an input that has no keys. An
// item's stamp ("at") plus the offset is its time, and that plus the lag its rank.
type clock struct {
	latest int64 // the greatest time
	offset int64
	lag    int64

	// While behind is set, the last stamp was too far back, and the next will
	// tell a stray from a jump.
	behindAt int64
	// While jumped is set, the stamps may yet return to the course that they
	// left, at oldAt under oldOffset.
	oldAt, oldOffset int64
	behind, jumped   bool
	stalledJumps     uint8 // jumps back since time last moved on
}

// unset is the latest time of a clock that has had none.
const unset = -horizon

func (c *clock) time(at int64) int64 { return min(at+c.offset, horizon) }
func (c *clock) rank(at int64) int64 { return min(c.time(at)+c.lag, horizon) }

// generationSize bounds a clockTable to some 12 MB. A key that has been silent
// for that many others starts afresh, with the offset that others are using.
const generationSize = 1 << 16

// A clockTable keeps the clocks of recent keys. When the young generation is
// full, the old one is forgotten, and the young one takes its place.
type clockTable struct {
	only       clock // where there are no keys
	seed       maphash.Seed
	young, old map[uint64]*clock
	free       []*clock // reused, so that a stream of new keys makes no garbage
}

func (t *clockTable) keyed() bool { return t.young != nil }

func (t *clockTable) startKeys() {
	t.seed = maphash.MakeSeed()
	t.young, t.old = map[uint64]*clock{}, map[uint64]*clock{}
}

// of returns the clock of a key, by its hash. lent says that the caller still holds others.
func (t *clockTable) of(hash uint64, lent bool) *clock {
	if c := t.young[hash]; c != nil {
		return c
	}
	c := t.old[hash]
	if c == nil {
		c = t.newClock()
	} else {
		delete(t.old, hash)
	}
	if len(t.young) == generationSize {
		if !lent {
			t.free = slices.AppendSeq(t.free, maps.Values(t.old))
		}
		clear(t.old)
		t.old, t.young = t.young, t.old
	}
	t.young[hash] = c
	return c
}

func (t *clockTable) newClock() *clock {
	last := len(t.free) - 1
	if last < 0 {
		return &clock{latest: unset}
	}
	c := t.free[last]
	t.free = t.free[:last]
	*c = clock{latest: unset}
	return c
}

// inStep reports whether a rank is within the slack of the latest.
func (s *Sorter[T]) inStep(rank int64) bool {
	return s.latest-s.slack <= rank && rank <= s.latest+s.slack
}

// now is the latest rank as a time of the clock.
func (s *Sorter[T]) now(c *clock) int64 { return max(c.latest, s.latest-c.lag) }

// startClock gives an offset to a new key whose first stamp is behind the others.
func (s *Sorter[T]) startClock(c *clock, at int64) {
	switch {
	case at >= s.latest-s.slack:
	case at+s.recentOffset >= s.latest-s.slack:
		c.offset = s.recentOffset
	case s.SharedClock:
		c.offset = s.latest - at
		s.recentOffset = c.offset
	}
}

// accept moves a clock on to a stamp that is believed, and returns its rank.
func (s *Sorter[T]) accept(c *clock, at int64) (rank int64) {
	if c.jumped {
		s.checkReturn(c, at)
	}
	t := c.time(at)
	if t < 0 || t == horizon || at == horizon {
		s.fail(ErrOutOfRange)
	}
	if t > c.latest {
		c.latest = t
		c.stalledJumps = 0
	}
	if c.rank(at) < s.latest-s.slack {
		s.keepUp(c)
	}
	s.latest = max(s.latest, c.rank(at))
	return c.rank(at)
}

// keepUp gives a lag to a key that is behind the others, so that its items are
// held long enough to be sorted.
//
// A lag is measured on times that may each be off by the slack. If every error
// were corrected, keys would push each other ahead without end. So from now on
// items are held for four slacks, and a key may be three behind.
func (s *Sorter[T]) keepUp(c *clock) {
	s.window = 4 * min(s.slack, horizon/4)
	if c.latest+c.lag >= s.latest-(s.window-s.slack) {
		return
	}
	if !s.inStep(c.latest + s.recentLag) {
		s.recentLag = s.latest - c.latest
	}
	c.lag = s.recentLag
}

// acceptAsNow returns the rank of an item whose stamp is not believed.
func (s *Sorter[T]) acceptAsNow(c *clock) (rank int64) {
	c.latest = s.now(c)
	return c.latest + c.lag
}
