package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/throttle/throttle/cmd/throttle/internal/compare"
	"github.com/throttle/throttle/udp/capture"
)

var compareCommand = command{
	name:     "compare",
	kind:     inCompare,
	operands: "--rate LIMIT [flags] [FILE]",
	summary:  "run one trace through all five algorithms",
	about: `Show what each algorithm would forward, drop and delay. The trace is a capture,
a log (with --time), or a built-in --pattern. The excess is dropped, as with
--drop; a --burst is for the token bucket alone.`,
	examples: `  throttle compare --rate 10/s --pattern edge
  throttle compare --rate 30/min --time auto access.log --svg access.svg
  throttle compare --rate 2Mbit/s --max-delay 50ms call.pcap --json`,
	run: runCompare,
}

func runCompare(o *options, paths []string) error {
	if err := o.checkCompareUsage(paths); err != nil {
		return err
	}
	if err := o.checkLimits(o.shaping); err != nil {
		return err
	}
	c, err := compare.New(o.shaping, o.key != "")
	if err != nil {
		return usage(err)
	}
	trace := o.pattern
	if o.pattern == "" {
		trace, err = o.offerFile(c, append(paths, "-")[0])
	} else if err = c.OfferPattern(o.pattern); err != nil {
		err = usage(err)
	}
	result := c.Finish()
	switch {
	case err != nil:
		return err
	case result.Empty():
		return fmt.Errorf("%s has nothing to compare", trace)
	}
	return o.showComparison(result, trace)
}

func (o *options) checkCompareUsage(paths []string) error {
	inapplicable := func(to string, flags ...string) error {
		for _, flag := range flags {
			if o.given(flag) {
				return usagef("--%s does not apply to %s", flag, to)
			}
		}
		return nil
	}
	switch {
	case len(paths) > 1 || len(paths) == 1 && o.pattern != "":
		return usagef("compare takes one trace").hint("give one FILE, or a --pattern")
	case o.svg == "-":
		return usagef("--svg takes the name of a file")
	case o.pattern != "":
		return inapplicable("a pattern", "time", "overhead", "key", "pass", "separator", "null", "record-start", "max-line")
	case len(paths) == 0 && isTerminal(os.Stdin):
		return usagef("no trace given").hint("name a capture, or a log with --time auto, or try --pattern edge")
	case o.time != "":
		return inapplicable("a log", "overhead")
	}
	return inapplicable("a capture; a log needs --time", "null", "record-start", "max-line")
}

// offerFile returns the name of the trace.
func (o *options) offerFile(c *compare.Comparison, path string) (string, error) {
	inputs, err := checkInputs([]string{path})
	if err != nil {
		return "", err
	}
	if err := refuseOverlap(inputs, standard("standard output", os.Stdout), fileAt(o.svg)); err != nil {
		return "", err
	}
	name := inputs[0].name
	return filepath.Base(name), withInput(path, func(in io.Reader) error {
		if o.time != "" {
			return o.offerLog(c, in)
		}
		err := explainCaptureError(name, o.offerCapture(c, in))
		if errors.Is(err, capture.ErrNotCapture) {
			return failed(err).hint("for a log, add --time auto; with no trace at hand, try --pattern edge")
		}
		return err
	})
}

func (o *options) offerLog(c *compare.Comparison, in io.Reader) error {
	o.drop = true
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

func (o *options) offerCapture(c *compare.Comparison, in io.Reader) error {
	rules, keyTrial, err := o.datagramRules()
	if err != nil {
		return err
	}
	defer keyTrial.end()
	summary, err := c.OfferCapture(context.Background(), in, rules)
	noteOddities(summary, false)
	return err
}

func (o *options) showComparison(result *compare.Result, trace string) error {
	if o.svg != "" {
		if err := os.WriteFile(o.svg, result.SVG(printable(trace)), 0o666); err != nil {
			return fmt.Errorf("--svg: %w", err)
		}
	}
	if o.json {
		return result.WriteJSON(os.Stdout)
	}
	return result.WriteText(os.Stdout, terminalWidth(os.Stdout))
}
