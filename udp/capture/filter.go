package capture

import (
	"cmp"
	"context"
	"math"
	"time"

	"github.com/throttle/throttle/shaper"
	"github.com/throttle/throttle/shaper/driver"
	"github.com/throttle/throttle/udp"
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
	// Set it before Run.
	Port uint16

	judge *judge
	// The judge has a goroutine of its own, as a queue keeps one core busy.
	toJudge, fromJudge chan *round
	pending            int    // rounds that it has not given back
	round              *round // being filled

	forwarded *countingWriter
	departed  []*entry // clones that wait for their place in the output
	err       error
}

// NewFilter returns a Filter that tells onDrop, unless it is nil, of each drop.
// The calls come one at a time, on another goroutine.
func NewFilter(r udp.Rules, onDrop func(udp.Datagram, shaper.Reason)) (*Filter, error) {
	j, err := newJudge(r, onDrop)
	if err != nil {
		return nil, err
	}
	return &Filter{Control: j.driver, judge: j, round: new(round)}, nil
}

// Run shapes one capture, and closes forwarded and dropped; the latter may be nil.
// If the input is faulty or ctx ends, all that was read by then is still written.
func (f *Filter) Run(ctx context.Context, r *Reader, forwarded, dropped *Writer) (Summary, error) {
	f.forwarded = &countingWriter{Writer: forwarded, driver: f.judge.driver}
	f.judge.dropped = dropped
	f.toJudge = make(chan *round, checkpointsKept)
	f.fromJudge = make(chan *round, checkpointsKept)
	defer close(f.toJudge)
	go func() {
		for r := range f.toJudge {
			f.judge.play(r)
			f.fromJudge <- r
		}
	}()
	summary, err := walk(ctx, r, f, f.walkOptions())
	f.catchUp()
	f.judge.finish(f.round)
	f.write(f.round)
	f.writeDeparted(math.MaxUint64, f.round)
	f.flush((*Writer).Close)
	return summary, cmp.Or(f.err, err)
}

func (f *Filter) walkOptions() walkOptions {
	r := &f.judge.rules
	limits := shaper.Limits(r.Limits)
	mayLimit := limits.Counts(shaper.Units) || limits.Counts(shaper.Bytes) || r.Key != nil // any key may have a limit
	return walkOptions{port: f.Port, markReplies: r.Link.Loss > 0 || r.Link.Delays(), anyTimes: !mayLimit && !r.Link.Delays()}
}

func (f *Filter) arrive(at time.Time, e *entry) {
	f.round.arrivals = append(f.round.arrivals, arrival{at, e})
}
func (f *Filter) retire(e *entry) { f.round.retired = append(f.round.retired, e) }

// checkpoint hands the round to the judge, and writes the oldest that it has.
func (f *Filter) checkpoint() error {
	f.toJudge <- f.round
	if f.pending++; f.pending == checkpointsKept {
		f.round = f.writeNext()
	} else {
		f.round = new(round)
	}
	return f.err
}

// idle does not hurry, as the result would then depend on the input's pace.
func (f *Filter) idle() bool {
	f.catchUp()
	f.flush((*Writer).Flush)
	return false
}

// catchUp writes every round that the judge has, and so leaves it at rest.
func (f *Filter) catchUp() {
	for f.pending > 0 {
		f.writeNext()
	}
}

// writeNext returns the round, ready to be filled again.
func (f *Filter) writeNext() *round {
	r := <-f.fromJudge
	f.pending--
	f.write(r)
	return r
}

// write writes what passed in a round that has been judged, and empties it.
func (f *Filter) write(r *round) {
	f.check(r.err)
	f.departed = append(f.departed, r.departed...)
	r.written = r.written[:0]
	for _, e := range r.retired {
		f.writeDeparted(e.turn, r)
		unit := e
		if e.assembly != nil && e.assembly.last != nil {
			unit = e.assembly.last
		}
		if unit.passed || unit.content != contentDatagram {
			f.writeFrame(e)
		}
	}
	*r = round{arrivals: r.arrivals[:0], retired: r.retired[:0], departed: r.departed[:0], written: r.written}
}

// writeDeparted writes what had departed by the given turn, and leaves it in r to be released.
func (f *Filter) writeDeparted(turn uint64, r *round) {
	for len(f.departed) > 0 && f.departed[0].turn <= turn {
		e := f.departed[0]
		f.departed[0] = nil
		f.departed = f.departed[1:]
		for _, earlier := range e.earlierFragments() {
			earlier.frame.Time = e.frame.Time
			f.writeFrame(earlier)
		}
		f.writeFrame(e)
		r.written = append(r.written, e)
	}
}

func (f *Filter) writeFrame(e *entry) {
	var cost shaper.Cost
	if e.content == contentDatagram {
		cost = f.judge.rules.Cost(e.datagram.Size)
	}
	f.check(f.forwarded.write(&e.frame, cost))
}

// flush applies Flush or Close to both outputs. The judge must be at rest.
func (f *Filter) flush(do func(*Writer) error) {
	f.check(f.forwarded.flush(do))
	if f.judge.dropped != nil {
		f.check(do(f.judge.dropped))
	}
}

func (f *Filter) check(err error) {
	if f.err == nil {
		f.err = err
	}
}
