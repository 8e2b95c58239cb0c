package shaper

import (
	"context"

	"github.com/throttle/throttle/shaper/internal/fairqueue"
)

// block keeps its caller until the whole batch has been forwarded, or the
// Shaper is closed.
func (s *Shaper[T]) block(batch []item[T]) {
	why := fairqueue.Panicked // unless the loop ends by itself
	defer func() { s.dropAll(batch, why) }()
	k := s.keyOf(&batch[0], s.now())
	for len(batch) > 0 {
		var p portion[T]
		err := s.waiters.wait(context.Background(), func(from, now instant) instant {
			if s.allowance() == 0 {
				return Never
			}
			// Cut anew after each sleep: there is more room, or a new rate.
			p = s.portionOf(batch, s.room(k, s.queue.Mode, from, now))
			return s.admit(k, p.cost, from, now)
		})
		if err != nil {
			why = fairqueue.Closed
			return
		}
		leaving := batch[:p.whole]
		batch = batch[p.whole:]
		if p.whole == 0 {
			leaving, batch[0] = []item[T]{p.head}, p.tail
		}
		since := s.waiters.left
		s.counts.count(p.cost, fairqueue.Pass)
		s.callBack(leaving)
		if s.hooks.Flush != nil {
			s.waiters.left = s.now() // a slow write is caught up like a late wake-up
			s.limitsOf(k).Redate(p.cost, since, s.waiters.left)
		}
	}
}

// A portion is what leaves a batch in one go: its first items whole or, if
// whole is zero, the head of the first.
type portion[T any] struct {
	whole      int
	head, tail item[T]
	cost       Cost
}

// portionOf takes as much as room allows, and at least one unit.
func (s *Shaper[T]) portionOf(batch []item[T], room Cost) portion[T] {
	if head, tail, more := s.cut(batch[0], room); more {
		return portion[T]{head: head, tail: tail, cost: head.Cost}
	}
	p := portion[T]{whole: 1, cost: batch[0].Cost}
	for ; p.whole < len(batch) && p.cost.Plus(batch[p.whole].Cost).Within(room); p.whole++ {
		p.cost = p.cost.Plus(batch[p.whole].Cost)
	}
	return p
}
