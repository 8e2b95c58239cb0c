package shaper

import (
	"cmp"
	"errors"
	"hash/maphash"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/throttle/throttle/shaper/internal/algorithm"
	"github.com/throttle/throttle/shaper/internal/credit"
	"github.com/throttle/throttle/shaper/internal/fairqueue"
	"github.com/throttle/throttle/shaper/internal/frontend"
	"github.com/throttle/throttle/shaper/internal/lease"
	"github.com/throttle/throttle/shaper/internal/limit"
)

// A Shaper holds units of type T to a rate, and hands each to exactly one of
// two callbacks, forward or drop. It is safe for concurrent use.
//
// A unit that does not fit is dropped, or blocks its caller, or waits in a
// queue, as the [Config] says. Call Drain and then Close when input ends.
type Shaper[T any] struct {
	config  Config
	hooks   Hooks[T]
	options frontend.Options[T]
	driven  bool // by a front end
	excess  excess
	seed    maphash.Seed
	clock   *clock
	scratch atomic.Pointer[[]item[T]] // for batches, between calls
	calling sync.Mutex                // keeps callbacks apart under AsyncStore

	mu                      sync.Mutex // guards the rest
	closed, paused          bool
	settings, totalSettings limit.Settings
	source                  *credit.Source // its All is Total if there are keys, and else Limits
	keys                    *credit.Table[backlog[T]]
	pair                    algorithm.Pair // spares a decision an allocation
	hashes                  []uint32       // likewise a prefetch
	charged, passUpTo       int64          // units

	queue         *fairqueue.Queue[T]
	backlogs      []*backlog[T] // for reuse, which makes many waiting keys a fifth cheaper
	turnKeptUntil instant       // see [backlog.Admit]
	waiters       *waitList     // blocked callers, or else the pump
	pumping       bool
	outbox        outbox[T]
	aside         aside[T]
	activity      activity
	counts        counts
	time          callerTime
}

type item[T any] = fairqueue.Item[T]

// excess is what becomes of a unit that does not fit.
type excess uint8

const (
	dropped excess = iota // dropping.go
	blocked               // blocking.go: its caller waits
	queued                // queueing.go
)

// New returns a Shaper. [NewTokenBucket] and its kin are shorter for the simple cases.
func New[T any](config Config, hooks Hooks[T], options ...Option) (*Shaper[T], error) {
	s := &Shaper[T]{hooks: hooks, seed: maphash.MakeSeed(), clock: newClock(), passUpTo: math.MaxInt64}
	if len(options) == 1 {
		if binding, ok := options[0].(*frontend.Binding[T]); ok {
			s.options, s.driven, options = binding.Options, true, nil
			binding.Controls = controls[T]{s}
		}
	}
	config, err := config.with(options)
	if err = cmp.Or(err, config.validate(), hooks.validate(&config)); err != nil {
		return nil, err
	}
	if s.options.Split != nil && (hooks.Key != nil || hooks.Pass != nil) {
		return nil, errors.New("runs cannot be split by key or exempted: hand over single units")
	}
	s.config, s.settings = config, config.settings()
	s.totalSettings.Remember(config.Total)
	s.hooks.setDefaults()
	switch {
	case config.Block && hooks.Key == nil && hooks.Pass == nil:
		s.excess = blocked
	case config.Waits():
		s.excess = queued
	}
	s.activity.changed.L = &s.mu
	s.waiters = newWaitList(&s.mu, s.clock)
	s.waiters.onThread = s.options.ThreadSleep && s.excess == blocked
	if s.driven {
		s.waiters.preciseBelow = Never // a front end has few Shapers, and promises even gaps
	}
	s.queue = fairqueue.NewQueue(fairqueue.Config{MaxDelay: config.MaxDelay, DropOldest: config.Policy == Oldest, CoDel: config.Policy == CoDel}, &s.outbox)
	if err := s.openLimits(); err != nil {
		return nil, err
	}
	return s, nil
}

func (s *Shaper[T]) keyed() bool { return s.hooks.Key != nil }

func (s *Shaper[T]) openLimits() (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	config := s.config
	config.Sharing.Accept = func(limits []Limit) error {
		if accept := s.config.Sharing.Accept; accept != nil {
			return cmp.Or(accept(limits), s.hooks.canMeasure(limits))
		}
		return s.hooks.canMeasure(limits)
	}
	owner := lease.Owner{Lock: &s.mu, Now: s.now, Changed: s.limitsChanged}
	s.source, err = config.newSource(s.keyed(), s.excess != dropped, owner, func() {
		s.queue.WakeRound(s.now())
		s.waiters.sleeper.Wake()
	})
	if err != nil {
		return err
	}
	s.outbox.counts, s.outbox.source = &s.counts, s.source
	// Without keys, all units have the hash 0, whose key has no limits.
	s.keys = credit.NewTable[backlog[T]](s.source, cmp.Or(config.MaxKeys, DefaultMaxKeys), 0)
	if err := s.source.Join(); err != nil {
		return err
	}
	s.limitsChanged()
	return nil
}

