package linerate

import (
	"bytes"
	"time"
	"unicode"

	"github.com/throttle/throttle/linerate/internal/stream"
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
	config *Config
	in     *stream.Input
	engine *engine
	sorter *timeline.Sorter[serial]
	held   heldUnits
	key    func(unit []byte) []byte // if each key has a clock of its own

	// tolerates reports whether the stage carries on though the times cannot be trusted.
	tolerates func(cause error, why event) bool

	unparsed []unit // they wait for a sample to be complete
	hadTime  bool
	early    earlyUnits
	pace     paceCheck
	untimed  untimedRun
}

// earlyUnits counts those before the first time.
type earlyUnits struct {
	all, unindented int
	hasEntry        bool  // not all are directives
	searched        int64 // the offset up to which they are counted
}

func (q *sequencer) init(p *Pipe, emit func(time.Time, serial), tolerates func(error, event) bool) {
	q.config, q.in, q.engine, q.tolerates = &p.config, p.in, p.engine, tolerates
	q.sorter = timeline.NewSorter(p.config.TimeSlack, emit, p.config.OnTimeJump)
	q.sorter.OnStray = p.config.OnStrayTime
}

func (q *sequencer) add(u *unit) error {
	if u.role != continuing && q.config.isDirective(q.in.Bytes(u.start, u.end)) {
		u.role = uncounted
	}
	if q.hadTime {
		if at, ok := q.timeOf(u); ok {
			if err := q.holdUnparsed(noTime); err != nil {
				return err
			}
			return q.hold(u, at, true)
		}
	}
	q.unparsed = append(q.unparsed, *u)
	if len(q.unparsed)%sampleSize == 0 || q.fillsSample() {
		return q.readSample(arrival)
	}
	return nil
}

// fillsSample reports whether the unparsed units, of which there must be one, are too large to wait for more.
func (q *sequencer) fillsSample() bool {
	return q.unparsed[len(q.unparsed)-1].end-q.unparsed[0].start > sampleBytes
}

func noTime(*unit) (unixNanos int64, ok bool) { return 0, false }

func (q *sequencer) timeOf(u *unit) (unixNanos int64, ok bool) {
	if !u.role.isJudged() {
		return 0, false
	}
	return q.config.Time(q.in.Bytes(u.start, u.end))
}

// readSample shows the unparsed units to Config.TimeSample, and then reads their
// times. While input keeps coming and none has had a time, they stay unparsed, so
// that a wrong selector lets nothing out.
func (q *sequencer) readSample(why event) error {
	if q.config.TimeSample != nil && len(q.unparsed) > 0 {
		var sample [][]byte
		for _, u := range q.unparsed[max(0, len(q.unparsed)-sampleSize):] {
			if data := q.in.Bytes(u.start, u.end); u.role.isJudged() && !isBlank(data) {
				sample = append(sample, data)
			}
		}
		q.config.TimeSample(sample)
	}
	if !q.hadTime && !q.engine.stopped.Load() {
		if err := q.findFirstTime(why); err != nil {
			q.unparsed = nil
			return err
		}
		if !q.hadTime && why == arrival && len(q.unparsed) < 2*maxEarly && !q.fillsSample() {
			return nil
		}
	}
	return q.holdUnparsed(q.timeOf)
}

func (q *sequencer) findFirstTime(why event) error {
	for _, u := range q.unparsed {
		data := q.in.Bytes(u.start, u.end)
		if u.start < q.early.searched || u.role == continuing || u.role == uncounted && q.config.Table != nil || isBlank(data) {
			continue
		}
		if _, q.hadTime = q.timeOf(&u); q.hadTime {
			return nil
		}
		q.early.searched = u.end
		q.early.all++
		q.early.hasEntry = q.early.hasEntry || u.role != uncounted
		if !isIndented(data) {
			q.early.unindented++
		}
		if q.early.all == maxEarly || q.early.unindented == maxEarlyUnindented {
			return ErrNoTimes
		}
	}
	if why == ending && q.early.hasEntry {
		return ErrNoTimes
	}
	return nil
}

func (q *sequencer) holdUnparsed(timeOf func(*unit) (int64, bool)) error {
	unparsed := q.unparsed
	q.unparsed = q.unparsed[:0]
	for i := range unparsed {
		at, timed := timeOf(&unparsed[i])
		if err := q.hold(&unparsed[i], at, timed); err != nil {
			return err
		}
	}
	return nil
}

