package linerate

import (
	"bytes"
	"context"
	"slices"
	"time"

	"github.com/throttle/throttle/shaper"
	"github.com/throttle/throttle/shaper/timeline"
)

const (
	// maxHeld bounds the units that wait for their turn to be judged or
	// printed, counting heldOverhead for each. Beyond it they are judged early.
	maxHeld      = 64 << 20
	heldOverhead = 64
	// timeTrial is how many units may lack a time before the search is given up.
	timeTrial = 1000
)

// eventTime judges units in the order of their own times, and prints them in
// the order of the input, whose buffer holds them meanwhile.
type eventTime struct {
	*Pipe
	sorter *timeline.Sorter[uint32] // of places

	held    []heldUnit
	first   uint32 // the place of held[0]; places wrap around
	printed int    // how many of held are done with

	untimed  int // units before the first time
	timed    bool
	lastFate shaper.Reason
}

type heldUnit struct {
	start, end int64
	judged     bool
	blank      bool
	why        shaper.Reason
}

func newEventTime(p *Pipe, hooks *shaper.Hooks[span]) *eventTime {
	e := &eventTime{Pipe: p}
	e.sorter = timeline.NewSorter(p.config.TimeSlack, e.judge, e.restart)
	hooks.Flush = nil
	hooks.Forward = func(s span) { e.decide(s.tag, "") }
	hooks.Drop = func(s span, why shaper.Reason) { e.decide(s.tag, why) }
	return e
}

func (e *eventTime) add(start, end int64) {
	data, place := e.in.Bytes(start, end), e.first+uint32(len(e.held))
	blank := data[0] <= ' ' && len(bytes.Trim(data, " \t\r\n\x00")) == 0
	e.held = append(e.held, heldUnit{start: start, end: end, blank: blank, judged: blank})
	if blank {
		return
	}
	var at time.Time
	if nanos, ok := e.config.Time(data); ok {
		at, e.timed = time.Unix(0, nanos), true
	} else if !e.timed {
		e.untimed++
	}
	e.sorter.Add(at, place)
}

func (e *eventTime) span(place uint32) span {
	u := &e.held[place-e.first]
	s := e.Pipe.span(u.start, u.end)
	s.tag = place
	return s
}

func (e *eventTime) judge(at time.Time, place uint32) {
	if at.IsZero() {
		e.shaper.Bypass(e.span(place))
		return
	}
	e.shaper.HandleAt(at, e.span(place))
	// Where only newcomers are dropped, a unit in the queue is sure to pass.
	if c := &e.config.Shaping; c.Policy == shaper.Newest && c.MaxDelay == 0 {
		e.held[place-e.first].judged = true
	}
}

func (e *eventTime) decide(place uint32, why shaper.Reason) {
	if i := int(int32(place - e.first)); i >= e.printed {
		e.held[i].judged, e.held[i].why = true, why
	}
}

func (e *eventTime) restart(from, to time.Time) {
	if e.config.OnTimeRestart != nil {
		e.config.OnTimeRestart(from, to)
	}
}

// drain plays the queue out. If it is paused, the units simply stay held.
func (e *eventTime) drain() bool { return e.shaper.Drain(context.Background()) == nil }

// catchUp prints what has been judged, after judging all that why calls for.
func (e *eventTime) catchUp(why event) error {
	noTimes := e.untimed >= timeTrial || why == ending && e.untimed > 0 && !e.timed
	switch {
	case why == ending || noTimes:
		e.sorter.Flush()
	case why == silence:
		e.sorter.Lull(time.Now())
		if e.holding() { // in a queue, which runs on as the silence lasts
			e.shaper.Advance(e.shaper.Now().Add(quiet))
		}
	}
	if why == ending && !e.drain() {
		_ = e.shaper.Close() // never fails
	}
	for e.print(); e.footprint() > maxHeld && (e.sorter.Release() || e.drain()); {
		e.print()
	}
	e.flush()
	if e.printed >= len(e.held)/2 {
		e.first += uint32(e.printed)
		e.held, e.printed = e.held[:copy(e.held, e.held[e.printed:])], 0
	}
	if noTimes {
		return ErrNoTimes
	}
	return nil
}

func (e *eventTime) holding() bool {
	return slices.ContainsFunc(e.held[e.printed:], func(u heldUnit) bool { return !u.judged })
}

func (e *eventTime) footprint() int64 {
	waiting := e.held[e.printed:]
	if len(waiting) == 0 {
		return 0
	}
	return waiting[len(waiting)-1].end - waiting[0].start + heldOverhead*int64(len(waiting))
}

func (e *eventTime) print() {
	for ; e.printed < len(e.held) && e.held[e.printed].judged; e.printed++ {
		u, s := &e.held[e.printed], e.span(e.first+uint32(e.printed))
		switch {
		case u.blank && e.lastFate == "":
			e.shaper.Bypass(s)
		case u.blank:
			e.shaper.Discard(s, e.lastFate)
		}
		if e.lastFate = u.why; u.why == "" {
			e.forward(s)
		} else {
			e.drop(s, u.why)
		}
		e.in.Start = u.end
	}
}
