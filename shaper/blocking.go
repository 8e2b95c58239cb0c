package shaper

import (
	"context"

	"github.com/throttle/throttle/shaper/internal/algorithm"
	"github.com/throttle/throttle/shaper/internal/fairqueue"
)

// block keeps its caller until the whole batch has been forwarded, or the
// Shaper is closed.
func (s *Shaper[T]) block(batch []item[T]) {
	for i := range batch {
		s.counts.receive(batch[i].Cost)
	}
	why := fairqueue.Panicked // unless the loop ends by itself
	defer func() {
		for _, it := range batch {
			s.outbox.Reject(it, why)
		}
		s.reportDrops()
	}()
	key, mode := s.keys.Get(0), s.driver.mode()
	for len(batch) > 0 {
		var p portion[T]
		err := s.line.wait(context.Background(), func(from, now instant) instant {
			window := s.windowRoom()
			if window == 0 {
				return Never
			}
			// Cut anew after each sleep: there is more room, or a new rate.
			limits := s.keys.All(key)
			room := limits.Room(mode, from, now)
			room.Units = min(room.Units, window)
			p = s.portionOf(batch, room)
			return algorithm.Admit(limits, p.cost, mode, from, now)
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
		s.forwardPortion(key, leaving, p.cost)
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
	if s.driver.Split != nil {
		if head, tail, more := s.cut(batch[0], room); more {
			return portion[T]{head: head, tail: tail, cost: head.Cost}
		}
	}
	p := portion[T]{whole: 1, cost: batch[0].Cost}
	for ; p.whole < len(batch) && p.cost.Plus(batch[p.whole].Cost).Within(room); p.whole++ {
		p.cost = p.cost.Plus(batch[p.whole].Cost)
	}
	return p
}

func (s *Shaper[T]) forwardPortion(key *fairqueue.Key[T], items []item[T], cost Cost) {
	since := s.line.left
	s.counts.count(cost, fairqueue.Pass)
	s.counts.charged += cost.Units
	for i := range items {
		items[i].Key = key
	}
	s.callBack(items)
	if s.hooks.Flush != nil {
		s.line.left = s.now() // a slow write is caught up like a late wake-up
		s.keys.All(key).Redate(cost, since, s.line.left)
	}
}
