package capture

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/throttle/throttle/shaper"
	"github.com/throttle/throttle/udp"
	"github.com/throttle/throttle/udp/internal/link"
	"github.com/throttle/throttle/udp/internal/rules"
)

// A Filter applies a relay's rules to a capture, on the capture's own clock and
// at full speed. The result is the same on every run.
//
// A datagram that passes on arrival keeps its place and its time, as does every
// frame that is not UDP. One that has waited, in a queue or on the link, is
// written when it leaves, with that time. A fragmented datagram arrives with the
// fragment that completes it. Requests and replies share the limits, and each
// have a link of their own.
type Filter struct {
	shaper.Control
	// Port, unless zero, leaves alone the datagrams that go to any other port.
	// Set it before Run.
	Port uint16

	driver *shaper.Driver[*entry]
	rules  udp.Rules
	onDrop func(udp.Datagram, shaper.Reason)

	requestLink, replyLink *link.Link[*entry]

	forwarded *countingWriter
	dropped   *Writer
	err       error

	arriving *entry        // the one entry that is not a clone
	turn     uint64        // of arriving
	shift    time.Duration // how far the limit's clock is ahead of the file's
	clones   cloner
	queued   int
	departed []*entry // clones that wait for their place in the output
	written  int      // how many of those
}

// NewFilter returns a Filter that tells onDrop, unless it is nil, of each drop.
func NewFilter(r udp.Rules, onDrop func(udp.Datagram, shaper.Reason)) (*Filter, error) {
	r.CallerClock = true
	f := &Filter{rules: r, onDrop: onDrop, requestLink: link.New[*entry](r.Link, false), replyLink: link.New[*entry](r.Link, true)}
	describe := func(e *entry) (udp.Datagram, int) { return e.datagram.Datagram, e.datagram.Size }
	hooks := shaper.Hooks[*entry]{Forward: f.pass, Drop: f.refuse, Keep: f.keep, Size: (*entry).size}
	driver, err := rules.NewDriver(r, describe, hooks, shaper.DriverOptions[*entry]{})
	if err != nil {
		return nil, err
	}
	f.Control = driver
	f.driver = driver
	return f, nil
}

// Run shapes one capture, and closes forwarded and dropped; the latter may be nil.
// If the input is faulty or ctx ends, all that was read by then is still written.
func (f *Filter) Run(ctx context.Context, r *Reader, forwarded, dropped *Writer) (Summary, error) {
	f.forwarded = &countingWriter{Writer: forwarded, driver: f.driver}
	f.dropped = dropped
	summary, err := walk(ctx, r, f, walkOptions{
		port:        f.Port,
		markReplies: f.rules.Link.Loss > 0 || f.rules.Link.Delays(),
		anyTimes:    !f.needsTimes(),
	})

	f.arriving = nil
	f.check(f.driver.Drain(context.Background()))
	f.check(f.driver.Close())
	f.deliver(endOfTime)
	f.writeDeparted(f.turn)
	f.flush((*Writer).Close)
	return summary, cmp.Or(f.err, err)
}

// needsTimes errs toward yes: with a key, any key may have a limit.
func (f *Filter) needsTimes() bool {
	limits := shaper.Limits(f.rules.Limits)
	return limits.Counts(shaper.Units) || limits.Counts(shaper.Bytes) || f.rules.Key != nil || f.rules.Link.Delays()
}

var endOfTime = time.Unix(1<<60, 0)

func (f *Filter) arrive(at time.Time, e *entry) {
	f.arriving = e
	f.turn = e.turn
	f.shift = e.shift
	if e.content == contentDatagram {
		f.driver.HandleAt(at, e)
	} else if f.queued > 0 {
		f.check(f.driver.Advance(at))
	}
	f.deliver(at)
}

func (f *Filter) keep(e *entry) *entry {
	f.queued++
	return f.clones.clone(e)
}

