package linerate

import (
	"cmp"
	"time"

	"github.com/throttle/throttle/linerate/internal/stream"
	"github.com/throttle/throttle/shaper/timeline"
)

const (
	// openingUnits is how many timed units make up the beginning of a log.
	openingUnits = 100
	// longRun is how many timed units must come before and after a jump back to
	// show two logs. Fewer may be from a clock that is wrong while its host starts.
	longRun = 1000
	// steadyStrays is how many strays in a row, all equally far off, show a second source.
	steadyStrays = 10
	// paceSample is how often the log's pace is compared with the real clock.
	paceSample = time.Second
)

// A disorderCheck finds the disorder that the sorter cannot mend: logs joined
// out of order, a rare second source, and units too late for the memory that
// sorts them. Judging on would give other drops than the times call for.
//
// A live input is let through. It cannot be sorted first, and the likely cause
// is a clock that has been set, for which carrying on is right.
type disorderCheck struct {
	config *Config
	in     *stream.Input
	err    error

	timed   int64 // how many units have had a time
	opening int64 // the time of the last of the openingUnits
	last    int64 // the time of the latest unit
	unit    unit  // which is this one

	// The latest unit whose time is more than the slack before the one above it.
	fallLine   int64
	fallSource int // the source that it is first in, or zero

	// After a jump back to the beginning, restart is the error to give if none of
	// the next restartLeft units returns to the time that was left.
	restart     *LineError
	restartFrom int64
	restartLeft int

	strays   int
	stray    time.Time
	strayOff time.Duration

	live                bool // lately, the log's time has kept to the real clock's pace
	sampled, sampledLog time.Time
}

// note takes each timed unit, just before the sorter does.
func (d *disorderCheck) note(u unit, at int64) {
	if d.timed++; d.timed <= openingUnits {
		d.opening = at
	}
	if time.Duration(d.last-at) > d.slack() {
		d.fallLine = u.line
		d.fallSource = d.in.SourceStarting(d.unit.end, u.start)
	}
	d.last, d.unit = at, u
	if d.restart == nil {
		return
	}
	if d.restartLeft--; at >= d.restartFrom {
		d.restart = nil
	} else if d.restartLeft == 0 {
		d.fail(d.restart)
		d.restart = nil
	}
}

func (d *disorderCheck) slack() time.Duration { return max(d.config.TimeSlack, 0) }

func (d *disorderCheck) fail(err *LineError) {
	if !d.live {
		d.err = cmp.Or(d.err, error(err))
	}
}

// measurePace takes the log's latest time after each read.
func (d *disorderCheck) measurePace(latest time.Time) {
	elapsed := time.Since(d.sampled)
	if d.timed == 0 || elapsed < paceSample {
		return
	}
	// Twice the pace, and two seconds, allow for uneven delivery and for times in whole seconds.
	keepsPace := !d.sampled.IsZero() && latest.Sub(d.sampledLog) <= 2*elapsed+2*time.Second
	d.live = keepsPace && !d.in.IsFile()
	d.sampled, d.sampledLog = time.Now(), latest
}

// jumped tells joined logs from a clock that was set back, by three signs: the
// jump comes between two sources, it leads back to the beginning, and it is not
// the hour by which summer time ends. It takes two of them.
func (d *disorderCheck) jumped(from, to time.Time) {
	const longestGap = 10 * time.Minute // between two lines, by which the hour looks shorter
	newSource := d.fallSource > 0
	restarts := time.Duration(to.UnixNano()-d.opening) <= d.slack()
	summerEnds := (from.Sub(to) - time.Hour).Abs() <= longestGap
	err := &LineError{cmp.Or(d.fallLine, d.unit.line), &JoinedLogsError{From: from, To: to, Source: d.fallSource}}
	switch {
	case newSource && (restarts || !summerEnds):
		d.fail(err)
	case restarts && !summerEnds && d.timed > longRun && d.restart == nil:
		d.restart, d.restartFrom, d.restartLeft = err, from.UnixNano(), longRun
	}
	d.report(d.config.OnTimeJump, from, to)
}

// strayed finds a second source whose units are too far apart for the sorter to connect.
func (d *disorderCheck) strayed(stray, used time.Time) {
	// The time used is that of an earlier unit, so the distance varies a little.
	off := stray.Sub(used)
	if (off - d.strayOff).Abs() > max(d.slack(), off.Abs()/10) {
		d.strays = 0
	}
	if !stray.Equal(d.stray) { // one time over and over is a placeholder
		d.strays++
	}
	d.stray, d.strayOff = stray, off
	if d.strays == steadyStrays {
		d.fail(&LineError{d.unit.line, &timeline.MixedClocksError{Skew: off.Abs()}})
	}
	d.report(d.config.OnStrayTime, stray, used)
}

func (d *disorderCheck) unsorted(late, judged time.Time) {
	d.fail(&LineError{d.unit.line, &UnsortedError{Late: late, Judged: judged}})
	d.report(d.config.OnUnsortedTime, late, judged)
}

// report calls one of the Config's functions, unless the Pipe is to stop instead.
func (d *disorderCheck) report(notify func(a, b time.Time), a, b time.Time) {
	if notify != nil && d.err == nil {
		notify(a, b)
	}
}
