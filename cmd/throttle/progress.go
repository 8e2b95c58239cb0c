package main

import (
	"bytes"
	"io"
	"os"
	"slices"
	"time"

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

// A file's lines are counted in up to this many blocks. A larger file's are
// estimated from blocks spread evenly over it, so that the start is not delayed.
const (
	countedBlocks = 128
	countedBlock  = 64 << 10
)

// linesIn counts the lines in size bytes of a file, from offset on.
func linesIn(file io.ReaderAt, offset, size int64, delimiter byte) int64 {
	block := make([]byte, countedBlock)
	stride := max(countedBlock, size/countedBlocks)
	var lines, seen int64
	for at := int64(0); at < size; at += stride {
		n, _ := file.ReadAt(block, offset+at) // the pipe will meet any error
		lines += int64(bytes.Count(block[:n], []byte{delimiter}))
		seen += int64(n)
	}
	if seen > 0 && seen < size {
		lines = int64(float64(lines) * float64(size) / float64(seen))
	}
	if n, _ := file.ReadAt(block[:1], offset+size-1); size > 0 && n == 1 && block[0] != delimiter {
		lines++
	}
	return lines
}

// measureInputs returns the size of the inputs, and with countLines also their
// lines. It returns zero unless all of them are regular files.
func measureInputs(paths []string, countLines bool, delimiter byte) (total shaper.Cost) {
	inputs, _ := checkInputs(paths) // the caller has reported any error
	for i, in := range inputs {
		if in.info == nil || !in.info.Mode().IsRegular() {
			return shaper.Cost{}
		}
		file := os.Stdin
		if paths[i] != "-" {
			var err error
			if file, err = os.Open(paths[i]); err != nil {
				return shaper.Cost{}
			}
		}
		offset, _ := file.Seek(0, io.SeekCurrent)
		size := max(0, in.info.Size()-offset)
		total.Bytes += size
		if countLines {
			total.Units += linesIn(file, offset, size, delimiter)
		}
		if file != os.Stdin {
			_ = file.Close() // it was only read
		}
	}
	return total
}

// leastTimeLeft is how long the limits will take to let the rest of size out.
// A measure that size lacks is scaled from the progress in the other.
func leastTimeLeft(s shaper.Stats, size shaper.Cost) time.Duration {
	measure := measureOf(size)
	limits := s.Limits
	if s.Keys > 0 {
		limits = s.Total // nobody knows how many keys are to come
	}
	var seconds float64
	for _, l := range limits {
		done := s.Forwarded.In(l.Measure)
		if l.IsUnlimited() || done == 0 {
			continue
		}
		all := float64(size.In(l.Measure))
		if all == 0 {
			all = float64(done) * float64(size.In(measure)) / float64(max(1, s.Forwarded.In(measure)))
		}
		waiting := all - float64(done) - float64(creditLeft(l, done))
		seconds = max(seconds, waiting/float64(l.Count)*l.Period.Seconds())
	}
	const century = 100 * 365 * 24 * time.Hour
	return time.Duration(min(seconds, century.Seconds()) * float64(time.Second))
}

// creditLeft is how much a limit would pass at once, after passing done under backlog.
func creditLeft(l shaper.Limit, done int64) int64 {
	switch l.Algorithm {
	case shaper.LeakyBucket:
		return 0
	case shaper.TokenBucket:
		return max(0, l.Burst-done)
	}
	return (l.Count - done%l.Count) % l.Count
}

// measureOf is the measure in which progress through size is shown.
func measureOf(size shaper.Cost) shaper.Measure {
	if size.Units > 0 {
		return shaper.Units
	}
	return shaper.Bytes
}
