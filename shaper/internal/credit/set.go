// Package credit keeps the limits in force and what has been spent of them: a
// [Set] for all units together, and a [Table] with one for each key.
//
// Some of a set's limits may be shared through a store. Only this package knows
// which, so the code above it is the same with a store and without.
//
// Its owner holds a lock for each call but [Table.LockIfOpen], and a call that goes
// to a store lets go of that meanwhile.
package credit

import (
	"context"
	"slices"
	"time"

	"github.com/throttle/throttle/shaper/internal/algorithm"
	"github.com/throttle/throttle/shaper/internal/arith"
	"github.com/throttle/throttle/shaper/internal/lease"
	"github.com/throttle/throttle/shaper/internal/limit"
)

type instant = algorithm.Instant

// A Set is the limits of one stream of units: the local ones, and the leased ones.
type Set struct {
	local  algorithm.Set
	leased *lease.Set    // nil if none is shared
	lag    time.Duration // how far the stream's own clock is behind its owner's
}

// Limits returns what to charge.
func (s *Set) Limits() algorithm.Limits {
	if s.leased == nil && s.lag == 0 {
		return &s.local // which algorithm.Admit judges in one pass
	}
	return combined{s}
}

// combined is a Set as [algorithm.Limits]. The store is not asked while a local limit refuses.
type combined struct{ *Set }

func (s combined) Due(c limit.Cost, m algorithm.Mode, from, now instant) instant {
	due := s.LocalDue(c, m, from, now)
	if s.leased == nil || due > now {
		return due
	}
	return max(due, s.leased.Due(c, m, from, now))
}

func (s combined) Charge(c limit.Cost) {
	s.local.Charge(c)
	if s.leased != nil {
		s.leased.Charge(c)
	}
}

func (s combined) Room(m algorithm.Mode, from, now instant) limit.Cost {
	room := s.local.Room(m, s.ownTime(from), s.ownTime(now))
	if s.leased != nil {
		room = limit.Min(room, s.leased.Room(m, from, now))
	}
	return room
}

func (s combined) Redate(c limit.Cost, since, now instant) {
	s.local.Redate(c, s.ownTime(since), s.ownTime(now))
	if s.leased != nil {
		s.leased.Redate(c, since, now)
	}
}

// LocalDue is Due for the local limits alone, so it sends for no lease.
func (s *Set) LocalDue(c limit.Cost, m algorithm.Mode, from, now instant) instant {
	due := s.local.Due(c, m, s.ownTime(from), s.ownTime(now))
	if due <= s.ownTime(from) {
		return from
	}
	return arith.Add(due, now-s.ownTime(now))
}

// SetClock says that the stream's own clock shows at, while its owner's shows now.
// Logs from several hosts have a clock for each. It reports whether it has gained.
func (s *Set) SetClock(at, now instant) (gained bool) {
	gained = now-at < s.lag
	s.lag = now - at
	return gained
}

func (s *Set) ownTime(t instant) instant { return max(0, t-s.lag) }

// restsAt says when the local limits will be as good as new. The store remembers the others.
func (s *Set) restsAt() instant { return arith.Add(s.local.RestsAt(), s.lag) }

// Shared reports whether any of the limits is in a store.
func (s *Set) Shared() bool { return s.leased != nil }

// Restricts is false if every cost passes, and will until the owner changes the limits.
func (s *Set) Restricts() bool { return s.leased != nil || len(s.local.List) > 0 }

// List returns the limits in force, with every default written out. It must not be changed.
func (s *Set) List() limit.List {
	switch {
	case s.leased == nil:
		return s.local.Limits
	case len(s.local.Limits) == 0:
		return s.leased.Rules().Limits
	}
	return slices.Concat(s.leased.Rules().Limits, s.local.Limits)
}

// Capacity is the most that fits at once, where the limits all count one measure.
func (s *Set) Capacity() int64 {
	if s.leased == nil {
		return s.local.Least
	}
	return min(s.local.Least, s.leased.Capacity())
}

// Oversize reports whether c can pass only by waiting and leaving a debt.
func (s *Set) Oversize(c limit.Cost) bool {
	return s.local.Oversize(c) || s.leased != nil && s.leased.Rules().Oversize(c)
}

// Balance is [algorithm.Set.Balance], with the leased limits.
func (s *Set) Balance(wanted, whole int64, now instant) (room int64, wait, untilWhole time.Duration) {
	room, wait, untilWhole = s.local.Balance(wanted, whole, now)
	if s.leased == nil {
		return room, wait, untilWhole
	}
	leasedRoom, leasedWait, leasedUntilWhole := s.leased.Balance(wanted, now)
	return min(room, leasedRoom), max(wait, leasedWait), max(untilWhole, leasedUntilWhole)
}

// Estimate returns a copy of the limits to ask questions of, by what was last seen of the store.
func (s *Set) Estimate(now instant) algorithm.Limits {
	local := combined{&Set{local: *s.local.Clone(), lag: s.lag}}
	if s.leased == nil {
		return local
	}
	return &algorithm.Pair{First: local, Second: s.leased.Estimate(now)}
}

// Reread brings s up to date with the store. A failure shows in Err.
func (s *Set) Reread(ctx context.Context) {
	if s.leased != nil {
		_ = s.leased.Reread(ctx)
	}
}

// Err says why the set's store is not working, if it is not.
func (s *Set) Err() error {
	if s.leased == nil {
		return nil
	}
	return s.leased.Err()
}

// NeedsFetch reports whether c could pass now, but only after a round trip to the store.
func (s *Set) NeedsFetch(c limit.Cost, now instant) bool {
	return s.leased != nil && s.needsLease(c, now)
}

func (s *Set) needsLease(c limit.Cost, now instant) bool {
	return s.leased.NeedsFetch(c, now) && s.local.Due(c, algorithm.Wait, now, now) <= now
}

// MayFit reports whether c passes now, or could after a round trip to the store.
func (s *Set) MayFit(c limit.Cost, now instant) bool {
	return s.NeedsFetch(c, now) || s.LocalDue(c, algorithm.Wait, now, now) <= now && (s.leased == nil || s.leased.Due(c, algorithm.NoWait, now, now) <= now)
}

// Fetch makes the round trip that c lacks, if any, and returns the time to judge it at.
func (s *Set) Fetch(c limit.Cost, now instant) instant {
	if !s.NeedsFetch(c, now) {
		return now
	}
	return s.leased.Fetch(context.Background(), c, now)
}

// Expect has the next [Source.FetchExpected] fetch credit for c too.
func (s *Set) Expect(c limit.Cost, now instant) {
	if s.leased != nil && s.local.Due(c, algorithm.Wait, now, now) <= now {
		s.leased.Expect(c)
	}
}

// Fetching reports whether the store's answer is on its way.
func (s *Set) Fetching() bool { return s.leased != nil && s.leased.Fetching() }

// OnAnswer has wake called whenever the store has answered for a cost that waits.
func (s *Set) OnAnswer(wake func()) {
	if s.leased != nil {
		s.leased.Wake = wake
	}
}
