package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/throttle/throttle/cmd/throttle/internal/cli"
	"github.com/throttle/throttle/cmd/throttle/internal/report"
	"github.com/throttle/throttle/shaper"
)

var takeCommand = cli.Command{
	Name:    "take",
	Usage:   "--shared STORE [--rate LIMIT] [-- COMMAND...]",
	Summary: "wait for a turn under a limit that processes share",
	About: `Wait for a turn under the limit in STORE, then exit 0 or become COMMAND. With
--drop or --timeout, exit 75 instead of waiting, and spend nothing. With no
--rate, the store's limit applies. Turns are evenly spaced (leaky) if the period
is under a minute and take may wait; otherwise the default is rolling, which is
what an API's "5 per minute" asks for. For Redis, the password can be in
` + passwordVariable + ". A COMMAND that is not found exits 127.",
	Examples: `  throttle take --shared github --rate 5000/h -- curl -g https://api.github.com/zen
  xargs -P 8 -n 1 throttle take --shared api --rate 5/s -- curl -gsO < urls.txt
  throttle take --shared alerts --key db-1 --rate 3/h --drop -q -- notify-send 'disk is full'
  throttle take --shared llm --rate 60/min --rate '90k tokens/min' --cost 500
  throttle take --shared api --hold 30
  throttle take --shared api --check`,
	RunsProgram: true,
	Common:      []string{"shared", "rate", "key", "drop", "timeout"},
	New:         func() cli.Options { return &takeOptions{count: 1} },
}

// longWait is the shortest wait that take announces.
const longWait = 5 * time.Second

func (o *takeOptions) Run(program []string) error {
	if err := o.validate(program); err != nil {
		return err
	}
	var path string
	if len(program) > 0 { // a command that cannot run must not cost a turn
		var err error
		if path, err = exec.LookPath(program[0]); err != nil && !errors.Is(err, exec.ErrDot) {
			return explainCommandError(err)
		}
	}
	s, err := o.sharing.openStore()
	if err != nil {
		return err
	}
	config := o.limits.config
	config.Sharing = shaper.Sharing{Store: s, Key: o.key(), Adopted: o.noteAdopted}
	err = o.act(context.Background(), config)
	_ = s.Close() // every write has been answered
	if err != nil || path == "" {
		return err
	}
	return become(path, program)
}

func (o *takeOptions) act(ctx context.Context, config shaper.Config) (err error) {
	switch {
	case o.check:
		err = o.printQuota(ctx, config)
	case o.reset:
		err = shaper.Refill(config)
	case o.Given("hold"):
		err = o.holdAll(config)
	default:
		err = o.takeTurn(ctx, config)
	}
	if !errors.Is(err, shaper.ErrNoLimit) {
		return explainStoreError(err, err)
	}
	switch limits, _ := storedLimits(config.Sharing.Store, newKey); {
	case limits == nil:
		return cli.Failed(err).Hint("add one, such as --rate 5/s")
	case !o.check:
		return cli.Failed(fmt.Errorf("%v has a limit for each key, %s, but none on them all", config.Sharing.Store, limits)).Hint("add --key KEY")
	case o.json:
		return json.NewEncoder(os.Stdout).Encode(map[string][]shaper.Limit{"key_limits": limits})
	default:
		_, err = fmt.Printf("limit %s for each key; add --key KEY to see what remains\n", limits)
		return err
	}
}

// holdAll also holds an empty store, since Redis forgets a limit that is at rest.
func (o *takeOptions) holdAll(config shaper.Config) error {
	s := config.Sharing.Store
	limits, err := storedLimits(s, config.Sharing.Key)
	if err != nil {
		return err
	}
	if limits == nil && !o.quiet {
		if limits, _ = storedLimits(s, newKey); limits == nil {
			report.Notice("%v holds no limit: if its name is mistyped, this hold stops nobody", s)
		}
	}
	return shaper.Hold(config, o.hold)
}

// become replaces this process, so that signals and the exit status are the program's own.
func become(path string, args []string) (err error) {
	if runtime.GOOS == "windows" { // which can only start another
		err = (&exec.Cmd{Path: path, Args: args, Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr}).Run()
	} else if err = syscall.Exec(path, args, os.Environ()); errors.Is(err, syscall.ENOEXEC) {
		// POSIX's execvp, and so env, gives a script with no "#!" line to the shell.
		err = syscall.Exec("/bin/sh", slices.Concat([]string{"sh", "--", path}, args[1:]), os.Environ())
	}
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return &cli.Failure{Status: exit.ExitCode()}
	} else if err != nil {
		return explainCommandError(&exec.Error{Name: args[0], Err: err})
	}
	return nil
}

func (o *takeOptions) noteAdopted(limits []shaper.Limit) {
	if !o.quiet {
		report.Notice("%s", adoptedNotice(limits))
	}
}

