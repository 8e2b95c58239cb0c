package shaper

import "context"

// block keeps its caller until the whole batch has been forwarded, or the
// Shaper is closed.
func (s *Shaper[T]) block(batch []item[T]) {
	s.mu.Lock()
	s.delivery.callers++
	for i := range batch {
		s.tally.receive(batch[i].cost)
	}
	for len(batch) > 0 {
		var p portion[T]
		err := s.await(context.Background(), func(from, now instant) instant {
			// Cut anew after each sleep: there is more room, or a new rate.
			p = s.portionOf(batch, s.limits.room(s.patience, from, now))
			return s.limits.admit(nil, p.cost, s.patience, from, now)
		})
		if err != nil {
			for _, it := range batch {
				s.reject(it, ReasonClosed)
			}
			s.callBack(nil)
			break
		}
		if p.whole > 0 {
			s.forwardPortion(batch[:p.whole], p.cost)
			batch = batch[p.whole:]
		} else {
			s.forwardPortion([]item[T]{{unit: p.head}}, p.cost)
			batch[0].unit, batch[0].cost = p.tail, batch[0].cost.minus(p.cost)
		}
	}
	s.delivery.callers--
	s.notify()
	s.mu.Unlock()
}

// A portion is what leaves a batch in one go: its first items whole or, if
// whole is zero, the head of the first.
type portion[T any] struct {
	whole      int
	head, tail T
	cost       Cost
}

// portionOf takes as much as room allows, and at least one unit.
func (s *Shaper[T]) portionOf(batch []item[T], room Cost) portion[T] {
	p := portion[T]{whole: 1, cost: batch[0].cost}
	if s.hooks.Split != nil {
		if p.head, p.tail, p.cost = s.cut(batch[0].unit, p.cost, room); p.cost != batch[0].cost {
			p.whole = 0
			return p
		}
	}
	for ; p.whole < len(batch) && p.cost.plus(batch[p.whole].cost).within(room); p.whole++ {
		p.cost = p.cost.plus(batch[p.whole].cost)
	}
	return p
}

// forwardPortion lets go of the lock for the callbacks.
func (s *Shaper[T]) forwardPortion(items []item[T], cost Cost) {
	since := s.left
	s.tally.count(cost, "")
	s.callBack(items)
	if s.hooks.Flush != nil {
		s.left = s.clock.now() // a slow write is caught up like a late wake-up
		s.limits.settle(cost, since, s.left)
	}
}
