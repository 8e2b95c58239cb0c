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
		o.selectors.flags().Edit("key", addAddressKeys),
		o.limits.flags().Without("algorithm", "textbook"),
		o.framingFlags().Without("lines", "bytes"),
		o.times.flags(),
		cli.Flags{
			{Name: "pattern", Arg: "NAME", Group: cli.Comparing, Set: cli.Text(&o.pattern), Offer: cli.Words("steady", "bursts", "edge"),
				Help: "in place of a FILE: steady, bursts or edge"},
			{Name: "svg", Arg: "FILE", Group: cli.Comparing, Set: cli.Text(&o.svg), Offer: cli.Files,
				Help: "draw the chart here too"},
			overheadFlag(&o.overhead),
			jsonFlag(&o.json),
		},
	)
}

func (o *compareOptions) Run(paths []string) error {
	if err := o.checkCompareUsage(paths); err != nil {
		return err
	}
	if err := checkLimits(o.limits.config); err != nil {
		return err
	}
	c, err := compare.New(o.limits.config, o.Given("key"))
	if err != nil {
		return cli.Usage(err)
	}
	defer c.Close()
	trace := o.pattern
	if o.pattern == "" {
		trace, err = o.offerFile(c, append(paths, "-")[0])
	} else if err = c.OfferPattern(o.pattern); err != nil {
		err = cli.Usage(err)
	}
	if err != nil {
		return err
	}
	result, err := c.Finish()
	switch {
	case err != nil:
		return err
	case result.Empty():
		return fmt.Errorf("%s has nothing to compare", trace)
	}
	return o.showComparison(result, trace)
}

func (o *compareOptions) checkCompareUsage(paths []string) error {
	inapplicable := func(to string, flags ...string) error {
		for _, flag := range flags {
			if o.Given(flag) {
				return cli.Usagef("--%s does not apply to %s", flag, to)
			}
		}
		return nil
	}
	switch {
	case len(paths) > 1 || len(paths) == 1 && o.pattern != "":
		return cli.Usagef("compare takes one trace").Hint("give one FILE, or a --pattern")
	case o.svg == "-":
		return cli.Usagef("--svg takes the name of a file")
	case o.pattern != "":
		return inapplicable("a pattern", "time", "overhead", "key", "pass", "separator", "null", "record-start", "max-line")
	case len(paths) == 0 && isTerminal(os.Stdin):
		return cli.Usagef("no trace given").Hint("name a capture, or a log with --time auto, or try --pattern edge")
	case o.Given("time"):
		return inapplicable("a log", "overhead")
	}
	return inapplicable("a capture; a log needs --time", "null", "record-start", "max-line")
}

// offerFile returns the name of the trace.
func (o *compareOptions) offerFile(c *compare.Comparison, path string) (string, error) {
	inputs, err := checkInputs([]string{path})
	if err != nil {
		return "", err
	}
	if err := refuseOverlap(inputs, standard("standard output", os.Stdout), fileAt(o.svg)); err != nil {
		return "", err
	}
	name := inputs[0].name
	return filepath.Base(name), withInput(path, func(in io.Reader) error {
		if o.Given("time") {
			return o.offerLog(c, in)
		}
		err := explainCaptureError(name, o.offerCapture(c, in))
		if errors.Is(err, capture.ErrNotCapture) {
			return cli.Failed(err).Hint("for a log, add --time auto; with no trace at hand, try --pattern edge")
		}
		return err
	})
}

func (o *compareOptions) offerLog(c *compare.Comparison, in io.Reader) error {
	o.limits.drop = true
	config, err := o.pipeConfig()
	if err != nil {
		return err
	}
	trials, err := o.addSelectors(&config)
	if err != nil {
		return err
	}
	err = c.OfferLog(context.Background(), in, config)
	for _, t := range trials {
		t.end()
	}
	return o.explainPipeError(err)
}

func (o *compareOptions) offerCapture(c *compare.Comparison, in io.Reader) error {
	flags := datagramFlags{limits: o.limits, selectors: o.selectors, overhead: o.overhead}
	rules, keyTrial, err := flags.datagramRules()
	if err != nil {
		return err
	}
	defer keyTrial.end()
	summary, err := c.OfferCapture(context.Background(), in, rules)
	noteSummary(summary, "not charged")
	return err
}

func (o *compareOptions) showComparison(result *compare.Result, trace string) error {
	if o.svg != "" {
		if err := os.WriteFile(o.svg, result.SVG(report.Printable(trace)), 0o666); err != nil {
			return fmt.Errorf("--svg: %w", err)
		}
	}
	if o.json {
		return result.WriteJSON(os.Stdout)
	}
	return result.WriteText(os.Stdout, terminalWidth(os.Stdout))
}
