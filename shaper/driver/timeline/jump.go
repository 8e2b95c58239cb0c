package timeline

import "time"

func (s *Sorter[T]) isBehind(c *clock, at int64) bool { return c.time(at) < c.latest-s.slack }

// followsOthers reports whether a stamp is late by just the jump back that other
// keys have made. The stamps of a key that is seldom seen may not show the jump.
func (s *Sorter[T]) followsOthers(c *clock, at int64) bool {
	if s.recentOffset <= c.offset || !s.clocks.keyed() {
		return false
	}
	return c.rank(at) < s.latest-s.slack && s.inStep(min(at+s.recentOffset, horizon)+c.lag)
}

// judgeLateness is for a stamp that is too far back, or follows one that was.
// It leaves c.behind set if this stamp is not to be believed.
func (s *Sorter[T]) judgeLateness(c *clock, at int64) {
	switch {
	case s.followsOthers(c, at):
		s.jumpBack(c, s.recentOffset)
	case !s.isBehind(c, at):
		s.noteStray(c.behindAt, c.latest-c.offset)
	case c.behind && at != c.behindAt: // one stamp over and over is a placeholder, not a clock
		if s.jumped != nil {
			s.jumped(time.Unix(0, c.latest-c.offset), time.Unix(0, c.behindAt))
		}
		s.jumpBack(c, c.latest-c.behindAt)
	}
	c.behind = s.isBehind(c, at)
	c.behindAt = at
}

// maxStalledJumps is how often a clock may jump back with no step forward in between.
const maxStalledJumps = 3

func (s *Sorter[T]) jumpBack(c *clock, offset int64) {
	if c.stalledJumps++; c.stalledJumps == maxStalledJumps {
		s.fail(ErrBackwards)
	}
	c.jumped = true
	c.oldAt = c.latest - c.offset
	c.oldOffset = c.offset
	c.offset = offset
	s.recentOffset = offset
}

// checkReturn takes back an offset when the stamps return to the course that
// they jumped back from. Otherwise a few late items would earn a pause as long
// as they were late. A step of over half the jump counts as a return. It is
// measured from the latest time of any key, as this one may have been silent.
func (s *Sorter[T]) checkReturn(c *clock, at int64) {
	jump := c.offset - c.oldOffset
	switch step := c.time(at) - s.now(c); {
	case step > max(jump/2, s.slack):
		isFirst := c.offset == s.recentOffset
		c.jumped = false
		c.offset = max(c.oldOffset, c.latest-at)
		if !isFirst {
			return // keys that jumped together also return together, which counts once
		}
		s.recentOffset = c.offset
		if s.returns.extend(s.added, returnGap) == mostReturns {
			s.fail(&MixedClocksError{Skew: time.Duration(jump)})
		}
	case at >= c.oldAt:
		c.jumped = false
	}
}

// Two clocks are taking turns if mostStrays strays come, each within strayGap
// items of the last. The same goes for returns from a jump back.
const (
	mostStrays, strayGap   = 4, 20
	mostReturns, returnGap = 3, 2000
)

// noteStray counts a stray toward a [MixedClocksError] if it could be from the
// same clock as the last: it has moved, and is about as far off.
func (s *Sorter[T]) noteStray(at, used int64) {
	if s.OnStray != nil {
		s.OnStray(time.Unix(0, at), time.Unix(0, used))
	}
	skew, last := at-used, s.lastStray
	s.lastStray.at, s.lastStray.skew = at, skew
	if at == last.at {
		return
	}
	if time.Duration(skew-last.skew).Abs() > time.Hour {
		s.strays = streak{}
	}
	if s.strays.extend(s.added, strayGap) == mostStrays {
		s.fail(&MixedClocksError{Skew: time.Duration(skew).Abs()})
	}
}

// A streak counts events that follow each other closely.
type streak struct{ length, last int64 }

// extend records an event at a position, and returns the streak's length.
func (s *streak) extend(position, maxGap int64) int64 {
	if position-s.last > maxGap {
		s.length = 0
	}
	s.length++
	s.last = position
	return s.length
}
