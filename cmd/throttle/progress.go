package main

import (
	"io"
	"os"

	"github.com/throttle/throttle/cmd/throttle/internal/meter"
	"github.com/throttle/throttle/shaper"
)

func canDrawMeter() bool { return isTerminal(os.Stderr) && os.Getenv("TERM") != "dumb" }

// A screen is standard output on the terminal that the meter will draw on.
type screen struct{ io.Writer }

// pipeOutput is where a pipe writes: past the meter, if both are on a terminal.
func (o *options) pipeOutput() io.Writer {
	if !o.progress || !isTerminal(os.Stdout) || !canDrawMeter() {
		return os.Stdout
	}
	o.screen = &screen{os.Stdout}
	return o.screen
}

// expect sets the size for the meter from the inputs, if --size has not and
// all of them are files.
func (o *options) expect(inputs []namedFile) {
	var bytes int64
	for _, in := range inputs {
		if in.info == nil || !in.info.Mode().IsRegular() {
			return
		}
		bytes += in.info.Size()
		if sameData(in, standard("", os.Stdin)) {
			read, _ := os.Stdin.Seek(0, io.SeekCurrent)
			bytes -= read
		}
	}
	if !o.given("size") {
		o.size = shaper.Cost{Bytes: bytes}
	}
}

func (o *options) showProgress(j *job) (stop func(), err error) {
	if !o.progress {
		return nil, nil
	}
	measure := shaper.Bytes
	if o.size.Units > 0 {
		measure = shaper.Units
	}
	config := meter.Config{
		Out: os.Stderr, Color: os.Getenv("NO_COLOR") == "", Size: o.size.In(measure),
		Read: func() meter.Reading { return reading(j.shaper.Stats(), measure) },
	}
	if j.noun != "byte" {
		config.Unit = j.noun + "s"
	}
	if canDrawMeter() {
		config.Width = func() int { return terminalWidth(os.Stderr) }
	}
	m := meter.Start(config)
	if o.screen != nil {
		o.screen.Writer = m.Above(os.Stdout)
	}
	stderr.Lock()
	defer stderr.Unlock()
	stderr.Writer = m.Above(os.Stderr)
	return m.Close, nil
}

func reading(s shaper.Stats, measure shaper.Measure) meter.Reading {
	r := meter.Reading{
		Units: s.Forwarded.Units, Bytes: s.Forwarded.Bytes, Queued: s.Queued.Units, Dropped: s.Dropped.Units,
		Done: s.Forwarded.In(measure) + s.Dropped.In(measure),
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
