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
	"github.com/throttle/throttle/shaper/driver/timeline"
)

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