// hold passes a unit to the sorter. One that is not to be judged is only held, to keep its place.
func (q *sequencer) hold(u *unit, unixNanos int64, timed bool) error {
	data := q.in.Bytes(u.start, u.end)
	n := q.held.push(u)
	h := q.held.at(n)
	if h.sorted = timed || u.role.isJudged() && !isBlank(data); !h.sorted {
		h.ready = true
		return nil
	}
	var at time.Time
	if h.timed = timed; timed {
		at = time.Unix(0, unixNanos)
	}
	if timed && !q.pace.hasStarted() {
		q.pace.measure(at)
	}
	q.countUntimed(u.line, timed, isIndented(data))
	var err error
	if q.key != nil {
		err = q.sorter.AddKeyed(q.key(data), at, n)
	} else {
		err = q.sorter.Add(at, n)
	}
	if err != nil && !q.engine.stopped.Load() && !q.tolerates(err, arrival) {
		return &LineError{u.line, err}
	}
	return nil
}

// maxTraceGap is how many lines in a row a stack trace may have that are not
// indented, as Python's have between two exceptions and Go's at their start.
const maxTraceGap = 3

// An untimedRun is the latest lines that have neither a time nor an indent.
// They are counted only once they have proved to be no part of a stack trace.
type untimedRun struct {
	lines       []int64
	afterIndent bool
}

func (q *sequencer) countUntimed(line int64, timed, indented bool) {
	run := &q.untimed
	switch {
	case timed && run.afterIndent, !timed && indented:
		run.lines, run.afterIndent = run.lines[:0], !timed
		return
	case !timed && q.pace.hasStarted():
		if run.lines = append(run.lines, line); len(run.lines) <= maxTraceGap {
			return
		}
	}
	for _, line := range run.lines {
		q.sorter.CountUntimed()
		if q.config.OnUntimed != nil {
			q.config.OnUntimed(line)
		}
	}
	run.lines, run.afterIndent = run.lines[:0], false
}

// letGo has the sorter emit what it need not hold after an event.
func (q *sequencer) letGo(why event) error {
	if q.pace.hasStarted() {
		q.pace.measure(q.sorter.Latest())
	}
	if why == arrival {
		return nil
	}
	err := q.readSample(why)
	if why == silence && err == nil {
		q.sorter.Idle()
		return nil
	}
	q.sorter.Flush()
	if err != nil || q.engine.stopped.Load() {
		return err
	}
	if err := q.sorter.Err(); err != nil && !q.tolerates(err, ending) {
		return err
	}
	return nil
}

func (q *sequencer) holding() bool { return len(q.unparsed) > 0 || q.held.len() > 0 }

// retire gives up the first held unit, and its bytes in the input.
func (q *sequencer) retire() {
	q.in.Start = q.held.at(q.held.first).end
	q.held.pop()
}

// load makes s the span of a held unit. Filling it in place saves two copies.
func (q *sequencer) load(s *span, n serial) {
	u, start := q.held.at(n), q.held.startOf(n)
	s.data, s.offset = q.in.Bytes(start, u.end), start
	s.tokens, s.units, s.tag = u.tokens, 1, uint32(n)
	if !u.role.isJudged() {
		s.units = 0
	}
}

func isBlank(unit []byte) bool {
	return unit[0] <= ' ' && len(bytes.Trim(unit, " \t\r\n\x00")) == 0
}

func isIndented(unit []byte) bool { return unit[0] == ' ' || unit[0] == '\t' }

// isDirective reports whether a unit describes a log instead of being an entry
// of it, as #Fields: and #separator do. "# Time:" and "#0 main()" are entries.
func (c *Config) isDirective(unit []byte) bool {
	if c.Time == nil || c.Table != nil || unit[0] != '#' && unit[0] != byteOrderMark[0] {
		return false
	}
	for line := range bytes.Lines(bytes.TrimPrefix(unit, []byte(byteOrderMark))) {
		if len(line) < 2 || line[0] != '#' || !unicode.IsLetter(rune(line[1])) {
			return false
		}
	}
	return true
}

const byteOrderMark = "\uFEFF"
