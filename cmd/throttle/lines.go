package main

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/throttle/throttle/cmd/throttle/internal/cli"
	"github.com/throttle/throttle/linerate"
	"github.com/throttle/throttle/linerate/selector"
	"github.com/throttle/throttle/shaper"
)

// lineFlags are the flags that make a linerate.Config, for a pipe or for compare.
type lineFlags struct {
	unitFlags
	times        timeFlags
	config       linerate.Config
	lines, bytes bool
	recordStart  string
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
		nullFlag(&o.config.Null),
		{Name: "record-start", Arg: "REGEX", Group: cli.Lines, Set: cli.Text(&o.recordStart),
			Help: "a unit runs from one matching line to the next"},
		{Name: "max-line", Arg: "SIZE", Group: cli.Lines, Set: cli.ByteCount(&o.config.MaxLine),
			Help: "the longest line or record to hold (64MiB)"},
	}
}

func nullFlag(to *bool) cli.Flag {
	return cli.Flag{Name: "null", Short: "z", Group: cli.Lines, Set: cli.Bool(to), Help: "lines end in NUL"}
}

func (o *lineFlags) pipeConfig() (linerate.Config, error) {
	c := o.config
	if err := o.readRateFor(); err != nil {
		return c, err
	}
	c.Shaping, c.Drop = o.limits.config, o.limits.drop
	c.Shaping.Block = !c.Drop
	switch {
	case o.lines:
		c.Unit = linerate.Lines
	case o.bytes:
		c.Unit = linerate.Bytes
	}
	switch {
	case c.Speed == 0 && !c.Drop && o.Given("time"):
		return c, cli.Usagef("--time needs --drop or --speed").Hint("--drop judges lines by their own times, and --speed 1 replays them")
	case c.Speed > 0 && !o.Given("rate", "key"):
		c.Shaping.Limits = []shaper.Limit{shaper.Unlimited()}
	}
	err := cmp.Or(checkLimits(c.Shaping), checkCost(c.Shaping, o.Given("cost")), o.addSelectors(&c), o.addRecordStart(&c))
	return c, err
}

// addSelectors gives c all that looks inside a unit.
func (o *lineFlags) addSelectors(c *linerate.Config) error {
	s := &o.selectors
	if err := cmp.Or(s.compileKey(s.keys), s.compileCost(), o.times.compile(s), s.compileTable(), s.compilePass()); err != nil {
		return err
	}
	// The summary of a queue looks for keys in any goroutine.
	c.Key = s.keyFunc(c.Summary == linerate.NoSummary || !c.Shaping.Waits())
	c.Cost, c.Table, c.Pass = s.costOf, s.table, s.pass
	return o.times.apply(c)
}

func (o *lineFlags) addRecordStart(c *linerate.Config) error {
	if o.recordStart == "" {
		return nil
	}
	re, err := selector.Compile(o.recordStart)
	if err != nil {
		return cli.Usagef("--record-start: %w", err)
	}
	starts := re.MatchLine
	if c.Null { // then a line may hold newlines
		starts = re.Match
	}
	trial := o.selectors.newTrial("--record-start matches no line so far: they all count as one record")
	c.RecordStart = func(line []byte) bool {
		found := starts(line)
		trial.record(found)
		return found
	}
	return nil
}

func (o *lineFlags) explainPipeError(err error) error {
	switch {
	case errors.As(err, new(*linerate.TooLongError)) && o.recordStart != "":
		return cli.Failed(fmt.Errorf("the record at %w", err)).Hint("check --record-start, or raise --max-line")
	case errors.As(err, new(*linerate.TooLongError)) && o.selectors.table != nil:
		return cli.Failed(fmt.Errorf("the row at %w", err)).Hint("look for a quote that is not closed, or raise --max-line")
	case errors.As(err, new(*linerate.TooLongError)):
		return cli.Failed(err).Hint("raise --max-line, or check that the input is lines (-z if they end in NUL)")
	}
	return o.times.explain(err)
}

// logFlags are a pipe's flags for logs and tables.
func (o *lineFlags) logFlags() cli.Flags {
	return cli.Flags{
		o.selectors.costFlag(),
		{Name: "csv", Group: cli.Lines, Set: cli.Bool(&o.selectors.csv),
			Help: "a unit is a CSV row; the header passes first, uncharged"},
		{Name: "summary", Arg: "json", Bare: "text", Group: cli.Excess, Set: cli.Value(&o.config.Summary, parseSummary), Offer: cli.Words("text", "json"),
			Help: "say in the output how many lines each key lost"},
		{Name: "speed", Arg: "FACTOR", Group: cli.Times, Needs: "time", Set: cli.Factor(&o.config.Speed),
			Excludes: []string{"drop"}, Why: "a replay waits for each line's own time; to drop from it, pipe it into a second throttle",
			Help: "replay the log at this many times its own pace"},
	}
}

func parseSummary(text string) (linerate.Summary, error) {
	switch strings.ToLower(text) {
	case "text":
		return linerate.TextSummary, nil
	case "json":
		return linerate.JSONSummary, nil
	}
	return 0, errors.New("write --summary or --summary=json")
}
