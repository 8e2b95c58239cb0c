package main

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/throttle/throttle/cmd/throttle/internal/cli"
	"github.com/throttle/throttle/cmd/throttle/internal/report"
	"github.com/throttle/throttle/linerate"
	"github.com/throttle/throttle/linerate/selector"
	"github.com/throttle/throttle/linerate/timestamp"
	"github.com/throttle/throttle/shaper"
	"github.com/throttle/throttle/shaper/driver/timeline"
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

// timeFlags say where a line has its own time.
type timeFlags struct {
	selector, format string
	slack            time.Duration
	where            *selector.Selector // once compiled; nil for auto
	parser           *timestamp.Parser  // once applied
}

func (t *timeFlags) flags() cli.Flags {
	return cli.Flags{
		{Name: "time", Arg: "SELECTOR|auto", Group: cli.Times, Set: cli.Text(&t.selector), Offer: cli.Words(append([]string{"auto"}, selectorWords...)...),
			Help: "judge each line by its own timestamp"},
		{Name: "time-format", Arg: "FORMAT", Group: cli.Times, Needs: "time", Set: cli.Text(&t.format),
			Help: "its layout, such as '%d.%m.%Y %H:%M:%S'"},
		{Name: "time-slack", Arg: "TIME", Group: cli.Times, Needs: "time", Set: t.setSlack,
			Help: "how far out of order times may be (60s)"},
	}
}

func (t *timeFlags) setSlack(text string) error {
	err := cli.DurationOrZero(&t.slack)(text)
	t.slack = cmp.Or(t.slack, -1) // zero stands for the default, and a negative slack for none
	return err
}

func (t *timeFlags) compile(selectors *selectorFlags) (err error) {
	if t.selector == "" || strings.EqualFold(t.selector, "auto") {
		return nil
	}
	if t.where, err = selectors.parse("time", t.selector); err != nil {
		return cli.Usage(err).Hint("--time auto finds the usual timestamps by itself")
	}
	return nil
}

// apply gives c its times, if --time asks for them. c.Table must be set by now.
func (t *timeFlags) apply(c *linerate.Config) error {
	if t.selector == "" {
		return nil
	}
	parser, err := timestamp.NewParser(t.where, t.format)
	if t.where == nil && c.Table != nil {
		parser, err = timestamp.NewTableParser(c.Table, t.format)
	}
	if err != nil {
		return cli.Usagef("--time-format: %w", err)
	}
	t.parser = parser
	c.Time, c.TimeSample = parser.Time, parser.Sample
	c.TimeSlack = cmp.Or(t.slack, linerate.DefaultTimeSlack)
	c.OnTimeJump = noticeOnce("time jumps back from %s to %s: throttle carries on as if no time had passed; if logs are joined here, give the oldest first, and merge those that overlap (sort -m)")
	c.OnStrayTime = noticeOnce("the time %s is far from its neighbours', and is taken as %s (see --time-slack)")
	c.OnUnsortedTime = noticeOnce("the time %s came too late to be sorted, after %s had been judged")
	var once sync.Once
	c.OnUntimed = func(line int64) {
		once.Do(func() {
			report.Notice("line %d has no time that can be read; such lines take the time of the line before", line)
		})
	}
	return nil
}

// noticeOnce returns a function that reports the first pair of times it is given.
func noticeOnce(format string) func(a, b time.Time) {
	said := false
	return func(a, b time.Time) {
		if !said {
			report.Notice(format, a.UTC().Format(time.RFC3339Nano), b.UTC().Format(time.RFC3339Nano))
		}
		said = true
	}
}

// isDisorder reports an error whose fix is to run the whole input again, in another order.
func isDisorder(err error) bool {
	return errors.As(err, new(*timeline.UntrustedError)) && !errors.Is(err, timeline.ErrUntimed)
}

// explain adds the likely fix to an error about times.
func (t *timeFlags) explain(err error) error {
	const describe = "point --time at it with a selector such as field:2 or json:ts, or describe it with --time-format"
	untrusted, ok := errors.AsType[*timeline.UntrustedError](err)
	switch {
	case errors.Is(err, linerate.ErrNoTimes):
		return cli.Failed(fmt.Errorf("--time %s: %w in the first lines", t.selector, err)).Hint("%s", cmp.Or(t.parser.Doubt(), describe))
	case !ok:
		return err
	case errors.Is(err, timeline.ErrDisorder):
		enough := (untrusted.Disorder + untrusted.Disorder/4).Truncate(time.Minute) + time.Minute
		return cli.Failed(err).Hint("sort the input by time, give each source its own clock with --key, or allow for the disorder with --time-slack %.0fm", enough.Minutes())
	case errors.Is(err, timeline.ErrUnsorted):
		return cli.Failed(err).Hint("sort the input by time, or give each source its own clock with --key")
	case errors.Is(err, timeline.ErrUntimed):
		return cli.Failed(err).Hint("if several lines make one entry, give --record-start; if they have a time, " + describe)
	case errors.Is(err, timeline.ErrBackwards):
		return cli.Failed(err).Hint("put the oldest line first, as tac does")
	}
	return cli.Failed(err).Hint("check that --time points at the line's own time")
}
