package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/throttle/throttle/cmd/throttle/internal/cli"
	"github.com/throttle/throttle/cmd/throttle/internal/compare"
	"github.com/throttle/throttle/cmd/throttle/internal/report"
	"github.com/throttle/throttle/udp/capture"
)

var compareCommand = cli.Command{
	Name:    "compare",
	Usage:   "--rate LIMIT [flags] [FILE]",
	Summary: "run one trace through all five algorithms",
	About: `Show what each algorithm would forward, drop and delay. The trace is a capture,
a log (with --time), or a built-in --pattern. The excess is dropped, as with
--drop; a --burst is for the token bucket alone.`,
	Examples: `  throttle compare --rate 10/s --pattern edge
  throttle compare --rate 30/min --time auto access.log --svg access.svg
  throttle compare --rate 2Mbit/s --max-delay 50ms call.pcap --json`,
	Common:   []string{"rate", "pattern", "time", "svg"},
	Operands: cli.Files,
	New:      func() cli.Options { return new(compareOptions) },
}

type compareOptions struct {
	lineFlags
	overhead     int
	pattern, svg string
	json         bool
}

func (o *compareOptions) Flags() cli.Flags {
	return slices.Concat(
		o.selectors.flags().Edit(addAddressKeys, "key"),
		o.limits.flags().Without("algorithm", "textbook"),
		o.framingFlags().Without("lines", "bytes").Edit(func(f *cli.Flag) {
			f.Needs, f.Why = "time", "without --time, the trace is taken for a capture"
		}, "null", "record-start", "max-line"),
		o.times.flags().Edit(func(f *cli.Flag) {
			f.Excludes, f.Why = []string{"overhead"}, "--overhead is for a capture, and does not apply to a log"
		}, "time"),
		cli.Flags{
			{Name: "pattern", Arg: "NAME", Group: cli.Comparing, Set: cli.Text(&o.pattern), Offer: cli.Words("steady", "bursts", "edge"),
				Excludes: []string{"time", "overhead", "key", "pass", "separator", "null", "record-start", "max-line"},
				Why:      "a flag that reads a trace does not apply to a pattern",
				Help:     "in place of a FILE: steady, bursts or edge"},
			{Name: "svg", Arg: "FILE", Group: cli.Comparing, Set: cli.Output(&o.svg), Offer: cli.Files,
				Help: "draw the chart here too"},
			overheadFlag(&o.overhead),
			jsonFlag(&o.json),
		},
	)
}

func (o *compareOptions) Run(paths []string) error {
	switch {
	case len(paths) > 1 || len(paths) == 1 && o.pattern != "":
		return cli.Usagef("compare takes one trace").Hint("give one FILE, or a --pattern")
	case len(paths) == 0 && o.pattern == "" && isTerminal(os.Stdin):
		return cli.Usagef("no trace given").Hint("name a capture, or a log with --time auto, or try --pattern edge")
	}
	o.limits.rateFor.ofDatagrams = !o.Given("time")
	if err := o.readRateFor(); err != nil {
		return err
	}
	if err := checkLimits(o.limits.config); err != nil {
		return err
	}
	if err := compare.Check(o.limits.config); err != nil {
		return cli.Usage(err)
	}
	c, trace, err := o.compareTrace(append(paths, "-")[0])
	switch {
	case err != nil:
		return err
	case c.Received().Units == 0:
		return fmt.Errorf("%s has nothing to compare", trace)
	case c.Crowded():
		report.Notice("the five queues share one bound on memory, and filled it: with one algorithm, fewer units may be dropped")
	}
	if o.svg != "" {
		if err := os.WriteFile(o.svg, c.SVG(trace), 0o666); err != nil {
			return fmt.Errorf("--svg: %w", err)
		}
	}
	if o.json {
		return c.WriteJSON(os.Stdout)
	}
	return c.WriteText(os.Stdout, terminalWidth(os.Stdout))
}

// compareTrace also returns the name of the trace.
func (o *compareOptions) compareTrace(path string) (c *compare.Comparison, trace string, err error) {
	if o.pattern != "" {
		if c, err = compare.Pattern(o.pattern, o.limits.config); err != nil {
			err = cli.Usage(err)
		}
		return c, o.pattern, err
	}
	inputs, err := checkInputs([]string{path})
	if err != nil {
		return nil, "", err
	}
	if err := refuseOverlap(inputs, standard("standard output", os.Stdout), fileAt(o.svg)); err != nil {
		return nil, "", err
	}
	err = withInput(path, func(in io.Reader) (err error) {
		if o.Given("time") {
			c, err = o.compareLog(in)
			return err
		}
		c, err = o.compareCapture(in)
		return explainCaptureError(inputs[0].name, err)
	})
	if errors.Is(err, capture.ErrNotCapture) {
		err = cli.Failed(err).Hint("for a log, add --time auto; with no trace at hand, try --pattern edge")
	}
	return c, filepath.Base(inputs[0].name), err
}

func (o *compareOptions) compareLog(in io.Reader) (*compare.Comparison, error) {
	o.limits.drop = true
	config, err := o.pipeConfig()
	if err != nil {
		return nil, err
	}
	defer o.selectors.endTrials()
	c, err := compare.Log(context.Background(), in, config)
	return c, o.explainPipeError(err)
}

func (o *compareOptions) compareCapture(in io.Reader) (*compare.Comparison, error) {
	flags := datagramFlags{unitFlags: o.unitFlags, overhead: o.overhead}
	rules, err := flags.datagramRules()
	if err != nil {
		return nil, err
	}
	defer flags.selectors.endTrials()
	r, err := capture.NewReader(in)
	if err != nil {
		return nil, err
	}
	c, summary, err := compare.Capture(context.Background(), r, rules)
	noteSummary(summary, "not charged")
	return c, err
}
