package timeline

import (
	"slices"
	"time"
)

// A leap is an item whose stamp is far ahead, and the untimed items behind it.
// They wait until a later stamp tells a pause from a stray.
type leap[T any] struct {
	at       int64
	items    []clocked[T] // the first has the stamp
	position int64        // the Sorter's count of items, then
	doubted  bool         // another key has since kept to the old course
}

type clocked[T any] struct {
	clock *clock
	item  T
}

// A key may not speak again, so these bound the leaps that wait, and for how many items.
const (
	maxLeaps   = 16
	maxLeapAge = 1000
)

// isAhead first takes back the lag of a key that has caught up with the others.
func (s *Sorter[T]) isAhead(c *clock, at int64) bool {
	if c.rank(at) <= s.latest+s.slack {
		return false
	}
	if t := c.time(at); s.inStep(t) && t >= c.latest+c.lag {
		c.lag = 0
		return false
	}
	return true
}

func (s *Sorter[T]) holdLeap(c *clock, at int64, item T) {
	if len(s.leaps) == maxLeaps {
		s.endLeap(0, s.isPlausible(&s.leaps[0]))
	}
	s.leaps = append(s.leaps, leap[T]{at: at, items: []clocked[T]{{c, item}}, position: s.added})
	s.lastLeaped = true
}

// judgeLeaps ends the leaps that the next stamp decides.
func (s *Sorter[T]) judgeLeaps(c *clock, next int64) {
	s.lastLeaped = false
	for i := 0; i < len(s.leaps); {
		l := &s.leaps[i]
		owner := l.items[0].clock
		switch {
		case c.rank(next) >= owner.rank(l.at)-s.slack:
			s.endLeap(i, true)
		case owner == c:
			s.endLeap(i, s.isBehind(c, next)) // a stamp that is itself astray proves nothing
		case s.added-l.position > maxLeapAge:
			s.endLeap(i, s.isPlausible(l))
		default:
			l.doubted = true
			i++
		}
	}
}

// isPlausible judges a leap that no later stamp has decided. A key's clock may
// well be days from the others', but hardly a month.
func (s *Sorter[T]) isPlausible(l *leap[T]) bool {
	const month = int64(30 * 24 * time.Hour)
	return !l.doubted || !s.SharedClock && l.items[0].clock.rank(l.at)-s.latest < month
}

// endLeap queues the items of a leap, at their own time if it is believed.
func (s *Sorter[T]) endLeap(i int, believed bool) {
	l := s.leaps[i]
	c := l.items[0].clock
	var rank int64
	if believed {
		if s.SharedClock && l.doubted && c.latest == unset {
			c.offset = s.latest - l.at
		}
		rank = s.accept(c, l.at)
	} else {
		rank = s.acceptAsNow(c)
		s.noteStray(l.at, c.latest-c.offset)
	}
	for _, e := range l.items {
		s.held.Push(rank, lagged[T]{e.clock.lag, e.item})
	}
	if s.lastLeaped && i == len(s.leaps)-1 {
		s.lastLeaped = false
		s.lastRank = rank
	}
	s.leaps = slices.Delete(s.leaps, i, i+1)
}
