package shaper

import (
	"errors"
	"time"

	"github.com/throttle/throttle/shaper/internal/algorithm"
	"github.com/throttle/throttle/shaper/internal/fairqueue"
	"github.com/throttle/throttle/shaper/internal/limit"
)

// QueueMemory bounds all the queues of a Shaper together, with what its front end
// holds ([DriverOptions.Held]), unless [Config.Queue] asks for more.
const QueueMemory = 64 << 20

// A Driver is a [Shaper] with the further controls that a front end needs.
// Packages linerate and udp are built on it; most programs want a plain Shaper.
//
// Under a Driver, a unit that has been given to Forward counts as queued until
// the front end reports it as Sent or Lost. So "forwarded" means that it
// reached the output. Callbacks may call any of these methods.
type Driver[T any] struct {
	*Shaper[T]
	totalSettings limit.Settings
}

// DriverOptions say how a [Driver] moves units. They change no limit.
type DriverOptions[T any] struct {
	// Async keeps Forward and Flush off the goroutines that call Handle, if
	// there is a queue. A stalled output then holds them up for 50 ms at most.
	Async bool
	// InSteps lets a bucket pass a millisecond's worth at once, where units wait.
	// Rates of 2,000 a second and more then cost far less. Split implies it.
	InSteps bool
	// ThreadSleep has a blocked caller sleep between steps on its own thread,
	// which on Linux takes far less processor time than a timer.
	ThreadSleep bool
	// Split lets a T be a run of many units, such as a block of lines. It cuts
	// off the longest head that costs no more than room or, failing that, the
	// first unit. It cannot be used with [Hooks.Key] or [Hooks.Pass].
	Split func(run T, room Cost) (head, tail T)
	// RawBytes says that runs are bytes with no units in them, unless a limit counts
	// units. They then leave in the steps of [NewWriter].
	RawBytes bool
	// Charged is told what each unit was charged, just before its Forward. It is
	// not called for an exempt unit.
	Charged func(Charge)
	// Window, if not 0, holds units back while this many have been given to
	// Forward and are not yet Sent or Lost. Units must be able to wait.
	Window int
	// CloseWait, if over half a second, is how long Close waits for the units that
	// have passed. After that it drops the queue, and so reports newer units first.
	CloseWait time.Duration
	// IsRetry picks out units that are being tried again. Each is queued near the
	// front of its key's queue. It needs [Config.Block], and must not call the Driver.
	IsRetry func(T) bool
	// Held reports memory that the front end holds, which then counts against the
	// bound on all queues. It must not call the Driver.
	Held func() int64
}

func (o *DriverOptions[T]) validate(c *Config, h *Hooks[T]) error {
	switch {
	case o.Split != nil && (h.Key != nil || h.Pass != nil):
		return errors.New("runs cannot be split by key or exempted: hand over single units")
	case o.IsRetry != nil && (!c.Block || c.MaxDelay > 0):
		return errors.New("retries need a queue that drops nothing")
	case o.Window < 0 || o.Window > 0 && !c.Waits():
		return errors.New("a window must be above zero, and needs units that can wait")
	}
	return nil
}

func (o *DriverOptions[T]) mode() algorithm.Mode {
	if o.InSteps || o.Split != nil {
		return algorithm.WaitInSteps
	}
	return algorithm.Wait
}

// Control is the part of a [Driver] that does not depend on its type of unit.
type Control interface {
	Stats() Stats
	Update(limits ...Limit) error
	UpdateTotal(total ...Limit) error
	Reset()
	Pause()
	Resume()
}

// NewDriver is [New] for a front end.
func NewDriver[T any](config Config, hooks Hooks[T], options DriverOptions[T]) (*Driver[T], error) {
	s, err := newShaper(config, hooks, options)
	if err != nil {
		return nil, err
	}
	s.counts.confirms = true
	s.counts.byReason = map[Reason]int64{}
	d := &Driver[T]{Shaper: s}
	d.totalSettings.Remember(config.Total)
	return d, nil
}

// UnitOverhead is the memory that a queued unit takes, beside its [Hooks.Size].
func (d *Driver[T]) UnitOverhead() int64 { return fairqueue.UnitOverhead[T]() }

// HandleBatchAt is HandleAt for many units, each with its time in Unix
// nanoseconds. Without a queue, the callbacks come after all have been judged.
func (d *Driver[T]) HandleBatchAt(times []int64, units []T) { d.handleBatch(units, times[:len(units)]) }

// Sent counts as forwarded what was given to Forward and has reached the output.
func (d *Driver[T]) Sent(cost Cost) {
	d.gate.Lock()
	defer d.gate.Unlock()
	d.openWindow()
	d.counts.sent = d.counts.sent.Plus(cost)
}

// Lost counts as dropped what was given to Forward but did not reach the output.
func (d *Driver[T]) Lost(cost Cost, why Reason) {
	d.gate.Lock()
	defer d.gate.Unlock()
	d.openWindow()
	d.counts.lost = d.counts.lost.Plus(cost)
	d.counts.byReason[why] += cost.Units
}

// windowRoom is how many more units may pass before some are Sent or Lost.
func (s *Shaper[T]) windowRoom() int64 {
	room := max(0, s.passUpTo-s.counts.charged)
	if s.driver.Window == 0 {
		return room
	}
	return min(room, max(0, int64(s.driver.Window)-s.counts.unconfirmed()))
}

