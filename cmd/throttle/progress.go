package main

import (
	"io"
	"os"
	"slices"

	"github.com/throttle/throttle/cmd/throttle/internal/cli"
	"github.com/throttle/throttle/cmd/throttle/internal/meter"
	"github.com/throttle/throttle/cmd/throttle/internal/report"
	"github.com/throttle/throttle/linerate"
	"github.com/throttle/throttle/shaper"
)

// progressFlags are the flags of the meter.
type progressFlags struct {
	shown bool
	size  shaper.Cost
	// paced says that every unit waits for the limits, which then tell the time left.
	paced  bool
	screen *screen // nil unless the data shares a terminal with the meter
}

func (o *progressFlags) flags() cli.Flags {
	return cli.Flags{
		{Name: "progress", Short: "p", Group: cli.Reports, Set: cli.Bool(&o.shown),
			Help: "a live meter on stderr"},
		{Name: "size", Arg: "N|SIZE", Group: cli.Reports, Needs: "progress", Set: cli.Size(&o.size),
			Help: "the lines or bytes to expect, for a bar and ETA"},
	}
}

func canDrawMeter() bool { return isTerminal(os.Stderr) && os.Getenv("TERM") != "dumb" }

// A screen is standard output on the terminal that the meter will draw on.
type screen struct{ io.Writer }

// pipeOutput is where a pipe writes: past the meter, if both are on a terminal.
func (o *progressFlags) pipeOutput() io.Writer {
	if !o.shown || !isTerminal(os.Stdout) || !canDrawMeter() {
		return os.Stdout
	}
	o.screen = &screen{os.Stdout}
	return o.screen
}

// expect tells the meter of a pipe how much input there is, if --size has not.
func (o *progressFlags) expect(paths []string, config *linerate.Config, unit linerate.Unit) {
	o.paced = !config.Drop && config.Pass == nil
	if !o.shown || o.size != (shaper.Cost{}) {
		return
	}
	delimiter := byte('\n')
	if config.Null {
		delimiter = 0
	}
	// Progress is in lines only where they set the pace.
	counted := shaper.Limits(slices.Concat(config.Shaping.Limits, config.Shaping.Total)).Counts(shaper.Units)
	plainLines := unit == linerate.Lines && config.RecordStart == nil && config.Table == nil && config.PacketSize == 0
	o.size = measureInputs(paths, counted && plainLines && !config.Drop, delimiter)
}

// show starts the meter.
func (o *progressFlags) show(j *job) (stop func()) {
	measure := measureOf(o.size)
	config := meter.Config{
		Out: os.Stderr, Color: os.Getenv("NO_COLOR") == "", Size: o.size.In(measure),
		Read: func() meter.Reading {
			stats := j.shaper.Stats()
			r := reading(stats, measure)
			if o.paced {
				r.LeastLeft = leastTimeLeft(stats, o.size)
			}
			return r
		},
	}
	if j.noun != "byte" {
		config.Unit = j.noun + "s"
		config.NoBytes = !report.ShowsBytes(j.noun, report.AccountOf(j.shaper.Stats()))
	}
	if canDrawMeter() {
		config.Width = func() int { return terminalWidth(os.Stderr) }
	}
	m := meter.Start(config)
	if o.screen != nil {
		o.screen.Writer = m.Above(os.Stdout)
	}
	report.SetStderr(m.Above(os.Stderr))
	return m.Close
}

func reading(s shaper.Stats, measure shaper.Measure) meter.Reading {
	r := meter.Reading{
		Units: s.Forwarded.Units, Bytes: s.Forwarded.Bytes, Queued: s.Queued.Units, Dropped: s.Dropped.Units,
		Done:   s.Forwarded.In(measure) + s.Dropped.In(measure),
		InBits: slices.ContainsFunc(slices.Concat(s.Limits, s.Total), func(l shaper.Limit) bool { return l.Bits }),
	}
	if held := s.DroppedBy[shaper.ReasonClosed]; held > 0 { // cut short, which is not progress
		r.Queued, r.Dropped = r.Queued+held, r.Dropped-held
		if r.Dropped == 0 {
			r.Done = s.Forwarded.In(measure)
		}
	}
	switch {
	case s.Paused:
		r.State = "paused"
	case s.StoreErr != nil:
		r.State = "store away"
	}
	return r
}
