package shaper

import (
	"cmp"
	"hash/maphash"
	"slices"
	"sync/atomic"
	"time"

	"github.com/throttle/throttle/shaper/internal/algorithm"
	"github.com/throttle/throttle/shaper/internal/fairqueue"
	"github.com/throttle/throttle/shaper/internal/limit"
)

// A Shaper holds units of type T to a rate, and hands each to exactly one of
// two callbacks, forward or drop. It is safe for concurrent use.
//
// A unit that does not fit is dropped, or blocks its caller, or waits in a
// queue, as the [Config] says. Call Drain and then Close when input ends.
type Shaper[T any] struct {
	config   Config
	hooks    Hooks[T]
	driver   DriverOptions[T]
	overflow overflow
	seed     maphash.Seed
	scratch  atomic.Pointer[[]item[T]] // for batches, between calls

	gate     gate // guards the rest
	settings limit.Settings
	limits   limitSet // on all units: Total if there are keys, else Limits
	keys     *fairqueue.Table[T]
	queue    *fairqueue.Queue[T]
	line     *line // blocked callers; the pump sleeps in it too
	outbox   outbox[T]
	pump     pump
	activity activity
	counts   counts
	time     callerTime
	passUpTo int64

	shared     *sharedSet  // limits, if there is a store
	sharedKeys *sharedKeys // if there are a store and keys
}

type item[T any] = fairqueue.Item[T]

// overflow is what becomes of a unit that does not fit. Each has its file.
type overflow uint8

const (
	policing overflow = iota // it is dropped
	blocking                 // its caller waits
	queueing                 // it waits in a queue
)

// New returns a Shaper. [NewTokenBucket] and its kin are shorter for the simple cases.
func New[T any](config Config, hooks Hooks[T]) (*Shaper[T], error) {
	return newShaper(config, hooks, DriverOptions[T]{})
}

func newShaper[T any](config Config, hooks Hooks[T], driver DriverOptions[T]) (*Shaper[T], error) {
	if err := cmp.Or(config.validate(), hooks.validate(&config), driver.validate(&config, &hooks)); err != nil {
		return nil, err
	}
	hooks.setDefaults()
	s := &Shaper[T]{config: config, hooks: hooks, driver: driver, seed: maphash.MakeSeed(), settings: config.settings()}
	switch {
	case config.Block && hooks.Key == nil && hooks.Pass == nil:
		s.overflow = blocking
	case config.Waits():
		s.overflow = queueing
	}
	s.passUpTo = limit.Unbounded.Units
	s.gate.clock = newClock()
	s.line = newLine(&s.gate)
	s.line.threadSleep = driver.ThreadSleep && s.overflow == blocking
	s.outbox.counts = &s.counts
	s.outbox.blame = s.blame

	most := 0
	if s.keyed() {
		most = cmp.Or(config.MaxKeys, DefaultMaxKeys)
	}
	s.keys = fairqueue.NewTable[T](most, 0)
	s.queue = fairqueue.NewQueue(fairqueue.Config{
		Mode:       driver.mode(),
		MaxDelay:   config.MaxDelay,
		DropOldest: config.Policy == Oldest,
		CoDel:      config.Policy == CoDel,
	}, s.keys, &s.outbox)
	if err := s.openLimits(); err != nil {
		return nil, err
	}
	return s, nil
}

func (s *Shaper[T]) keyed() bool { return s.hooks.Key != nil }

func (s *Shaper[T]) defaults() defaults { return s.config.defaults(s.overflow != policing) }

func (s *Shaper[T]) openLimits() error {
	onAll := s.config.filled()
	if s.keyed() {
		onAll = s.config.Total
		if err := setKeyLimits(s.keys, &s.config, s.defaults(), s.seed, s.now()); err != nil {
			return err
		}
	}
	if s.config.Sharing.Store != nil {
		return s.share(onAll)
	}
	limits, err := newLocalSet(onAll, s.defaults(), s.now())
	if err != nil {
		return err
	}
	s.limits = limits
	s.limitsChanged()
	return nil
}

// limitsChanged derives what depends on the limits in force.
func (s *Shaper[T]) limitsChanged() {
	total := s.limits.Rules()
	s.keys.SizeQueues(func(own Limits) Cost { return s.config.queueSize(own, total.Limits) })
	s.keys.Total = s.limits.Current()
	if len(total.List) == 0 && s.config.Sharing.Store == nil {
		s.keys.Total = nil
	}
	s.queue.ShareBy = Units
	for _, m := range []Measure{Bytes, Tokens} {
		if total.Limits.Counts(m) {
			s.queue.ShareBy = m
		}
	}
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
		s.handleOne(unit, s.gate.clock.instantOf(t))
	}
}

func (s *Shaper[T]) handleOne(unit T, at instant) {
	batch := [1]item[T]{{Unit: unit, At: at}}
	s.describe(&batch[0])
	s.handle(batch[:])
}

// HandleBatch judges units in order, on one clock reading and with one Flush
// unless it has to wait.
func (s *Shaper[T]) HandleBatch(units []T) { s.handleBatch(units, nil) }

// handleBatch takes a time for each unit, or nil.
func (s *Shaper[T]) handleBatch(units []T, times []int64) {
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
	// A loop of its own: reading a large unit just after writing it stalls the processor.
	for i := range batch {
		s.describe(&batch[i])
	}
	s.handle(batch)
	s.returnScratch(scratch)
}

func (s *Shaper[T]) handle(batch []item[T]) {
	if len(batch) == 0 {
		return
	}
	s.enter()
	defer s.leave()
	switch {
	case batch[0].At != noTime && !s.takesTimes():
		s.dropAll(batch, fairqueue.WrongClock)
	case s.overflow == queueing:
		s.enqueue(batch)
	case s.overflow == blocking:
		s.block(batch)
	case s.driver.Split == nil:
		s.police(batch)
	default:
		for i := range batch {
			s.policeRun(batch[i])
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
	if c.Units == 0 && c != (Cost{}) && !s.counts.confirms {
		c.Units = 1
	}
	return c
}

// keyOf finds the key of a unit, or adds it.
func (s *Shaper[T]) keyOf(it *item[T], now instant) *fairqueue.Key[T] {
	key := it.Key
	if key == nil || key.Hash() != it.Hash {
		if key = s.keys.Get(it.Hash); key == nil {
			key = s.keys.Add(it.Hash, s.classOf(it), now)
		}
	}
	if s.sharedKeys != nil && key.Shared() == nil {
		s.shareKey(key, it)
	}
	if it.At != noTime && s.config.CallerClock {
		s.queue.SetClock(key, it.At, now)
	}
	return key
}

func (s *Shaper[T]) classOf(it *item[T]) uint64 {
	if s.hooks.Class == nil {
		return it.Hash
	}
	return maphash.String(s.seed, s.hooks.Class(it.Unit))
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
