package capture

import (
	"cmp"
	"context"
	"math"
	"slices"
	"time"

	"github.com/throttle/throttle/shaper"
	"github.com/throttle/throttle/shaper/driver"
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
	driver.Control
	// Port, unless zero, leaves alone the datagrams that go to any other port.
	Port uint16
	// ReplyLink carries what the second speaker of a conversation sends. It starts as the rules' Link.
	ReplyLink udp.Link

	driver             *rules.Driver[*entry]
	rules              udp.Rules
	requests, replies  *link.Link[*entry]
	onDrop             func(udp.Datagram, shaper.Reason)
	forwarded, dropped *Writer

	queued   int64
	departed []departure
	written  int           // of those
	turn     uint64        // of the latest arrival
	now      time.Duration // its time, since 1970
	// After a jump back, the limits' clock is ahead of the file's times by shift.
	shift, lastShift time.Duration
}

// A departure is a datagram that has waited. It is written just before the frame
// that was arriving when it left.
type departure struct {
	*entry
	at     time.Duration // since 1970, on the file's clock
	before uint64        // that frame's turn
}

// NewFilter returns a Filter that tells onDrop, unless it is nil, of each drop.
// Set its fields before Run.
func NewFilter(r udp.Rules, onDrop func(udp.Datagram, shaper.Reason)) (f *Filter, err error) {
	r.CallerClock = true
	f = &Filter{ReplyLink: r.Link, rules: r, onDrop: onDrop}
	describe := func(e *entry) (udp.Datagram, int) { return e.datagram.Datagram, e.datagram.Size }
	hooks := shaper.Hooks[*entry]{
		Size:    (*entry).memory,
		Keep:    func(e *entry) *entry { f.queued++; return e.keep() },
		Forward: func(e *entry) { f.dequeue(e); f.carry(e) },
		Drop:    func(e *entry, why shaper.Reason) { f.dequeue(e); f.drop(e, why) },
	}
	if f.driver, err = rules.New(r, describe, hooks, driver.Options[*entry]{Held: f.otherMemory}); err != nil {
		return nil, err
	}
	f.Control = f.driver
	return f, nil
}

// Run shapes one capture, and ends forwarded and dropped; the latter may be nil.
// If the input is faulty or ctx ends, all that was read by then is still written.
func (f *Filter) Run(ctx context.Context, r *Reader, forwarded, dropped *Writer) (Summary, error) {
	if err := link.Check(link.Config(f.ReplyLink)); err != nil {
		return Summary{}, err
	}
	requests, replies := f.rules.Link, link.Config(f.ReplyLink)
	f.requests, f.replies = link.New[*entry](requests, false), link.New[*entry](replies, true)
	f.forwarded, f.dropped = forwarded, cmp.Or(dropped, &Writer{})
	forwarded.report = f.count
	limits := shaper.Limits(f.rules.Limits)
	mayLimit := limits.Counts(shaper.Units) || limits.Counts(shaper.Bytes) || f.rules.Key != nil // any key may have a limit
	summary, err := walk(ctx, r, visitor{
		arrive: f.arrive, retire: f.retire, flush: f.flush, port: f.Port,
		markReplies: !f.requests.IsTransparent() || !f.replies.IsTransparent(),
		anyTimes:    !mayLimit && !link.Delays(requests) && !link.Delays(replies),
	})
	drainErr := cmp.Or(f.driver.Drain(context.Background()), f.driver.Close())
	f.deliver(math.MaxInt64)
	f.writeDeparted(math.MaxUint64)
	return summary, cmp.Or(f.forwarded.end(), f.dropped.end(), drainErr, err)
}

// otherMemory is what counts against the queues' bound beside their own units.
// The links add to it. A queue of a stated number of datagrams must hold as many
// as a relay's, so the entry and headers that a relay lacks are taken off for those.
func (f *Filter) otherMemory() int64 {
	const usualHeaders = 64
	return f.requests.Memory() + f.replies.Memory() - min(f.queued, f.rules.Queue.Units)*(entrySize+usualHeaders)
}

func (f *Filter) dequeue(e *entry) {
	if e.kept {
		f.queued--
	}
}

