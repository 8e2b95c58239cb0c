package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"time"

	"github.com/throttle/throttle/cmd/throttle/internal/cli"
	"github.com/throttle/throttle/shaper"
)

var takeCommand = cli.Command{
	Name:    "take",
	Usage:   "--shared STORE --rate LIMIT [-n N] [-- COMMAND...]",
	Summary: "wait for a turn under a limit that processes share",
	About: `Wait for a turn under the limit in STORE, then exit 0 or become COMMAND. With
--drop or --timeout, exit 75 instead of waiting, and spend nothing. The default
algorithm is rolling, which is what an API's "5 per minute" asks for; a job that
cron starts once a period wants fixed. For Redis, the password can be in
` + passwordVariable + ".",
	Examples: `  throttle take --shared github --rate 5000/h -- curl https://api.github.com/zen
  xargs -P 8 -n 1 throttle take --shared api --rate 5/s -- curl -sO < urls.txt
  throttle take --shared alerts --rate 3/h --drop -q -- notify-send 'disk is full'
  throttle take --shared 'redis://cache:6379/0?name=api' --rate 100/min -n 10
  throttle take --shared api --check`,
	RunsProgram: true,
	Common:      []string{"shared", "rate", "drop", "timeout"},
	New:         func() cli.Options { return &takeOptions{count: 1} },
}

// exitRefused is EX_TEMPFAIL, of sysexits.h.
const exitRefused = 75

type takeOptions struct {
	cli.Parsed
	limits  limitFlags
	sharing sharingFlags

	count        int
	timeout      time.Duration
	check, reset bool
	quiet, json  bool
}

func (o *takeOptions) Flags() cli.Flags {
	return slices.Concat(o.limits.rateFlags().Without("textbook"), o.sharing.flags().Only("shared"), cli.Flags{
		{Name: "count", Short: "n", Arg: "N", Group: cli.Taking, Set: cli.Int(&o.count, 1),
			Help: "take N at once (1)"},
		{Name: "drop", Short: "d", Group: cli.Taking, Set: o.setDrop,
			Help: "exit 75 rather than wait"},
		{Name: "timeout", Arg: "TIME", Group: cli.Taking, Set: cli.DurationOrZero(&o.timeout),
			Help: "exit 75 rather than wait longer than this"},
		{Name: "check", Group: cli.Taking, Set: cli.Bool(&o.check),
			Help: "print what remains, and take nothing"},
		{Name: "reset", Group: cli.Taking, Set: cli.Bool(&o.reset),
			Help: "refill the store, and take nothing"},
		quietFlag(&o.quiet),
		jsonFlag(&o.json),
	})
}

func (o *takeOptions) setDrop(text string) error {
	if cli.Bool(&o.limits.drop)(text) != nil {
		return cli.Usagef("take has no queue to drop from").Hint("write --drop, with no value")
	}
	return nil
}

func (o *takeOptions) Run(program []string) error {
	if err := o.checkTake(program); err != nil {
		return err
	}
	var path string
	if len(program) > 0 { // a command that cannot run must not cost a turn
		var err error
		if path, err = exec.LookPath(program[0]); err != nil {
			return fmt.Errorf("cannot run %s: %w", program[0], errors.Unwrap(err))
		}
	}
	s, err := o.sharing.openStore()
	if err != nil {
		return err
	}
	config := o.limits.config
	config.Sharing = shaper.Sharing{Store: s, Algorithm: shaper.RollingWindow}
	switch {
	case o.check:
		err = o.printRemaining(config)
	case o.reset:
		err = shaper.Refill(context.Background(), config)
	default:
		err = o.takeTurn(config)
	}
	_ = s.Close() // every write has been answered
	if err != nil || path == "" {
		return explainStoreError(err, err)
	}
	return become(path, program)
}

