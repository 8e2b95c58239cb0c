package shaper

import (
	"slices"
	"time"
)

// rollingWindow counts units in slots. A slot opens with its first unit, takes
// more for one width, and leaves view a period after its last. No unit is
// forgotten early, so the count holds over any interval; and none is
// remembered more than one width too long, which is all the rate it loses.
type rollingWindow struct{ period, width time.Duration }

type slot struct {
	last  instant
	count int64
}

// ring holds closed slots, oldest first. A state gets one only when it needs
// a second slot, which keeps a million quiet keys small.
type ring struct {
	total int64
	slots []slot
}

func (w *rollingWindow) advance(s *state, now instant) int64 {
	s.at = max(s.at, now)
	if s.used > 0 && s.at >= s.end {
		w.closeSlot(s)
	}
	if s.used == 0 {
		s.end = plus(s.at, w.width)
	}
	r := s.closed
	if r == nil {
		return s.used
	}
	gone := 0
	for ; gone < len(r.slots) && s.at-r.slots[gone].last >= w.period; gone++ {
		r.total -= r.slots[gone].count
	}
	if gone > 0 {
		r.slots = slices.Delete(r.slots, 0, gone)
	}
	return plus(r.total, s.used)
}

func (w *rollingWindow) closeSlot(s *state) {
	if s.at-s.charged < w.period {
		if s.closed == nil {
			s.closed = new(ring)
		}
		s.closed.slots = append(s.closed.slots, slot{s.charged, s.used})
		s.closed.total += s.used
	}
	s.used = 0
}

func (w *rollingWindow) fallsTo(s *state, level int64) instant {
	if s.used > level {
		return plus(s.charged, w.period)
	}
	due := s.at
	if r := s.closed; r != nil {
		for i, excess := 0, r.total-(level-s.used); excess > 0; i++ {
			due, excess = plus(r.slots[i].last, w.period), excess-r.slots[i].count
		}
	}
	return due
}

// redate moves the slots charged at or after since to now.
func (w *rollingWindow) redate(s *state, since, now instant) {
	if s.charged >= since {
		s.charged = now
	}
	if r := s.closed; r != nil {
		for i := len(r.slots) - 1; i >= 0 && r.slots[i].last >= since; i-- {
			r.slots[i].last = now
		}
	}
}
