package capture

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/throttle/throttle/shaper"
	"github.com/throttle/throttle/udp"
)

// A Filter applies a relay's rules to a capture, on the capture's own clock and
// at full speed. The result is the same on every run.
//
// A datagram that passes on arrival keeps its place and its time, as does every
// frame that is not UDP. One that has waited is written when it leaves, with that
// time. A fragmented datagram arrives with the fragment that completes it.
type Filter struct {
	shaper.Control
	shaper *shaper.Driver[*entry]
	rules  udp.Rules
	onDrop func(udp.Datagram, shaper.Reason)

	forwarded, dropped *Writer
	arriving           *entry
	turn               uint64
	waiting            int      // in the queue
	departed           []*entry // from the queue
	written            int      // how many of those
	err                error
}

// NewFilter returns a Filter that tells onDrop, unless it is nil, of each drop.
func NewFilter(rules udp.Rules, onDrop func(udp.Datagram, shaper.Reason)) (*Filter, error) {
	f := &Filter{rules: rules, onDrop: onDrop}
	rules.CallerClock = true
	describe := func(e *entry) (udp.Datagram, int) { return e.datagram.Datagram, e.datagram.Size }
	s, err := newDriver(rules, describe, shaper.Hooks[*entry]{Forward: f.forward, Drop: f.drop, Keep: f.keep, Size: (*entry).size}, shaper.DriverOptions[*entry]{})
	if err != nil {
		return nil, err
	}
	f.Control, f.shaper = s, s
	return f, nil
}

// Run shapes one capture, and closes forwarded and dropped; the latter may be nil.
// If the input is faulty or ctx ends, all that was read by then is still written.
func (f *Filter) Run(ctx context.Context, r *Reader, forwarded, dropped *Writer) (Summary, error) {
	f.forwarded, f.dropped = forwarded, dropped
	summary, err := walk(ctx, r, f)
	f.restart()
	f.writeDeparted(f.turn)
	f.check(f.shaper.Close())
	f.eachWriter((*Writer).Close)
	return summary, cmp.Or(f.err, err)
}

func (f *Filter) arrive(at time.Time, e *entry) {
	f.arriving, f.turn = e, e.turn
	if e.content == contentDatagram {
		f.shaper.HandleAt(at, e)
	} else if f.waiting > 0 {
		f.shaper.Advance(at)
	}
}

func (f *Filter) restart() {
	f.turn++
	f.check(f.shaper.Drain(context.Background()))
	f.shaper.Reset()
}

func (f *Filter) forward(e *entry) {
	f.shaper.Sent(f.rules.Cost(e.datagram.Size))
	if e == f.arriving {
		e.passed = true
		return
	}
	f.waiting--
	e.turn, e.frame.Time = f.turn, f.shaper.Now()
	f.departed = append(f.departed, e)
}

func (f *Filter) drop(e *entry, why shaper.Reason) {
	if e != f.arriving {
		f.waiting--
		defer e.release()
	}
	if f.onDrop != nil {
		f.onDrop(e.datagram.Datagram, why)
	}
	if f.dropped != nil {
		for _, earlier := range e.earlierFragments() {
			f.check(f.dropped.Write(&earlier.frame))
		}
		f.check(f.dropped.Write(&e.frame))
	}
}

func (f *Filter) retire(e *entry) {
	f.writeDeparted(e.turn)
	unit := e
	if e.assembly != nil && e.assembly.last != nil {
		unit = e.assembly.last
	}
	if unit.passed || unit.content != contentDatagram {
		f.check(f.forwarded.Write(&e.frame))
	}
}

// writeDeparted writes what had left the queue by the given turn.
func (f *Filter) writeDeparted(turn uint64) {
	for ; f.written < len(f.departed) && f.departed[f.written].turn <= turn; f.written++ {
		e := f.departed[f.written]
		for _, earlier := range e.earlierFragments() {
			earlier.frame.Time = e.frame.Time
			f.check(f.forwarded.Write(&earlier.frame))
		}
		f.check(f.forwarded.Write(&e.frame))
		e.release()
	}
	if f.written > len(f.departed)/2 {
		f.departed, f.written = slices.Delete(f.departed, 0, f.written), 0
	}
}

// idle does not hurry, as the result would then depend on the input's pace.
func (f *Filter) idle() bool {
	f.eachWriter((*Writer).Flush)
	return false
}

func (f *Filter) checkpoint() error { return f.err }

func (f *Filter) eachWriter(do func(*Writer) error) {
	f.check(do(f.forwarded))
	if f.dropped != nil {
		f.check(do(f.dropped))
	}
}

func (f *Filter) check(err error) {
	if f.err == nil {
		f.err = err
	}
}

func (f *Filter) keep(e *entry) *entry {
	f.waiting++
	return e.clone()
}
