package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/throttle/throttle/cmd/throttle/internal/cli"
	"github.com/throttle/throttle/cmd/throttle/internal/report"
	"github.com/throttle/throttle/cmd/throttle/internal/runner"
	"github.com/throttle/throttle/cmd/throttle/internal/signals"
	"github.com/throttle/throttle/shaper"
)

var runCommand = cli.Command{
	Name:    "run",
	Usage:   "--rate LIMIT [flags] -- COMMAND [ARG...]",
	Summary: "run a command for each line, inside a limit",
	About: `Run COMMAND once for each line of standard input. The limit is on the starts.
{} in an argument stands for the line; with no {}, the line is the last
argument. No shell is involved, and blank lines are skipped. Ctrl-C starts no
more, and waits for the commands that run. The exit status is 0 if all
succeeded, 123 if any failed, and 127 if COMMAND is not found.`,
	Examples: `  throttle run --rate 5/s -- curl -sfO < urls.txt
  throttle run -r 20/s -j 8 --resume done.txt -- curl -sf 'https://api.example.com/users/{}' < ids.txt
  throttle run -r 1/s --key host --total 50/s -j 50 -- wget -q < urls.txt
  throttle run -r 60/min -r '90k tokens/min' --cost json:tokens -- ./ask < prompts.jsonl
  throttle run -r 2/s -- sh -c 'curl -sf "$1" | wc -c' sh {} < urls.txt`,
	Common:      []string{"rate", "jobs", "retry-on", "resume", "key", "progress"},
	RunsProgram: true,
	New:         func() cli.Options { return &runOptions{jobs: 1, retryOn: []int{exitTempFail}, retries: 10} },
}

// Exit statuses, as xargs and sysexits.h have them.
const (
	exitTempFail   = 75
	exitSomeFailed = 123
	exitCannotRun  = 126
	exitNotFound   = 127
)

// exitCurlHTTP is the status of curl --fail for any HTTP error.
const exitCurlHTTP = 22

type runOptions struct {
	cli.Parsed
	limits    limitFlags
	selectors selectorFlags
	cost      costFlags
	sharing   sharingFlags
	reports   reportFlags

	null    bool
	jobs    int
	retryOn []int
	retries int
	resume  string
}

func (o *runOptions) Flags() cli.Flags {
	return slices.Concat(
		o.limits.rateFlags().Without("textbook"),
		o.selectors.flags().Only("key", "separator").
			Describe("key", "limit each key on its own: host, field:N, json:PATH, logfmt:NAME, regex:RE, pattern or line; several make one key").
			Describe("separator", "the text between the fields of field:N (blanks)"),
		o.limits.perKeyFlags(),
		o.cost.flags(),
		o.sharing.flags(),
		o.reports.flags().
			Describe("quiet", "no notices of failed commands, or of the pace").
			Describe("size", "the number of lines to expect, for a bar and ETA"),
		cli.Flags{
			{Name: "jobs", Short: "j", Arg: "N", Group: cli.Running, Set: cli.Int(&o.jobs, 1),
				Help: "run up to N commands at once (1)"},
			{Name: "retry-on", Arg: "STATUS,...", Group: cli.Running, Set: cli.Value(&o.retryOn, parseStatuses),
				Help: `exit statuses that mean "too fast": slow down, and try the line again (75)`},
			{Name: "retries", Arg: "N", Group: cli.Running, Set: cli.Int(&o.retries, 0),
				Help: "try a line again up to N times (10)"},
			{Name: "resume", Arg: "FILE", Group: cli.Running, Set: cli.Text(&o.resume), Offer: cli.Files,
				Help: "record the lines that succeed here, and skip those that are there already"},
			nullFlag(&o.null),
		},
	)
}

