package linerate

import (
	"bytes"
	"cmp"
	"time"

	"github.com/throttle/throttle/shaper/driver/timeline"
)

const (
	// sampleSize is how many units Config.TimeSample is shown, at the start and
	// whenever so many in a row have no time. Fewer do once they fill sampleBytes.
	sampleSize  = 64
	sampleBytes = 8 << 20

	// These bound the units before the first time. The higher bound is for an
	// input that starts inside a stack trace.
	maxEarlyUnindented = 100
	maxEarly           = 1000
)

// A sequencer finds the time of each unit, and hands the units on in time
// order. Event time and replay are built on it. The units stay in the input's
// window until the stage retires them.
type sequencer struct {
	*Pipe
	sorter *timeline.Sorter[place]
	held   heldUnits
	key    func(unit []byte) []byte // if each key has a clock of its own

	disorder *disorderCheck // nil if the stage does not mind the order

	// tolerates reports whether the stage carries on after a fault in the times.
	tolerates func(error) bool

	unread   []unit // they wait for a sample to be complete
	hadTime  bool
	early    earlyUnits
	scarcity scarcity
}

// earlyUnits counts those before the first time.
type earlyUnits struct {
	all, unindented int
	searched        int64 // the offset up to which they are counted
}

func (q *sequencer) init(p *Pipe, emit func(time.Time, place), tolerates func(error) bool) {
	q.Pipe, q.tolerates = p, tolerates
	q.sorter = timeline.NewSorter(p.config.TimeSlack, emit, p.config.OnTimeJump)
	q.sorter.OnStray = p.config.OnStrayTime
}

func (q *sequencer) add(u unit) error {
	if q.hadTime {
		if at, ok := q.timeOf(u); ok {
			if len(q.unread) > 0 {
				if err := q.holdUnread(func(unit) (int64, bool) { return 0, false }); err != nil {
					return err
				}
			}
			return q.hold(u, at, true)
		}
	}
	q.unread = append(q.unread, u)
	if len(q.unread)%sampleSize == 0 || u.end-q.unread[0].start > sampleBytes {
		return q.readSample(arrival)
	}
	return nil
}

func (q *sequencer) timeOf(u unit) (unixNanos int64, ok bool) {
	if u.free {
		return 0, false
	}
	return q.config.Time(q.in.Bytes(u.start, u.end))
}

// readSample shows the unread units to Config.TimeSample, and then reads their
// times. While input keeps coming and none has had a time, they stay unread, so
// that a wrong selector lets nothing out.
func (q *sequencer) readSample(why event) error {
	if len(q.unread) == 0 {
		return nil
	}
	if q.config.TimeSample != nil {
		var sample [][]byte
		for _, u := range q.unread[max(0, len(q.unread)-sampleSize):] {
			if data := q.in.Bytes(u.start, u.end); !u.free && !isBlank(data) {
				sample = append(sample, data)
			}
		}
		q.config.TimeSample(sample)
	}
	if !q.hadTime && !q.stopped.Load() {
		if err := q.findFirstTime(why); err != nil {
			q.unread = nil
			return err
		}
		size := q.unread[len(q.unread)-1].end - q.unread[0].start
		if !q.hadTime && why == arrival && len(q.unread) < 2*maxEarly && size <= sampleBytes {
			return nil
		}
	}
	return q.holdUnread(q.timeOf)
}

func (q *sequencer) findFirstTime(why event) error {
	for _, u := range q.unread {
		data := q.in.Bytes(u.start, u.end)
		if u.start < q.early.searched || u.free || isBlank(data) {
			continue
		}
		if _, q.hadTime = q.timeOf(u); q.hadTime {
			return nil
		}
		q.early.searched = u.end
		q.early.all++
		if !isIndented(data) {
			q.early.unindented++
		}
		if q.early.all == maxEarly || q.early.unindented == maxEarlyUnindented {
			return ErrNoTimes
		}
	}
	if why == ending && q.early.all > 0 {
		return ErrNoTimes
	}
	return nil
}

func (q *sequencer) holdUnread(timeOf func(unit) (int64, bool)) error {
	unread := q.unread
	q.unread = q.unread[:0]
	for _, u := range unread {
		at, timed := timeOf(u)
		if err := q.hold(u, at, timed); err != nil {
			return err
		}
	}
	return nil
}

// hold passes a unit to the sorter. A blank one is only held, to keep its place.
func (q *sequencer) hold(u unit, unixNanos int64, timed bool) error {
	data := q.in.Bytes(u.start, u.end)
	p := q.held.push(u)
	h := q.held.at(p)
	var at time.Time
	switch {
	case timed:
		at, h.timed = time.Unix(0, unixNanos), true
		q.scarcity.noteTimed()
		if q.disorder != nil {
			q.disorder.line = u.line
		}
	case u.free || isBlank(data):
		h.ready, h.blank, h.free = true, true, u.free
		return nil
	case q.hadTime:
		q.scarcity.noteUntimed(u, isIndented(data))
	}
	var err error
	if q.key != nil {
		err = q.sorter.AddKeyed(q.key(data), at, p)
	} else {
		err = q.sorter.Add(at, p)
	}
	if err != nil && !q.stopped.Load() && !q.tolerates(err) {
		return &LineError{u.line, err}
	}
	if q.disorder != nil && q.disorder.err != nil && !q.stopped.Load() {
		return q.disorder.err
	}
	return q.checkScarcity(maxScarcity)
}

// letGo has the sorter emit what it need not hold after an event.
func (q *sequencer) letGo(why event) error {
	if why == arrival {
		return nil
	}
	err := q.readSample(why)
	if why == silence && err == nil {
		q.sorter.Lull(time.Now())
		return nil
	}
	q.sorter.Flush()
	if late := q.sorter.Err(); err == nil && late != nil && !q.stopped.Load() && !q.tolerates(late) {
		err = late
	}
	if !q.hadTime && q.early.all > 0 && !q.stopped.Load() {
		err = ErrNoTimes
	}
	return cmp.Or(err, q.checkScarcity(maxFinalScarcity))
}

func (q *sequencer) holding() bool { return len(q.unread) > 0 || q.held.len() > 0 }

// retire gives up the first held unit, and its bytes in the input.
func (q *sequencer) retire() {
	q.in.Start = q.held.at(q.held.first).end
	q.held.pop()
}

// load makes s the span of a held unit. Filling it in place saves two copies.
func (q *sequencer) load(s *span, p place) {
	u, start := q.held.at(p), q.held.startOf(p)
	s.data, s.offset = q.in.Bytes(start, u.end), start
	s.tokens, s.units, s.tag = u.tokens, 1, uint32(p)
	if u.free {
		s.units = 0
	}
}

func isBlank(unit []byte) bool {
	return unit[0] <= ' ' && len(bytes.Trim(unit, " \t\r\n\x00")) == 0
}

func isIndented(unit []byte) bool { return unit[0] == ' ' || unit[0] == '\t' }
