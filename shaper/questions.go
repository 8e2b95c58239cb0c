package shaper

import (
	"time"

	"github.com/throttle/throttle/shaper/internal/algorithm"
	"github.com/throttle/throttle/shaper/internal/limit"
)

// Capacity is the most that fits at once for one key: the least burst or count
// of the limits. It is in units; if those are not limited, in bytes, or else in tokens.
func (s *Shaper[T]) Capacity() int64 {
	s.gate.Lock()
	defer s.gate.Unlock()
	return limit.Min(s.limits.Rules().Capacity(), s.keyCapacity()).In(s.measure())
}

// Remaining is how much fits now, measured like Capacity. With keys it is what
// any key is sure to find, which is the least of them all; RemainingFor asks about one.
func (s *Shaper[T]) Remaining() int64 { return s.remaining(s.everyKey) }

// RemainingFor is Remaining for the key of unit.
func (s *Shaper[T]) RemainingFor(unit T) int64 { return s.remaining(s.oneKey(unit)) }

// Next says how long it is until n fit, measured like Remaining, if nothing else
// passes first. With keys it is the longest wait of any key; NextFor asks about
// one. It is [Never] if n would always be dropped, and after Close.
func (s *Shaper[T]) Next(n int) time.Duration {
	return s.next(s.everyKey, func() Cost { return Cost{}.With(s.measure(), int64(n)) })
}

// NextFor is Next for the key and the cost of unit.
func (s *Shaper[T]) NextFor(unit T) time.Duration {
	cost := s.costOf(&unit)
	return s.next(s.oneKey(unit), func() Cost { return cost })
}

// snapshots yields copies of the limits that a question is about.
type snapshots = func(yield func(algorithm.Limits) bool)

func (s *Shaper[T]) everyKey(yield func(algorithm.Limits) bool) {
	if !yield(s.limits.Snapshot()) {
		return
	}
	for key := range s.keys.Keys {
		if !yield(s.snapshotOf(key)) {
			return
		}
	}
}

func (s *Shaper[T]) oneKey(unit T) snapshots {
	it := item[T]{Unit: unit, At: noTime}
	s.describe(&it)
	return func(yield func(algorithm.Limits) bool) {
		if it.Exempt || !yield(s.limits.Snapshot()) {
			return
		}
		if leased := s.leasedByText(&it); leased != nil && !yield(reread(leased).Estimate(s.now())) {
			return
		}
		if key := s.keys.Get(it.Hash); key != nil {
			yield(key.Snapshot())
		} else {
			yield(s.keys.Fresh(s.classOf(&it)))
		}
	}
}

func (s *Shaper[T]) remaining(all snapshots) int64 {
	s.gate.Lock()
	defer s.gate.Unlock()
	if s.gate.closed {
		return 0
	}
	room := limit.Unbounded
	for limits := range all {
		now := s.now()
		room = limit.Min(room, limits.Room(algorithm.NoWait, now, now))
	}
	return room.In(s.measure())
}

func (s *Shaper[T]) next(all snapshots, cost func() Cost) (wait time.Duration) {
	s.gate.Lock()
	defer s.gate.Unlock()
	c := cost()
	if s.gate.closed || limit.Least(c) < 0 {
		return Never
	}
	for limits := range all {
		now := s.now()
		if s.overflow == policing && limits.Due(c, algorithm.NoWait, now, now) == Never {
			return Never
		}
		wait = max(wait, until(algorithm.Forecast(limits, c, now), now))
	}
	return wait
}

// measure is the first that the limits count.
func (s *Shaper[T]) measure() Measure {
	for _, m := range limit.Measures {
		if s.limits.Rules().Limits.Counts(m) || s.keys.Rules().Limits.Counts(m) {
			return m
		}
	}
	return Units
}