// pass takes a datagram that the limits have let through, and puts it on its link.
func (f *Filter) pass(e *entry) {
	if e != f.arriving {
		f.queued--
	}
	wire := f.requestLink
	if e.isReply {
		wire = f.replyLink
	}
	switch {
	case wire.Lose():
		f.lose(e, link.ReasonLoss)
	case f.rules.Link.Delays():
		now := f.driver.Now()
		f.deliver(now) // makes room
		if e == f.arriving {
			e = f.clones.clone(e)
		}
		if !wire.Put(now, link.Flow{From: e.datagram.From, To: e.datagram.To}, e.size(), e) {
			f.lose(e, shaper.ReasonQueue)
		}
	case e == f.arriving:
		e.passed = true
	default:
		f.depart(e, f.driver.Now())
	}
}

// deliver takes what is due by now off the links.
func (f *Filter) deliver(now time.Time) {
	for f.requestLink.Len()+f.replyLink.Len() > 0 {
		wire := f.requestLink
		due, ok := wire.Next()
		if replyDue, hasReply := f.replyLink.Next(); hasReply && (!ok || replyDue.Before(due)) {
			wire, due = f.replyLink, replyDue
		}
		if due.After(now) {
			return
		}
		f.depart(wire.Take(), due)
	}
}

// depart gives a clone its time, and a place before the frame that is arriving.
func (f *Filter) depart(e *entry, at time.Time) {
	e.turn = f.turn
	e.frame.Time = at.Add(-f.shift)
	f.departed = append(f.departed, e)
}

// refuse takes a datagram that the limits have dropped.
func (f *Filter) refuse(e *entry, why shaper.Reason) {
	if e != f.arriving {
		f.queued--
	}
	f.drop(e, why)
}

// lose drops a datagram that had passed the limits.
func (f *Filter) lose(e *entry, why shaper.Reason) {
	f.driver.Lost(f.rules.Cost(e.datagram.Size), why)
	f.drop(e, why)
}

func (f *Filter) drop(e *entry, why shaper.Reason) {
	if f.onDrop != nil {
		f.onDrop(e.datagram.Datagram, why)
	}
	if f.dropped != nil {
		for _, earlier := range e.earlierFragments() {
			f.check(f.dropped.Write(&earlier.frame))
		}
		f.check(f.dropped.Write(&e.frame))
	}
	if e != f.arriving {
		f.clones.release(e)
	}
}

func (f *Filter) retire(e *entry) {
	f.writeDeparted(e.turn)
	unit := e
	if e.assembly != nil && e.assembly.last != nil {
		unit = e.assembly.last
	}
	if unit.passed || unit.content != contentDatagram {
		f.write(e)
	}
}

// writeDeparted writes what had departed by the given turn.
func (f *Filter) writeDeparted(turn uint64) {
	for ; f.written < len(f.departed) && f.departed[f.written].turn <= turn; f.written++ {
		e := f.departed[f.written]
		for _, earlier := range e.earlierFragments() {
			earlier.frame.Time = e.frame.Time
			f.write(earlier)
		}
		f.write(e)
		f.clones.release(e)
	}
	if f.written > len(f.departed)/2 {
		f.departed = slices.Delete(f.departed, 0, f.written)
		f.written = 0
	}
}

func (f *Filter) write(e *entry) {
	var cost shaper.Cost
	if e.content == contentDatagram {
		cost = f.rules.Cost(e.datagram.Size)
	}
	f.check(f.forwarded.write(&e.frame, cost))
}

// idle does not hurry, as the result would then depend on the input's pace.
func (f *Filter) idle() bool {
	f.flush((*Writer).Flush)
	return false
}

func (f *Filter) checkpoint() error { return f.err }

// flush applies Flush or Close to both outputs.
func (f *Filter) flush(do func(*Writer) error) {
	f.check(f.forwarded.flush(do))
	if f.dropped != nil {
		f.check(do(f.dropped))
	}
}

func (f *Filter) check(err error) {
	if f.err == nil {
		f.err = err
	}
}