// PassUpTo holds units back once n have been charged since the start. Those that
// cannot wait are dropped with [ReasonQueue]. Exempt units are neither counted nor
// held. The time spent held is not made good. At first n is the largest int64.
func (d *Driver[T]) PassUpTo(n int64) {
	d.gate.Lock()
	defer d.gate.Unlock()
	d.openWindow()
	d.passUpTo = n
}

// A Charge is a cost, and whose limits it was charged to.
type Charge struct {
	Key  uint64 // the same for all units that are charged to the same limits
	Cost Cost
}

// Recharge makes the latest charges count as if they had been made now, in every
// limit that they were charged to. It is for an output that is read long after its write.
// The charges must be all that were made from some point on.
func (d *Driver[T]) Recharge(charges []Charge) {
	d.gate.Lock()
	defer d.gate.Unlock()
	var total Cost
	byKey := map[uint64]Cost{}
	for _, c := range charges {
		total = total.Plus(c.Cost)
		byKey[c.Key] = byKey[c.Key].Plus(c.Cost)
	}
	now := d.now()
	d.limits.Redate(total, 0, now)
	for key := range d.keys.Keys {
		if cost, ok := byKey[key.Hash()]; ok {
			d.keys.Own(key).Redate(cost, 0, now)
		}
	}
}

// openWindow wakes what a full window has held back. That time is not made good.
func (d *Driver[T]) openWindow() {
	if d.windowRoom() == 0 {
		d.queue.Postpone(d.now())
		d.line.sleeper.Wake()
	}
}

// Discard drops a unit that the front end has judged itself, so that it is
// counted and reaches the drop callback like any other.
func (d *Driver[T]) Discard(unit T, why Reason) {
	cost := d.costOf(&unit)
	d.gate.Lock()
	d.counts.receive(cost)
	d.counts.dropped = d.counts.dropped.Plus(cost)
	d.counts.byReason[why] += cost.Units
	d.gate.Unlock()
	d.hooks.Drop(unit, why)
}

// Bypass forwards a unit that the front end has judged itself, such as the rest
// of one that has passed. It is counted but not charged, even after Close.
// With a queue, the caller must see to it that no Forward is under way.
func (d *Driver[T]) Bypass(unit T) {
	cost := d.costOf(&unit)
	d.enter()
	defer d.leave()
	d.counts.receive(cost)
	d.counts.count(cost, fairqueue.Pass)
	d.callBack([]item[T]{{Unit: unit}})
}

// Redate makes a cost that was charged from since on count as having left now,
// under the limits on all units. It is for an output that is read long after its write.
func (d *Driver[T]) Redate(cost Cost, since time.Time) {
	d.gate.Lock()
	defer d.gate.Unlock()
	d.limits.Redate(cost, d.gate.clock.instantOf(since), d.now())
}

// Counts reports whether a limit on all units together counts this measure. Unlike Stats, it makes no garbage.
func (d *Driver[T]) Counts(measure Measure) bool {
	d.gate.Lock()
	defer d.gate.Unlock()
	return d.limits.Rules().Limits.Counts(measure)
}

// UpdateTotal is Update for [Config.Total]. No limits remove the total.
func (d *Driver[T]) UpdateTotal(total ...Limit) error {
	if !d.keyed() {
		return errTotalWithoutKeys
	}
	if err := d.hooks.canMeasure(total); err != nil {
		return err
	}
	d.gate.Lock()
	defer d.gate.Unlock()
	filled := d.totalSettings.Fill(total)
	if err := d.limits.Update(filled, d.now()); err != nil {
		return err
	}
	d.totalSettings.Remember(filled)
	d.limitsChanged()
	d.wakeAll()
	return nil
}

// SlowDown halves the pace of the key of unit, because the work that began at
// started was refused as too fast. Work that began before the last halving
// causes no second one. It returns by how many units a second the pace fell.
func (d *Driver[T]) SlowDown(unit T, started time.Time) (fall float64) {
	d.adapt(unit, func(key *fairqueue.Key[T], now instant) {
		limits := key.Set().Limits
		if !limits.Counts(Units) {
			limits = d.limits.Rules().Limits
		}
		fall = key.Pace().SlowDown(limits, d.gate.clock.instantOf(started), now)
	})
	return fall
}

// SpeedUp follows a success, and lets the pace of the key of unit climb back
// toward its limit.
func (d *Driver[T]) SpeedUp(unit T) { d.raisePace(unit, (*algorithm.Pace).SpeedUp) }

// UndoSlowDown gives back what SlowDown took, for a unit that is refused at any speed.
func (d *Driver[T]) UndoSlowDown(unit T, fall float64) {
	d.raisePace(unit, func(p *algorithm.Pace) { p.Raise(fall) })
}

func (d *Driver[T]) raisePace(unit T, raise func(*algorithm.Pace)) {
	d.adapt(unit, func(key *fairqueue.Key[T], now instant) {
		if key.Paced() {
			raise(key.Pace())
			d.queue.WakeKey(key, now)
			d.line.sleeper.Wake()
		}
	})
}

func (d *Driver[T]) adapt(unit T, change func(*fairqueue.Key[T], instant)) {
	it := item[T]{Unit: unit, At: noTime}
	d.describe(&it)
	if it.Exempt {
		return
	}
	d.gate.Lock()
	defer d.gate.Unlock()
	now := d.now()
	change(d.keyOf(&it, now), now)
}
