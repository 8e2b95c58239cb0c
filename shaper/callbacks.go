package shaper

import (
	"github.com/throttle/throttle/shaper/internal/algorithm"
	"github.com/throttle/throttle/shaper/internal/fairqueue"
	"github.com/throttle/throttle/shaper/internal/frontend"
)

// callBack lets go of the lock while judged units reach their callbacks.
func (s *Shaper[T]) callBack(items []item[T]) {
	s.mu.Unlock()
	defer s.mu.Lock()
	if s.options.AsyncStore && s.excess == dropped {
		s.calling.Lock()
		defer s.calling.Unlock()
	}
	s.call(items, false)
}

// call is the one loop that hands judged units to their callbacks. flush says
// that a Flush is owed for earlier units.
func (s *Shaper[T]) call(items []item[T], flush bool) {
	next, done := 0, false
	defer func() {
		if !done { // a callback has panicked, and the other units are still owed theirs
			s.call(items[next:], flush)
		}
	}()
	for next < len(items) {
		it := &items[next]
		next++
		switch it.Verdict {
		case fairqueue.Pass:
			flush = true
			if s.options.Charged != nil && !it.Exempt {
				s.options.Charged(frontend.Charge{Key: it.Key, Cost: it.Cost})
			}
			s.hooks.Forward(it.Unit)
		case fairqueue.Undecided:
		default:
			s.hooks.Drop(it.Unit, reasons[it.Verdict])
		}
	}
	done = true
	if flush && s.hooks.Flush != nil {
		s.hooks.Flush()
	}
}

func (s *Shaper[T]) dropAll(items []item[T], why fairqueue.Verdict) {
	for i := range items {
		s.outbox.Reject(items[i], why)
	}
	s.reportDrops()
}

// redateWritten makes the units that have passed since some time count as if they
// had left now, when their write has ended.
func (s *Shaper[T]) redateWritten(since instant, batches ...[]item[T]) {
	if s.hooks.Flush == nil || s.config.CallerClock {
		return
	}
	s.redate(since, func(yield func(frontend.Charge)) {
		for _, batch := range batches {
			for i := range batch {
				if it := &batch[i]; it.Verdict == fairqueue.Pass && !it.Exempt {
					yield(frontend.Charge{Key: it.Key, Cost: it.Cost})
				}
			}
		}
	})
}

// redate makes the latest charges, none of which was made before since, count from now.
//
// A key that has been forgotten is left out. It came to rest before any stall
// showed, so its charge was less than a reader may be behind.
func (s *Shaper[T]) redate(since instant, charges func(yield func(frontend.Charge))) {
	now := s.now()
	var byKey map[uint64]Cost
	if now-since > algorithm.CatchUp && s.keyed() { // only a stall is worth the map
		byKey = map[uint64]Cost{}
	} else if s.queue.Total == nil {
		return
	}
	var total Cost
	charges(func(c frontend.Charge) {
		if total = total.Plus(c.Cost); byKey != nil {
			byKey[c.Key] = byKey[c.Key].Plus(c.Cost)
		}
	})
	if total != (Cost{}) {
		s.source.All.Limits().Redate(total, since, now)
	}
	for id, cost := range byKey {
		if k := s.keys.ByID(id); k != nil {
			k.Limits().Redate(cost, since, now)
		}
	}
}
