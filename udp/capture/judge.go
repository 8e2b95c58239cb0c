package capture

import (
	"cmp"
	"context"
	"math"
	"time"

	"github.com/throttle/throttle/shaper"
	"github.com/throttle/throttle/shaper/driver"
	"github.com/throttle/throttle/udp"
	"github.com/throttle/throttle/udp/internal/link"
	"github.com/throttle/throttle/udp/internal/rules"
)

// A round is the frames between two checkpoints of a walk. It goes from a Filter
// to its judge and back, and only one of them holds it at a time.
type round struct {
	arrivals []arrival // in time order
	retired  []*entry  // in file order
	written  []*entry  // clones that the Filter is done with

	departed []*entry // from the judge: clones that have left a queue or a link
	err      error    // from the judge
}

type arrival struct {
	at time.Time
	*entry
}

// A judge takes a Filter's datagrams through the limits and the links. It sets
// passed on those that leave at once, and clones those that wait.
type judge struct {
	driver                 *driver.Driver[*entry]
	rules                  udp.Rules
	requestLink, replyLink *link.Link[*entry]
	onDrop                 func(udp.Datagram, shaper.Reason)
	dropped                *Writer // may be nil

	round    *round
	arriving *entry        // the one entry that is not a clone
	turn     uint64        // of the latest arrival
	shift    time.Duration // likewise
	queued   int
	clones   cloner
}

func newJudge(r udp.Rules, onDrop func(udp.Datagram, shaper.Reason)) (j *judge, err error) {
	r.CallerClock = true
	j = &judge{rules: r, onDrop: onDrop, requestLink: link.New[*entry](r.Link, false), replyLink: link.New[*entry](r.Link, true)}
	describe := func(e *entry) (udp.Datagram, int) { return e.datagram.Datagram, e.datagram.Size }
	hooks := shaper.Hooks[*entry]{Forward: j.pass, Drop: j.refuse, Keep: j.keep, Size: (*entry).size}
	j.driver, err = rules.NewDriver(r, describe, hooks, driver.Options[*entry]{Held: j.otherMemory})
	return j, err
}

// otherMemory is what counts against the queues' bound beside their own units.
// The links add to it. A queue of a stated number of datagrams must hold as many
// as a relay's, so those are excused the entry and headers that a relay lacks.
func (j *judge) otherMemory() int64 {
	const usualHeaders = 64
	excused := min(int64(j.queued), j.rules.Queue.Units) * (entrySize + usualHeaders)
	return j.requestLink.Memory() + j.replyLink.Memory() - excused
}

func (j *judge) play(r *round) {
	j.round = r
	for _, e := range r.written {
		j.clones.release(e)
	}
	for _, a := range r.arrivals {
		j.arriving = a.entry
		j.turn = a.turn
		j.shift = a.shift
		if a.content == contentDatagram {
			j.driver.HandleAt(a.at, a.entry)
		} else if j.queued > 0 {
			j.check(j.driver.Advance(a.at))
		}
		j.deliver(sinceEpoch(a.at))
	}
	j.arriving = nil
}

// finish lets the queues and the links empty into r.
func (j *judge) finish(r *round) {
	j.round = r
	j.check(j.driver.Drain(context.Background()))
	j.check(j.driver.Close())
	j.deliver(math.MaxInt64)
}

func (j *judge) check(err error) {
	if err != nil {
		j.round.err = cmp.Or(j.round.err, err)
	}
}

func (j *judge) keep(e *entry) *entry {
	j.queued++
	return j.clones.clone(e)
}

// pass takes a datagram that the limits have let through, and puts it on its link.
func (j *judge) pass(e *entry) {
	if e != j.arriving {
		j.queued--
	}
	wire := j.requestLink
	if e.isReply {
		wire = j.replyLink
	}
	switch {
	case wire.Lose():
		j.lose(e, link.ReasonLoss)
	case j.rules.Link.Delays():
		now := sinceEpoch(j.driver.Now())
		j.deliver(now) // makes room
		if e == j.arriving {
			e = j.clones.clone(e)
		}
		if !wire.Put(now, link.FlowOf(e.datagram.From, e.datagram.To), e.size(), e) {
			j.lose(e, shaper.ReasonQueue)
		}
	case e == j.arriving:
		e.passed = true
	default:
		j.depart(e, sinceEpoch(j.driver.Now()))
	}
}

// sinceEpoch is a time on the links' clock.
func sinceEpoch(t time.Time) time.Duration { return time.Duration(t.UnixNano()) }

// deliver takes what is due by now off the links.
func (j *judge) deliver(now time.Duration) {
	for j.requestLink.Len()+j.replyLink.Len() > 0 {
		wire := j.requestLink
		due, ok := wire.Next()
		if replyDue, hasReply := j.replyLink.Next(); hasReply && (!ok || replyDue < due) {
			wire, due = j.replyLink, replyDue
		}
		if due > now {
			return
		}
		j.depart(wire.Take(), due)
	}
}

// depart gives a clone its time, and a place before the frame that is arriving.
func (j *judge) depart(e *entry, at time.Duration) {
	e.turn = j.turn
	e.frame.Time = time.Unix(0, int64(at-j.shift))
	j.round.departed = append(j.round.departed, e)
}

// refuse takes a datagram that the limits have dropped.
func (j *judge) refuse(e *entry, why shaper.Reason) {
	if e != j.arriving {
		j.queued--
	}
	j.drop(e, why)
}

// lose drops a datagram that had passed the limits.
func (j *judge) lose(e *entry, why shaper.Reason) {
	j.driver.Lost(j.rules.Cost(e.datagram.Size), why)
	j.drop(e, why)
}

func (j *judge) drop(e *entry, why shaper.Reason) {
	if j.onDrop != nil {
		j.onDrop(e.datagram.Datagram, why)
	}
	if j.dropped != nil {
		for _, earlier := range e.earlierFragments() {
			j.check(j.dropped.Write(&earlier.frame))
		}
		j.check(j.dropped.Write(&e.frame))
	}
	if e != j.arriving {
		j.clones.release(e)
	}
}