func (f *Filter) arrive(at time.Time, e *entry) {
	f.turn, f.now = e.turn, time.Duration(at.UnixNano())
	if e.jumped && !e.frame.time.IsZero() {
		shift := time.Duration(at.UnixNano() - e.frame.time.UnixNano())
		if shift == f.lastShift { // one frame alone may have a wild time
			f.shift = shift
		}
		f.lastShift = shift
	}
	if e.content == contentDatagram {
		f.driver.HandleAt(at, e)
	} else if f.queued > 0 {
		_ = f.driver.Advance(at) // a walk's times never go back
	}
	f.deliver(f.now)
}

// carry puts a datagram that has passed the limits on its link.
func (f *Filter) carry(e *entry) {
	wire := f.requests
	if e.isReply {
		wire = f.replies
	}
	if wire.IsTransparent() && !e.kept {
		e.passed = true
		return
	}
	now := f.now
	if e.kept {
		now = time.Duration(f.driver.Now().UnixNano())
	}
	f.deliver(now) // makes room
	switch held, why := wire.Carry(now, e.flow, e.memory(), e.keep); {
	case why != "":
		f.driver.Lost(f.rules.Cost(e.datagram.Size), why)
		f.drop(e, why)
	case held:
	case e.kept:
		f.depart(e, now)
	default:
		e.passed = true
	}
}

// deliver takes what is due by now off the links.
func (f *Filter) deliver(now time.Duration) {
	for {
		wire := f.requests
		due, ok := wire.Next()
		if replyDue, hasReply := f.replies.Next(); hasReply && (!ok || replyDue < due) {
			wire, due, ok = f.replies, replyDue, true
		}
		if !ok || due > now {
			return
		}
		f.depart(wire.Take(), due)
	}
}

func (f *Filter) depart(e *entry, at time.Duration) {
	f.departed = append(f.departed, departure{e, at - f.shift, f.turn})
}

func (f *Filter) drop(e *entry, why shaper.Reason) {
	if f.onDrop != nil {
		f.onDrop(e.datagram.Datagram, why)
	}
	f.writeWhole(f.dropped, e)
}

// retire writes a frame in its own place, unless its datagram was dropped or has waited.
func (f *Filter) retire(e *entry) {
	f.writeDeparted(e.turn)
	unit := e
	if e.assembly != nil && e.assembly.last != nil {
		unit = e.assembly.last
	}
	if unit.passed || unit.content != contentDatagram {
		f.write(f.forwarded, e)
	}
}

func (f *Filter) writeDeparted(turn uint64) {
	for ; f.written < len(f.departed) && f.departed[f.written].before <= turn; f.written++ {
		d := f.departed[f.written]
		d.frame.time = time.Unix(0, int64(d.at))
		for _, earlier := range d.earlierFragments() {
			earlier.frame.time = d.frame.time
		}
		f.writeWhole(f.forwarded, d.entry)
	}
	if f.written > len(f.departed)/2 { // the room is reused, so that a steady stream makes no garbage
		f.departed, f.written = slices.Delete(f.departed, 0, f.written), 0
	}
}

// writeWhole writes all the frames of a datagram, and lets go of it.
func (f *Filter) writeWhole(w *Writer, e *entry) {
	for _, earlier := range e.earlierFragments() {
		f.write(w, earlier)
	}
	f.write(w, e)
	e.release()
}

func (f *Filter) write(w *Writer, e *entry) {
	var cost shaper.Cost
	if e.content == contentDatagram {
		cost = f.rules.Cost(e.datagram.Size)
	}
	w.write(&e.frame, cost)
}

// count takes datagrams for forwarded only once they are in the file.
func (f *Filter) count(cost shaper.Cost, err error) {
	if err == nil {
		f.driver.Sent(cost)
	} else if cost.Units > 0 {
		f.driver.Lost(cost, shaper.ReasonSend)
	}
}

func (f *Filter) flush(idle bool) error {
	if idle {
		f.forwarded.flush()
		f.dropped.flush()
	}
	return cmp.Or(f.forwarded.err, f.dropped.err)
}