func (o *takeOptions) checkTake(program []string) error {
	if o.sharing.shared == "" {
		return cli.Usagef("no store given").Hint("name the limit that the runs share, as in --shared api")
	}
	for _, pair := range [][2]string{
		{"check", "reset"}, {"check", "drop"}, {"check", "timeout"},
		{"reset", "drop"}, {"reset", "timeout"}, {"reset", "count"}, {"drop", "timeout"},
	} {
		if o.Given(pair[0]) && o.Given(pair[1]) {
			return cli.Usagef("--%s and --%s contradict each other", pair[0], pair[1])
		}
	}
	switch takes := !o.check && !o.reset; {
	case slices.ContainsFunc(o.limits.config.Limits, func(l shaper.Limit) bool { return l.Measure != o.limits.config.Limits[0].Measure }):
		return cli.Usagef("-n is a number of calls or of bytes, so the rates cannot count both").Hint("take twice, from two stores")
	case o.json && !o.check:
		return cli.Usagef("--json means nothing without --check")
	case !takes && len(program) > 0:
		return cli.Usagef("--check and --reset take no turn, so they run no command")
	case !takes && !o.Given("rate") && !o.Given("algorithm") && !o.Given("burst"):
		return nil // the store knows its limit
	}
	return checkLimits(o.limits.config)
}

func (o *takeOptions) takeTurn(config shaper.Config) error {
	ctx, fail := context.WithCancelCause(context.Background())
	defer fail(nil)
	config.Sharing.Notify = fail // a script is better told than left waiting
	limiter, err := shaper.NewLimiterFrom(config)
	if err != nil {
		return explainStoreError(err, cli.Usage(err))
	}
	defer limiter.Close()

	// Asking first keeps a short timeout from refusing a turn that is free.
	if limiter.AllowN(o.count) {
		return nil
	}
	waiting := ctx
	if o.limits.drop || o.Given("timeout") {
		var cancel func()
		waiting, cancel = context.WithTimeout(ctx, o.timeout)
		defer cancel()
	}
	switch {
	case limiter.Wait(waiting, o.count) == nil:
		return nil
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case o.quiet:
		return &cli.Failure{Status: exitRefused}
	}
	limits := shaper.Limits(limiter.Limits()).String()
	if next := limiter.Next(o.count); next != shaper.Never {
		return &cli.Failure{Err: fmt.Errorf("over the limit of %s: try again %s", limits, when(next)), Status: exitRefused}
	}
	oversize := &cli.Failure{Err: fmt.Errorf("%d is more than %s ever holds", o.count, limits), Status: exitRefused}
	return oversize.Hint("let it wait, which leaves a debt, or use a token bucket with a larger --burst")
}

func (o *takeOptions) printRemaining(config shaper.Config) error {
	limiter, err := shaper.Peek(context.Background(), config)
	if err != nil {
		return err
	}
	remaining, capacity, next := limiter.Remaining(), limiter.Capacity(), limiter.Next(o.count)
	if o.json {
		return json.NewEncoder(os.Stdout).Encode(struct {
			Remaining   int64          `json:"remaining"`
			Capacity    int64          `json:"capacity"`
			NextSeconds float64        `json:"next_seconds"`
			Limits      []shaper.Limit `json:"limits"`
		}{remaining, capacity, next.Seconds(), limiter.Limits()})
	}
	if limiter.Limits()[0].IsUnlimited() {
		_, err = fmt.Println("next now; limit unlimited")
		return err
	}
	_, err = fmt.Printf("%d of %d remaining; next %s; limit %s\n", remaining, capacity, when(next), shaper.Limits(limiter.Limits()).String())
	return err
}

// when rounds up, so that whoever comes back then is not early.
func when(wait time.Duration) string {
	step := time.Second
	switch {
	case wait <= 0:
		return "now"
	case wait < 10*time.Second:
		step = time.Millisecond
	}
	return "in " + max(wait, (wait+step-1).Truncate(step)).String()
}
