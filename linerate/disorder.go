package linerate

import (
	"cmp"
	"time"

	"github.com/throttle/throttle/linerate/internal/stream"
	"github.com/throttle/throttle/shaper/driver/timeline"
)

const (
	// A stray is a time that is far from its neighbours'.
	// It takes steadyStrays strays, all equally far off and each within strayGap lines
	// of the last, to show a second source. Rarer ones may be requests that timed out.
	steadyStrays, strayGap = 10, 1000
	// paceSample is how often the log's pace is compared with the real clock.
	paceSample = time.Second
)

// A disorderCheck finds the disorder that the sorter cannot mend: a rare second
// source, and units that come after the sorter has run out of memory. Either
// would cause wrong drops, so the Pipe stops. A live input goes on, as the user
// cannot sort it first.
type disorderCheck struct {
	config *Config
	in     *stream.Input
	err    error
	line   int64 // of the latest unit that has a time

	strays    int // in the current streak; the fields below describe its last
	stray     time.Time
	strayOff  time.Duration // from the time used instead
	strayLine int64

	live                bool // lately, the log's time has kept to the real clock's pace
	sampled, sampledLog time.Time
}

func (d *disorderCheck) fail(cause error) {
	if !d.live {
		d.err = cmp.Or(d.err, error(&LineError{d.line, cause}))
	}
}

// measurePace takes the log's latest time after each read.
func (d *disorderCheck) measurePace(latest time.Time) {
	elapsed := time.Since(d.sampled)
	if d.line == 0 || elapsed < paceSample {
		return
	}
	// Twice the pace, and two seconds, allow for uneven delivery and for times in whole seconds.
	keepsPace := !d.sampled.IsZero() && latest.Sub(d.sampledLog) <= 2*elapsed+2*time.Second
	d.live = keepsPace && !d.in.IsFile()
	d.sampled, d.sampledLog = time.Now(), latest
}

// strayed finds a second source whose units are too far apart for the sorter to connect.
func (d *disorderCheck) strayed(stray, used time.Time) {
	// The time used is that of an earlier unit, so the distance varies a little.
	off := stray.Sub(used)
	if (off-d.strayOff).Abs() > max(d.config.TimeSlack, off.Abs()/10) || d.line-d.strayLine > strayGap {
		d.strays = 0
	}
	if !stray.Equal(d.stray) { // one time over and over is a placeholder
		d.strays++
	}
	d.stray, d.strayOff, d.strayLine = stray, off, d.line
	if d.strays == steadyStrays {
		d.fail(&timeline.MixedClocksError{Skew: off.Abs()})
	}
	d.report(d.config.OnStrayTime, stray, used)
}

func (d *disorderCheck) unsorted(late, judged time.Time) {
	d.fail(&UnsortedError{Late: late, Judged: judged})
	d.report(d.config.OnUnsortedTime, late, judged)
}

// report calls one of the Config's functions, unless the Pipe is to stop instead.
func (d *disorderCheck) report(notify func(a, b time.Time), a, b time.Time) {
	if notify != nil && d.err == nil {
		notify(a, b)
	}
}
