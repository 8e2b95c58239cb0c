package shaper

import (
	"sync"

	"github.com/throttle/throttle/shaper/internal/algorithm"
	"github.com/throttle/throttle/shaper/internal/limit"
)

// A gate is the lock around some limits, with the clock that they go by and the
// two switches that stop them.
type gate struct {
	sync.Mutex
	clock  *clock
	closed bool
	paused bool
}

// Now reads the clock.
func (g *gate) Now() instant { return g.clock.now() }

// A limitSet is the limits on all units, whether they are local or leased from a
// store. The gate's lock is held for each call, and those that go to a store let
// go of it meanwhile.
type limitSet interface {
	algorithm.Limits

	// Current returns what to charge, with no wrapper in between.
	Current() algorithm.Limits
	// Prepare fetches credit for a cost that will not wait, and returns the time
	// to judge it at.
	Prepare(c Cost, now instant) instant
	// Rules are the limits in force.
	Rules() *algorithm.Rules
	// Snapshot returns a copy of the state, to ask questions of. Estimate is the
	// same without asking a store, so it may be out of date.
	Snapshot() algorithm.Limits
	Estimate() algorithm.Limits
	// Update replaces the limits. Defaults are still open in list.
	Update(list Limits, now instant) error
	// Reset returns to the starting state.
	Reset(now instant)
	// Err says why the store is not working, if it is not.
	Err() error
	// Close hands back what is leased.
	Close()
}

// localSet is a limitSet that only this process knows.
type localSet struct {
	algorithm.Set
	defaults defaults
}

// defaults are the choices that turn limits into rules and a starting state.
type defaults struct{ waits, textbook, startEmpty bool }

func (d defaults) rules(list Limits) (*algorithm.Rules, error) {
	resolved, err := limit.Resolve(list, d.waits, d.textbook)
	if err != nil {
		return nil, err
	}
	return algorithm.NewRules(resolved, d.textbook), nil
}

func newLocalSet(list Limits, d defaults, now instant) (*localSet, error) {
	rules, err := d.rules(list)
	if err != nil {
		return nil, err
	}
	s := &localSet{algorithm.NewSet(rules), d}
	s.Reset(now)
	return s, nil
}

func (s *localSet) Current() algorithm.Limits           { return &s.Set }
func (s *localSet) Prepare(_ Cost, now instant) instant { return now }
func (s *localSet) Rules() *algorithm.Rules             { return s.Set.Rules }
func (s *localSet) Snapshot() algorithm.Limits          { return s.Clone() }
func (s *localSet) Estimate() algorithm.Limits          { return s.Clone() }
func (s *localSet) Reset(now instant)                   { s.Set.Reset(s.defaults.startEmpty, now) }
func (s *localSet) Err() error                          { return nil }
func (s *localSet) Close()                              {}

func (s *localSet) Update(list Limits, now instant) error {
	rules, err := s.defaults.rules(list)
	if err == nil {
		s.Set.Update(rules, now)
	}
	return err
}