// accept refuses a store's limits that do not go with --cost, or with its absence.
func (o *takeOptions) accept(limits []shaper.Limit) error {
	switch countsTokens := shaper.Limits(limits).Counts(shaper.Tokens); {
	case countsTokens && !o.Given("cost"):
		return errors.New("it counts tokens, so give this call's with --cost")
	case !countsTokens && o.Given("cost") && !o.Given("rate"):
		return errors.New("it counts no tokens, so --cost would mean nothing")
	}
	return nil
}

func (o *takeOptions) cost() shaper.Cost {
	return shaper.Cost{Units: int64(o.count), Bytes: int64(o.count), Tokens: o.tokens}
}

func (o *takeOptions) takeTurn(ctx context.Context, config shaper.Config) error {
	config.Block, config.Sharing.Accept = !o.limits.drop, o.accept
	start := time.Now()
	announced := o.quiet
	quota, taken, err := shaper.Take(ctx, config, o.cost(), func(quota shaper.Quota) time.Duration {
		longest := shaper.Never
		if o.Given("drop", "timeout") {
			longest = o.timeout - time.Since(start)
		}
		if !announced && quota.Next <= longest && quota.Next+quota.Line >= longWait {
			report.Notice("waiting about %s for a turn under %s", roundUp(quota.Next+quota.Line), shaper.Limits(quota.Limits))
			announced = true
		}
		return longest
	})
	if taken || err != nil {
		return err
	}
	return o.refusal(quota)
}

func (o *takeOptions) refusal(quota shaper.Quota) error {
	failure := &cli.Failure{Status: exitTempFail}
	limits := shaper.Limits(quota.Limits)
	oversize := slices.IndexFunc(limits, func(l shaper.Limit) bool {
		return !l.IsUnlimited() && o.cost().In(l.Measure) > quota.Capacity.In(l.Measure)
	})
	switch {
	case o.quiet:
	case quota.Held:
		failure.Err = fmt.Errorf("the limit is on hold: try again %s", when(quota.Next))
	case quota.Next == 0 && oversize >= 0:
		failure.Err = fmt.Errorf("%d is more than %s ever holds", o.cost().In(limits[oversize].Measure), limits)
		return failure.Hint("let it wait, which leaves a debt, or use a token bucket with a larger --burst")
	default:
		failure.Err = fmt.Errorf("over the limit of %s: try again %s", limits, when(quota.Next))
	}
	return failure
}

// quotaJSON is what --check --json prints. Remaining and Capacity are in calls,
// or else in what the limits count. Tokens beside that have fields of their own.
type quotaJSON struct {
	Remaining       int64          `json:"remaining"`
	Capacity        int64          `json:"capacity"`
	RemainingTokens *int64         `json:"remaining_tokens,omitempty"`
	CapacityTokens  *int64         `json:"capacity_tokens,omitempty"`
	NextSeconds     float64        `json:"next_seconds"`
	Held            bool           `json:"held,omitempty"`
	Limits          []shaper.Limit `json:"limits"`
}

func (o *takeOptions) printQuota(ctx context.Context, config shaper.Config) error {
	cost := o.cost()
	if !o.Given("cost") {
		cost.Tokens = 1
	}
	quota, err := shaper.Peek(ctx, config, cost)
	if err != nil {
		return err
	}
	limits := shaper.Limits(quota.Limits)
	measures := slices.DeleteFunc([]shaper.Measure{shaper.Units, shaper.Bytes, shaper.Tokens}, func(m shaper.Measure) bool { return !limits.Counts(m) })
	if o.json {
		first := append(measures, shaper.Units)[0]
		doc := quotaJSON{
			Remaining: quota.Remaining.In(first), Capacity: quota.Capacity.In(first),
			NextSeconds: quota.Next.Seconds(), Held: quota.Held, Limits: limits,
		}
		if limits.Counts(shaper.Tokens) {
			doc.RemainingTokens = &quota.Remaining.Tokens
			doc.CapacityTokens = &quota.Capacity.Tokens
		}
		return json.NewEncoder(os.Stdout).Encode(doc)
	}
	var parts []string
	for _, m := range measures {
		noun := map[shaper.Measure]string{shaper.Tokens: " tokens"}[m]
		parts = append(parts, fmt.Sprintf("%d of %d%s remaining", quota.Remaining.In(m), quota.Capacity.In(m), noun))
	}
	if quota.Held {
		parts = append(parts, "on hold")
	}
	parts = append(parts, "next "+when(quota.Next), "limit "+cmp.Or(limits.String(), "not set"))
	_, err = fmt.Println(strings.Join(parts, "; "))
	return err
}

func when(wait time.Duration) string {
	if wait <= 0 {
		return "now"
	}
	return "in " + roundUp(wait).String()
}

// roundUp shortens a wait's text. Whoever comes back after it is not early.
func roundUp(wait time.Duration) time.Duration {
	step := time.Second
	if wait < 10*time.Second {
		step = time.Millisecond
	}
	return max(wait, (wait + step - 1).Truncate(step))
}
