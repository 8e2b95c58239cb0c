package shaper

import (
	"cmp"
	"errors"
	"hash/maphash"
	"slices"
	"sync/atomic"
	"time"
)

// A Shaper holds units of type T to a rate, and hands each to exactly one of
// two callbacks, forward or drop. It is safe for concurrent use.
//
// A unit that does not fit is dropped, or blocks its caller, or waits in a
// queue, as the [Config] says. Call Drain and then Close when input ends.
type Shaper[T any] struct {
	gate  // its limits are those on all units: Total if there are keys, else Limits
	hooks Hooks[T]

	config                  Config
	resolved, resolvedTotal []Limit
	mode                    mode
	patience                patience // of units that wait

	keys     keyTable[T]
	queue    queue[T]
	delivery delivery[T]
	tally    tally

	callerTime instant
	born       bool // the limits have their starting state

	spare atomic.Pointer[[]item[T]] // scratch space, between calls
}

// mode is what becomes of a unit that does not fit.
type mode uint8

const (
	policing mode = iota // it is dropped
	blocking             // its caller waits
	queueing             // it waits in a queue
)

// New returns a Shaper. [NewTokenBucket] and its kin are shorter for the simple cases.
func New[T any](config Config, hooks Hooks[T]) (*Shaper[T], error) {
	if err := config.validate(); err != nil {
		return nil, err
	}
	s := &Shaper[T]{hooks: hooks, config: config, patience: willWait}
	if config.InSteps || hooks.Split != nil {
		s.patience, s.naps = inSteps, hasThreadSleep
	}
	switch {
	case config.Block && hooks.Key == nil && hooks.Pass == nil:
		s.mode = blocking
	case config.Waits():
		s.mode = queueing
	}
	switch {
	case hooks.Forward == nil:
		return nil, errors.New("no forward callback given")
	case hooks.Split != nil && (hooks.Key != nil || hooks.Pass != nil || s.mode == queueing):
		return nil, errors.New("runs cannot be split by key, exempted or queued: hand over single units")
	case hooks.Drop == nil:
		s.hooks.Drop = func(T, Reason) {}
	}
	s.init()
	s.queue.wakeAt, s.queue.memory = never, memoryFor(config.Queue)
	if hooks.Key != nil {
		s.keys = newKeyTable[T](cmp.Or(config.MaxKeys, DefaultMaxKeys))
	}
	if err := s.reconfigure(config.Limits, config.Total); err != nil {
		return nil, err
	}
	s.Reset()
	if err := s.share(); err != nil {
		return nil, err
	}
	return s, nil
}

// Handle judges one unit. Without a queue, its callback has run when Handle returns.
func (s *Shaper[T]) Handle(unit T) { s.handleOne(unit, noTime) }

// HandleAt is Advance and then Handle.
func (s *Shaper[T]) HandleAt(t time.Time, unit T) { s.handleOne(unit, unixInstant(t)) }

func (s *Shaper[T]) handleOne(unit T, at instant) {
	var batch [1]item[T]
	s.describe(&batch[0], unit)
	s.handle(batch[:], at)
}

// HandleBatch judges units in order, on one clock reading and with one Flush
// unless it has to wait.
func (s *Shaper[T]) HandleBatch(units []T) {
	batch := s.borrowScratch(len(units))
	for i := range units {
		s.describe(&(*batch)[i], units[i])
	}
	s.handle(*batch, noTime)
	s.returnScratch(batch)
}

func (s *Shaper[T]) handle(batch []item[T], at instant) {
	switch {
	case s.mode == queueing:
		s.enqueue(batch, at)
	case s.mode == blocking:
		s.block(batch)
	case s.hooks.Split == nil:
		s.police(batch, at)
	default:
		for i := range batch {
			s.policeRun(batch[i].unit, batch[i].cost, at)
		}
	}
}

// describe asks the hooks about a unit, before any lock is taken.
func (s *Shaper[T]) describe(it *item[T], unit T) {
	it.unit, it.cost = unit, s.costOf(unit)
	it.exempt = s.hooks.Pass != nil && s.hooks.Pass(unit)
	if s.hooks.Key != nil && !it.exempt {
		it.key = maphash.Bytes(s.keys.seed, s.hooks.Key(unit))
	}
}

func (s *Shaper[T]) costOf(unit T) Cost {
	if s.hooks.Cost == nil {
		return Cost{Units: 1}
	}
	c := s.hooks.Cost(unit)
	return Cost{max(c.Units, 0), max(c.Bytes, 0)}
}

// admit charges c to f and to the limits on all units, as [set.admit] does.
func (s *Shaper[T]) admit(f *flow[T], c Cost, p patience, from, now instant) instant {
	switch {
	case len(f.states) == 0:
		return s.limits.admit(nil, c, p, from, now)
	case len(s.limits.rules) == 0 && s.limits.purse == nil:
		return s.keys.limitsOf(f).admit(nil, c, p, from, now)
	}
	return s.keys.limitsOf(f).admit(&s.limits, c, p, from, now)
}

// borrowScratch returns n zero items, without allocating once it has warmed up.
func (s *Shaper[T]) borrowScratch(n int) *[]item[T] {
	scratch := s.spare.Swap(nil)
	if scratch == nil {
		scratch = new([]item[T])
	}
	*scratch = slices.Grow((*scratch)[:0], n)[:n]
	return scratch
}

func (s *Shaper[T]) returnScratch(scratch *[]item[T]) {
	clear(*scratch)
	s.spare.Store(scratch)
}