// limitsChanged derives what depends on the limits in force, and has all that waits judged anew.
func (s *Shaper[T]) limitsChanged() {
	q, all := s.queue, s.source.All.List()
	q.Total = nil
	if s.source.All.Restricts() {
		q.Total = s.source.All.Limits()
	}
	q.ShareBy = Units
	for _, m := range []Measure{Bytes, Tokens} {
		if all.Counts(m) {
			q.ShareBy = m
		}
	}
	switch o := &s.options; {
	case s.excess == dropped:
		q.Mode = algorithm.NoWait
	case o.RawBytes && !all.Counts(Units):
		q.Mode = algorithm.WaitInChunks
	case o.InSteps || o.Split != nil:
		q.Mode = algorithm.WaitInSteps
	default:
		q.Mode = algorithm.Wait
	}
	for flow := range q.Flows {
		flow.Key.(*backlog[T]).followLimits()
	}
	s.wakeAll()
}

func (s *Shaper[T]) wakeAll() {
	s.queue.WakeAll(s.now())
	s.waiters.wake()
}

// Handle judges one unit. Without a queue, its callback has run when Handle returns.
func (s *Shaper[T]) Handle(unit T) { s.handleOne(unit, noTime) }

// HandleAt judges a unit that came at time t. With [Config.CallerClock] it is
// Advance and then Handle. Without, it is like [Limiter.AllowAt] where units
// cannot wait and limits are not shared; otherwise the unit is dropped with
// [ReasonClock].
func (s *Shaper[T]) HandleAt(t time.Time, unit T) {
	if s.config.CallerClock {
		s.handleOne(unit, algorithm.InstantOf(t))
	} else {
		s.handleOne(unit, s.clock.instantOf(t))
	}
}

func (s *Shaper[T]) handleOne(unit T, at instant) {
	batch := [1]item[T]{{Unit: unit, At: at}}
	s.receive(batch[:])
}

// HandleBatch judges units in order, on one clock reading and with one Flush
// unless it has to wait.
func (s *Shaper[T]) HandleBatch(units []T) { s.handleBatch(units, nil) }

// handleBatch takes a time for each unit, or nil.
func (s *Shaper[T]) handleBatch(units []T, times []int64) {
	if len(units) == 0 {
		return
	}
	scratch := s.borrowScratch(len(units))
	batch := *scratch
	for i := range units {
		it := &batch[i]
		it.Unit = units[i]
		it.At = noTime
		if times != nil {
			it.At = min(max(0, instant(times[i])), algorithm.Latest)
		}
	}
	s.receive(batch)
	s.returnScratch(scratch)
}

// receive is where every unit comes in.
func (s *Shaper[T]) receive(batch []item[T]) {
	var total Cost
	for i := range batch {
		s.describe(&batch[i])
		total = total.Plus(batch[i].Cost)
	}
	s.enter()
	defer s.leave()
	s.counts.received = s.counts.received.Plus(total)
	if batch[0].At != noTime && !s.takesTimes() {
		s.dropAll(batch, fairqueue.WrongClock)
		return
	}
	defer s.startAside() // also after a panic in a callback
	s.handle(batch)
}

func (s *Shaper[T]) handle(batch []item[T]) {
	switch {
	case s.excess == queued:
		s.enqueue(batch)
	case s.excess == blocked:
		s.block(batch)
	case s.options.Split == nil:
		s.passOrDrop(batch)
	default:
		for i := range batch {
			s.passOrDropRun(batch[i])
		}
	}
}

// describe asks the hooks about a unit, before any lock is taken.
func (s *Shaper[T]) describe(it *item[T]) {
	it.Cost = s.costOf(&it.Unit)
	it.Exempt = s.hooks.Pass != nil && s.hooks.Pass(it.Unit)
	if s.keyed() && !it.Exempt {
		it.Hash = maphash.Bytes(s.seed, s.hooks.Key(it.Unit))
	}
}

// costOf takes a pointer, as copies of a large T would take longer than judging it.
func (s *Shaper[T]) costOf(unit *T) Cost {
	if s.hooks.Cost == nil {
		return Cost{Units: 1}
	}
	c := s.hooks.Cost(*unit)
	c = Cost{Units: max(c.Units, 0), Bytes: max(c.Bytes, 0), Tokens: max(c.Tokens, 0)}
	// A front end hands over parts of units. Anybody else has just left Units
	// out, and would escape every limit and queue size that is a count.
	if c.Units == 0 && c != (Cost{}) && !s.driven {
		c.Units = 1
	}
	return c
}

// borrowScratch returns n zero items, without allocating once it has warmed up.
func (s *Shaper[T]) borrowScratch(n int) *[]item[T] {
	scratch := s.scratch.Swap(nil)
	if scratch == nil {
		scratch = new([]item[T])
	}
	*scratch = slices.Grow((*scratch)[:0], n)[:n]
	return scratch
}

func (s *Shaper[T]) returnScratch(scratch *[]item[T]) {
	clear(*scratch)
	s.scratch.Store(scratch)
}