func parseStatuses(text string) (statuses []int, err error) {
	for word := range strings.SplitSeq(text, ",") {
		status, err := strconv.Atoi(strings.TrimSpace(word))
		switch {
		case status >= 400 && status < 600:
			return nil, cli.Usagef("%d is an HTTP status, not an exit status", status).Hint("curl --fail exits with 22 for it, and wget with 8")
		case err != nil || status < 1 || status > 255:
			return nil, fmt.Errorf("want exit statuses from 1 to 255, such as 22,75, not %q", word)
		}
		statuses = append(statuses, status)
	}
	return statuses, nil
}

func (o *runOptions) Run(args []string) error {
	if err := o.check(args); err != nil {
		return err
	}
	command, err := runner.NewCommand(args)
	if err != nil {
		return explainCommandError(err)
	}
	release, err := o.sharing.share(&o.Parsed, &o.limits.config)
	if err != nil {
		return err
	}
	defer release()
	config, keyTrial, err := o.runnerConfig(command)
	if err != nil {
		return err
	}
	stdin := []namedFile{standard("standard input", os.Stdin)}
	if err := cmp.Or(
		refuseOverlap(stdin, standard("standard output", os.Stdout), fileAt(o.resume), o.sharing.storeFile()),
		refuseOverlap(nil, standard("standard error", os.Stderr), fileAt(o.resume)),
	); err != nil {
		return err
	}
	var r *runner.Runner
	config.OnJobBound = func() { o.noteJobBound(r.Stats()) }
	if r, err = runner.New(config); err != nil {
		return explainStoreError(err, cli.Usage(err))
	}

	var journal *runner.Journal
	j := &job{noun: "command", shaper: r, hasCost: o.Given("cost"), drops: report.NewDropNotices(o.reports.quiet)}
	j.more = func(t *report.Totals) { t.Commands = commandTotals(r.Counts()) }
	j.stopped = func() { o.summarize(r.Counts()) }
	j.start = func() (err error) {
		if journal, err = o.openJournal(); err == nil {
			o.expect(journal)
		}
		return err
	}
	j.run = func(ctx context.Context) error {
		j.finishing.Store(true)
		defer keyTrial.end()
		if isTerminal(os.Stdin) {
			o.notice("reading lines from the terminal, until Ctrl-D; to read a file, add < FILE")
		}
		err := runUntilStopped(ctx, r, journal)
		if err = cmp.Or(explainRunError(err), journal.Close()); err == nil && r.Counts().Failed > 0 {
			return &cli.Failure{Status: exitSomeFailed}
		}
		return err
	}
	o.sharing.watch(j, false)
	return o.reports.supervise(j)
}

func (o *runOptions) check(args []string) error {
	if err := refuseBareLimit(o.limits.config, args[:min(len(args), 1)]); err != nil {
		return err
	}
	switch {
	case len(args) == 0:
		return cli.Usagef("no command given").Hint("name it after --, as in: throttle run --rate 5/s -- curl -sfO < urls.txt")
	case o.jobs > runner.MaxJobs:
		return cli.Usagef("--jobs can be %d at most", runner.MaxJobs)
	case o.resume == "-":
		return cli.Usagef("--resume takes the name of a file")
	}
	config := o.limits.config
	config.Block = true
	config.Sharing.Fallback = o.sharing.fallback
	return cmp.Or(checkLimits(config), checkCost(config, o.Given("cost")))
}

func (o *runOptions) runnerConfig(command *runner.Command) (c runner.Config, keyTrial *trial, err error) {
	c = runner.Config{
		Command: command, Shaping: o.limits.config, Jobs: o.jobs, Null: o.null,
		RetryOn: o.retryOn, Retries: o.retries,
		Stdout: o.reports.progress.pipeOutput(), Stderr: os.Stderr,
		// The line itself is not shown, as a URL may hold a password.
		OnFailure:    func(line int64, err error) { o.notice("line %d failed: %v", line, err) },
		OnFirstRetry: o.noteRetry,
	}
	switch {
	case os.SameFile(standard("", os.Stdout).info, standard("", os.Stderr).info):
		c.Stderr = nil
	case o.reports.progress.shown && canDrawMeter():
		c.Stderr = report.Stderr()
	}
	if c.Key, keyTrial, err = o.selectors.keySelector(); err != nil {
		return c, nil, err
	}
	if c.Cost, err = o.selectors.costSelector(o.cost); err != nil {
		return c, nil, err
	}
	return c, keyTrial, o.selectors.checkSeparator()
}

