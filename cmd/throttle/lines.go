package main

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/throttle/throttle/cmd/throttle/internal/cli"
	"github.com/throttle/throttle/linerate"
)

// lineFlags are the flags that make a linerate.Config, for a pipe or for compare.
type lineFlags struct {
	cli.Parsed
	limits    limitFlags
	selectors selectorFlags
	times     timeFlags
	logs      logFlags
	key       *keyFinder // once the selectors are added; nil without --key

	lines, bytes, null bool
	recordStart        string
	maxLine            int64
}

// framingFlags say where a unit ends.
func (o *lineFlags) framingFlags() cli.Flags {
	return cli.Flags{
		{Name: "lines", Short: "l", Group: cli.Lines, Set: cli.Bool(&o.lines),
			Help: "keep lines whole under a byte rate"},
		{Name: "bytes", Group: cli.Lines, Set: cli.Bool(&o.bytes),
			Excludes: []string{"lines", "null", "key", "pass", "record-start", "max-line", "time", "csv", "cost", "summary"},
			Why:      "--bytes cuts the stream anywhere, and knows no lines",
			Help:     "cut anywhere, even when dropping"},
		nullFlag(&o.null),
		{Name: "record-start", Arg: "REGEX", Group: cli.Lines, Set: cli.Text(&o.recordStart),
			Help: "a unit runs from one matching line to the next"},
		{Name: "max-line", Arg: "SIZE", Group: cli.Lines, Set: cli.ByteCount(&o.maxLine),
			Help: "the longest line or record to hold (64MiB)"},
	}
}

func nullFlag(to *bool) cli.Flag {
	return cli.Flag{Name: "null", Short: "z", Group: cli.Lines, Set: cli.Bool(to), Help: "lines end in NUL"}
}

func (o *lineFlags) pipeConfig() (linerate.Config, error) {
	if err := o.limits.readRateFor(o.selectors.keys); err != nil {
		return linerate.Config{}, err
	}
	c := linerate.Config{Shaping: o.limits.config, Drop: o.limits.drop, Null: o.null, MaxLine: o.maxLine}
	for _, flag := range []string{"queue", "max-delay", "textbook", "summary"} {
		if o.Given(flag) && !o.limits.drop {
			return c, cli.Usagef("--%s needs --drop", flag).Hint("without --drop a pipe waits, and loses nothing")
		}
	}
	switch {
	case o.lines:
		c.Unit = linerate.Lines
	case o.bytes:
		c.Unit = linerate.Bytes
	}
	if err := o.applyLogFlags(&c); err != nil {
		return c, err
	}
	c.Shaping.Block = !o.limits.drop
	return c, cmp.Or(checkLimits(c.Shaping), checkCost(c.Shaping, o.Given("cost")))
}

// addSelectors gives c all that looks inside a unit, and returns the trials to end after the run.
func (o *lineFlags) addSelectors(c *linerate.Config) (trials []*trial, err error) {
	if o.key, err = o.selectors.keyFinder(); err != nil {
		return nil, err
	}
	if o.key != nil {
		trials = append(trials, o.key.trial)
		c.Key = o.key.buffered()
		if c.Summary != linerate.NoSummary && c.Shaping.Waits() {
			c.Key = o.key.find // for any goroutine
		}
	}
	if c.Cost, err = o.selectors.costSelector(o.logs.cost); err != nil {
		return nil, err
	}
	where, err := o.times.where(&o.selectors)
	if err != nil {
		return nil, err
	}
	if c.Table, err = o.selectors.table(o.logs.csv); err != nil {
		return nil, err
	}
	if err := o.times.apply(c, where); err != nil {
		return nil, err
	}
	if c.Pass, err = o.selectors.passMatcher(); err != nil {
		return nil, err
	}
	re, err := compile("record-start", o.recordStart)
	if re == nil {
		return trials, err
	}
	starts := re.MatchLine
	if c.Null { // then a line may hold newlines
		starts = re.Match
	}
	recordTrial := &trial{complaint: "--record-start matches no line so far: they all count as one record"}
	c.RecordStart = func(line []byte) bool {
		found := starts(line)
		recordTrial.record(found)
		return found
	}
	return append(trials, recordTrial), nil
}

func (o *lineFlags) explainPipeError(err error) error {
	switch {
	case errors.As(err, new(*linerate.TooLongError)) && o.recordStart != "":
		return cli.Failed(fmt.Errorf("the record at %w", err)).Hint("check --record-start, or raise --max-line")
	case errors.As(err, new(*linerate.TooLongError)) && o.selectors.isTable:
		return cli.Failed(fmt.Errorf("the row at %w", err)).Hint("look for a quote that is not closed, or raise --max-line")
	case errors.As(err, new(*linerate.TooLongError)):
		return cli.Failed(err).Hint("raise --max-line, or check that the input is lines (-z if they end in NUL)")
	}
	return o.times.explain(err)
}
