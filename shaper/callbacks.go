package shaper

import (
	"context"

	"github.com/throttle/throttle/shaper/internal/algorithm"
	"github.com/throttle/throttle/shaper/internal/fairqueue"
)

// activity lets Drain and Close wait for the goroutines that are inside a Shaper.
type activity struct {
	callers int           // goroutines that hold units: in Handle, or in a callback
	changed chan struct{} // closed at the next change, if anybody waits for one

	// stalled says that a Close has waited in vain. No later one waits, as a Drop
	// callback may call Close for each unit of the queue.
	stalled bool
}

// enter takes the lock for a goroutine that holds units. It must defer leave.
func (s *Shaper[T]) enter() {
	s.gate.Lock()
	s.activity.callers++
}

func (s *Shaper[T]) leave() {
	s.activity.callers--
	s.activity.notify()
	s.gate.Unlock()
}

func (a *activity) notify() {
	if a.changed != nil {
		close(a.changed)
		a.changed = nil
	}
}

// waitUntil waits, without the lock, for a change that makes done true. It
// reports false if ctx ends first.
func (a *activity) waitUntil(ctx context.Context, g *gate, done func() bool) bool {
	for !done() {
		if ctx.Err() != nil {
			return false
		}
		if a.changed == nil {
			a.changed = make(chan struct{})
		}
		changed := a.changed
		g.Unlock()
		select {
		case <-changed:
		case <-ctx.Done():
		}
		g.Lock()
	}
	return true
}

// callBack lets go of the lock while judged units reach their callbacks.
func (s *Shaper[T]) callBack(items []item[T]) {
	s.gate.Unlock()
	defer s.gate.Lock()
	s.hooks.call(items, s.driver.Charged, false)
}

// dropAll drops units that have just been received.
func (s *Shaper[T]) dropAll(items []item[T], why fairqueue.Verdict) {
	for i := range items {
		s.counts.receive(items[i].Cost)
		s.outbox.Reject(items[i], why)
	}
	s.reportDrops()
}

// redate makes the units that were charged at since count as if they had left
// now, when their write has ended.
func (s *Shaper[T]) redate(since instant, batches ...[]item[T]) {
	if s.hooks.Flush == nil || s.config.CallerClock {
		return
	}
	now := s.now()
	var total Cost
	var byKey map[*fairqueue.Key[T]]Cost
	if now-since > algorithm.CatchUp { // only a stall is worth the map
		byKey = map[*fairqueue.Key[T]]Cost{}
	} else if s.keys.Total == nil {
		return
	}
	for _, batch := range batches {
		for i := range batch {
			if it := &batch[i]; it.Key != nil && !it.Exempt && it.Verdict == fairqueue.Pass {
				total = total.Plus(it.Cost)
				if byKey != nil {
					byKey[it.Key] = byKey[it.Key].Plus(it.Cost)
				}
			}
		}
	}
	s.limits.Redate(total, since, now)
	for key, cost := range byKey {
		s.keys.Own(key).Redate(cost, since, now)
	}
}