func (o *runOptions) openJournal() (*runner.Journal, error) {
	if o.resume == "" {
		return nil, nil
	}
	journal, err := runner.OpenJournal(o.resume, o.null)
	if err != nil {
		return nil, explainRunError(fmt.Errorf("--resume: %w", err))
	}
	return journal, nil
}

// expect tells the meter how many commands there will be, if --size has not.
func (o *runOptions) expect(journal *runner.Journal) {
	progress := &o.reports.progress
	progress.paced = true
	if progress.shown && !o.Given("size") {
		progress.size.Units = runner.CountLines(os.Stdin, o.null, journal)
	}
}

// runUntilStopped runs r on standard input. The first signal, or the loss of our
// reader, lets the running commands finish. A second signal is passed on to them.
func runUntilStopped(ctx context.Context, r *runner.Runner, journal *runner.Journal) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	runner.OnReaderGone(os.Stdout, func() { stop(syscall.EPIPE) })
	defer context.AfterFunc(signals.First(), func() {
		if running := r.Counts().Running; running > 0 {
			report.Notice("waiting for %s; signal again to interrupt", report.Plural(running, "running command"))
		}
	})()
	defer context.AfterFunc(signals.Second(), func() {
		killed, _ := errors.AsType[signals.KilledBy](context.Cause(signals.Second()))
		r.Signal(killed.Signal)
	})()
	return r.Run(ctx, os.Stdin, journal)
}

// notice prints a message, unless --quiet was given.
func (o *runOptions) notice(format string, args ...any) {
	if !o.reports.quiet {
		report.Notice(format, args...)
	}
}

func (o *runOptions) noteRetry(line int64, status int) {
	o.notice(`line %d: exit status %d means "too fast": slowing down, and retrying such lines`, line, status)
	if status == exitCurlHTTP {
		o.notice("hint: curl --fail exits with 22 for a 404 too; many in a row slow the run to one start a minute, so if you expect them, use a script that exits with 75 for a 429 only")
	}
}

func (o *runOptions) noteJobBound(stats shaper.Stats) {
	limited := slices.ContainsFunc(slices.Concat(stats.Limits, stats.Total), func(l shaper.Limit) bool { return !l.IsUnlimited() })
	if limited {
		o.notice("--jobs %d sets the pace, not the limit: raise --jobs to go faster", o.jobs)
	}
}

// summarize says how the run ended, unless it simply ran every line with success.
func (o *runOptions) summarize(c runner.Counts) {
	complete := c.ReadAll && c.Left == 0
	if complete && (o.reports.quiet || c.Failed == 0 && c.Skipped == 0) {
		return
	}
	left := fmt.Sprint(c.Left, " left")
	switch {
	case c.ReadAll:
	case c.Left > 0:
		left = "at least " + left
	case c.Done+c.Failed+c.Skipped == 0:
		return // it never began
	default:
		left = "and the rest of the input is left"
	}
	text := fmt.Sprintf("%d done, %d failed, %s", c.Done, c.Failed, left)
	if c.Skipped > 0 {
		text += fmt.Sprintf("; skipped %d that %s has", c.Skipped, o.resume)
	}
	report.Notice("%s", text)
}

func commandTotals(c runner.Counts) *report.Commands {
	return &report.Commands{Done: c.Done, Failed: c.Failed, Running: c.Running, Retries: c.Retries, Skipped: c.Skipped}
}
