package shaper

import (
	"context"
	"math"
	"runtime"
	"slices"
	"time"

	"github.com/throttle/throttle/shaper/internal/algorithm"
	"github.com/throttle/throttle/shaper/internal/credit"
	"github.com/throttle/throttle/shaper/internal/limit"
)

// Capacity is the most that fits at once for one key: the least burst or count
// of the limits. It is in units; if those are not limited, in bytes, or else in tokens.
func (s *Shaper[T]) Capacity() int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return algorithm.NewRules(s.defaultLimits(), false).Capacity().In(s.measure())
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

// sets yields the limits that a question is about.
type sets = func(yield func(*credit.Set) bool)

func (s *Shaper[T]) everyKey(yield func(*credit.Set) bool) {
	s.source.All.Reread(context.Background())
	if !yield(&s.source.All) {
		return
	}
	seen := 0
	for k := range s.keys.Keys {
		if !yield(&k.Set) {
			return
		}
		if seen++; seen%1024 == 0 { // a million keys must not hold units up
			s.mu.Unlock()
			runtime.Gosched()
			s.mu.Lock()
		}
	}
}

func (s *Shaper[T]) oneKey(unit T) sets {
	it := item[T]{Unit: unit, At: noTime}
	s.describe(&it)
	return func(yield func(*credit.Set) bool) {
		if it.Exempt {
			return
		}
		s.source.All.Reread(context.Background())
		if yield(&s.source.All) {
			key := s.keys.Peek(it.Hash, s.nameOf(&it))
			key.Reread(context.Background())
			yield(key)
		}
	}
}

func (s *Shaper[T]) remaining(all sets) int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return 0
	}
	least, m := int64(math.MaxInt64), s.measure()
	for set := range all {
		now := s.now()
		least = min(least, set.Estimate(now).Room(algorithm.NoWait, now, now).In(m))
	}
	return least
}

func (s *Shaper[T]) next(all sets, cost func() Cost) (wait time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	c := cost()
	if s.closed || limit.Least(c) < 0 {
		return Never
	}
	for set := range all {
		if s.excess == dropped && set.Oversize(c) {
			return Never
		}
		now := s.now()
		wait = max(wait, until(algorithm.Forecast(set.Estimate(now), c, now), now))
	}
	return wait
}

// defaultLimits are those on a key that has none of its own, the total included.
func (s *Shaper[T]) defaultLimits() Limits {
	return slices.Concat(s.keys.Default().List(), s.source.All.List())
}

// measure is the first that the limits count.
func (s *Shaper[T]) measure() Measure {
	return limit.Measures[max(0, slices.IndexFunc(limit.Measures[:], s.defaultLimits().Counts))]
}
