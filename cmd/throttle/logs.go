package main

import (
	"errors"
	"strings"

	"github.com/throttle/throttle/cmd/throttle/internal/cli"
	"github.com/throttle/throttle/linerate"
	"github.com/throttle/throttle/shaper"
)

// logFlags are a pipe's flags for logs and tables.
type logFlags struct {
	csv     bool
	cost    costFlags
	summary linerate.Summary
	speed   float64
}

func (o *logFlags) flags() cli.Flags {
	return append(o.cost.flags(), cli.Flags{
		{Name: "csv", Group: cli.Lines, Set: cli.Bool(&o.csv),
			Help: "a unit is a CSV row; the header passes first, uncharged"},
		{Name: "summary", Arg: "json", Bare: "text", Group: cli.Excess, Set: o.setSummary, Offer: cli.Words("text", "json"),
			Help: "say in the output how many lines each key lost"},
		{Name: "speed", Arg: "FACTOR", Group: cli.Times, Needs: "time", Set: cli.Factor(&o.speed),
			Help: "replay the log at this many times its own pace"},
	}...)
}

func (o *logFlags) setSummary(text string) error {
	switch strings.ToLower(text) {
	case "text":
		o.summary = linerate.TextSummary
	case "json":
		o.summary = linerate.JSONSummary
	default:
		return errors.New("write --summary or --summary=json")
	}
	return nil
}

// applyLogFlags sets what needs no selector.
func (o *lineFlags) applyLogFlags(c *linerate.Config) error {
	c.Summary, c.Speed = o.logs.summary, o.logs.speed
	switch {
	case c.Speed > 0 && c.Drop:
		return cli.Usagef("--speed and --drop contradict each other").Hint("to drop from a replay, pipe it into a second throttle")
	case c.Speed == 0 && !c.Drop && o.Given("time"):
		return cli.Usagef("--time needs --drop or --speed").Hint("--drop judges lines by their own times, and --speed 1 replays them")
	case c.Speed > 0 && len(c.Shaping.Limits) == 0 && !o.Given("key"):
		c.Shaping.Limits = []shaper.Limit{shaper.Unlimited()}
	}
	return nil
}
