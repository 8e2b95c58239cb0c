package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/throttle/throttle/cmd/throttle/internal/cli"
	"github.com/throttle/throttle/cmd/throttle/internal/report"
	"github.com/throttle/throttle/cmd/throttle/internal/runner"
	"github.com/throttle/throttle/cmd/throttle/internal/signals"
	"github.com/throttle/throttle/linerate/selector"
)

var runCommand = cli.Command{
	Name:    "run",
	Usage:   "--rate LIMIT [flags] -- COMMAND [ARG...]",
	Summary: "run a command for each line, inside a limit",
	About: `Run COMMAND once for each line of standard input. The limit is on the starts.
In an argument, {} stands for the line, and {csv:NAME}, {json:PATH}, {field:N}
or {logfmt:NAME} for a part of it; with none, the line is the last argument. No
shell is involved, and blank lines are skipped. Each command's output stays
whole. Ctrl-C starts no more, and waits for the commands that run. The exit
status is 123 if any line failed, and 127 if COMMAND is not found. With no
--rate, the limit in the store of --shared applies.`,
	Examples: `  throttle run --rate 5/s -- curl -gsfO < urls.txt
  throttle run -r 20/s -j 8 --timeout 30s --resume done.txt --failed bad.csv \
    -- curl -gsf 'https://api.example.com/users/{csv:id}' < users.csv
  throttle run -r 1/s --key host --jobs-per-key 2 -j 50 -- wget -q < urls.txt
  throttle run -r 60/min -r '90k tokens/min' --cost json:tokens -j 8 \
    --stdin --keep-order -- ./ask < prompts.jsonl
  throttle run -r 2/s -- sh -c 'curl -gsfo /dev/null "$1" && echo "$1"' \
    sh {} < urls.txt`,
	Common:      []string{"rate", "jobs", "timeout", "resume", "failed", "keep-order", "key", "progress"},
	RunsProgram: true,
	New: func() cli.Options {
		return &runOptions{config: runner.Config{Jobs: 1, RetryOn: []int{exitTempFail}, Retries: 10}}
	},
}

// Exit statuses, as xargs and sysexits.h have them.
const (
	exitTempFail   = 75
	exitSomeFailed = 123
	exitCannotRun  = 126
	exitNotFound   = 127
)

type runOptions struct {
	unitFlags
	sharing sharingFlags
	reports reportFlags

	syntax runner.Syntax
	config runner.Config
}

func (o *runOptions) Flags() cli.Flags {
	return slices.Concat(
		o.limits.rateFlags().Without("textbook"),
		o.selectors.flags().Only("key", "separator").
			Describe("key", "limit each key on its own: host, field:N, json:PATH, logfmt:NAME, csv:NAME, regex:RE, ip, prefix:24,48, pattern or line; several make one key"),
		o.limits.perKeyFlags(),
		cli.Flags{o.selectors.costFlag()},
		o.sharing.flags(),
		o.reports.flags().
			Describe("quiet", "no notices of failed commands, or of the pace").
			Describe("size", "the number of lines to expect, for a bar and ETA"),
		cli.Flags{
			{Name: "jobs", Short: "j", Arg: "N", Group: cli.Running, Set: cli.Int(&o.config.Jobs, 1),
				Help: "run up to N commands at once (1)"},
			{Name: "jobs-per-key", Arg: "N", Group: cli.Keys, Needs: "key", Set: cli.Int(&o.config.JobsPerKey, 1),
				Help: "run up to N at once for one key; other keys take the free jobs"},
			{Name: "timeout", Arg: "TIME", Group: cli.Running, Set: cli.Duration(&o.config.Timeout),
				Help: "end a command and its children after this long, with status 124"},
			{Name: "retry-on", Arg: "STATUS,...", Group: cli.Running, Set: cli.Value(&o.config.RetryOn, parseStatuses),
				Help: `exit statuses that mean "too fast": slow down, and try the line again (75)`},
			{Name: "retries", Arg: "N", Group: cli.Running, Set: cli.Int(&o.config.Retries, 0),
				Help: "try a line again up to N times (10)"},
			{Name: "resume", Arg: "FILE", Group: cli.Running, Set: cli.Output(&o.config.Done), Offer: cli.Files,
				Help: "record the lines that succeed here, and skip those that are there already"},
			{Name: "failed", Arg: "FILE", Group: cli.Running, Set: cli.Output(&o.config.Failed), Offer: cli.Files,
				Help: "add the lines that fail for good to this file, as input for another run"},
			{Name: "keep-order", Group: cli.Running, Excludes: []string{"line-buffer"}, Set: cli.Bool(&o.config.KeepOrder),
				Help: "write the commands' outputs in the order of the input"},
			{Name: "line-buffer", Group: cli.Running, Set: cli.Bool(&o.config.LineBuffer),
				Help: "write each line of output as it comes, and not when its command ends"},
			{Name: "stdin", Group: cli.Running, Set: cli.Bool(&o.syntax.Stdin),
				Help: "give the line to the command as its input, and not as an argument"},
			{Name: "replace", Short: "I", Arg: "TEXT", Group: cli.Running, Set: cli.Text(&o.syntax.Replace),
				Help: "TEXT stands for the line, and braces are plain"},
			{Name: "csv", Group: cli.Lines, Set: cli.Bool(&o.selectors.csv),
				Help: "run a command for each CSV row below the header"},
			nullFlag(&o.config.Null),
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
	if err := cmp.Or(o.readRateFor(), o.check(args)); err != nil {
		return err
	}
	if err := o.configure(args); err != nil {
		return err
	}
	if err := o.settleLimits(); err != nil {
		return err
	}
	if err := o.sharing.share(&o.limits.config); err != nil {
		return err
	}
	defer o.sharing.close()
	stdin := []namedFile{inputAt("-")}
	if err := cmp.Or(
		refuseOverlap(stdin, standard("standard output", os.Stdout), fileAt(o.config.Done), fileAt(o.config.Failed), o.sharing.storeFile()),
		refuseOverlap(nil, standard("standard error", os.Stderr), fileAt(o.config.Done), fileAt(o.config.Failed)),
	); err != nil {
		return err
	}
	o.config.Shaping = o.limits.config
	r, err := runner.New(o.config)
	if err != nil {
		return explainStoreError(err, cli.Usage(err))
	}
	j := o.job(r)
	o.sharing.watch(j, false)
	return o.reports.supervise(j)
}

func (o *runOptions) check(args []string) error {
	if err := refuseBareLimit(o.limits.config, args[:min(len(args), 1)]); err != nil {
		return err
	}
	switch {
	case len(args) == 0:
		return cli.Usagef("no command given").Hint("name it after --, as in: throttle run --rate 5/s -- curl -gsfO < urls.txt")
	case o.config.Jobs > runner.MaxJobs:
		return cli.Usagef("--jobs can be %d at most", runner.MaxJobs)
	case o.config.JobsPerKey > o.config.Jobs:
		return cli.Usagef("--jobs-per-key is more than --jobs, which is %d", o.config.Jobs).Hint("--jobs bounds all keys together: raise it")
	}
	return nil
}

// settleLimits checks the limits, which are the store's if there is no --rate.
func (o *runOptions) settleLimits() error {
	if o.Given("shared") && !o.Given("rate") {
		s, err := o.sharing.openStore()
		if err != nil {
			return err
		}
		defer s.Close()
		key := ""
		if o.Given("key") {
			key = newKey
		}
		if o.limits.config.Limits, err = storedLimits(s, key); err != nil {
			return explainStoreError(err, err)
		}
	}
	config := o.limits.config
	config.Block = true
	config.Sharing.Fallback = o.sharing.fallback
	return cmp.Or(checkLimits(config), checkCost(config, o.Given("cost")))
}

// configure completes o.config, but for the limits.
func (o *runOptions) configure(args []string) (err error) {
	c, s := &o.config, &o.selectors
	c.Stdout, c.Stderr, c.Notice = o.reports.progress.pipeOutput(), os.Stderr, o.notice
	switch {
	case os.SameFile(standard("", os.Stdout).info, standard("", os.Stderr).info):
		c.Stderr = nil
	case o.reports.progress.shown && canDrawMeter():
		c.Stderr = report.Stderr()
	}
	s.readsTables = true
	o.syntax.Selector = o.placeholder
	if c.Command, err = runner.NewCommand(args, o.syntax); err != nil {
		return explainCommandError(err)
	}
	if err := cmp.Or(s.compileKey(s.keys), s.compileCost(), s.compileTable()); err != nil {
		return err
	}
	c.Key, c.Cost, c.Table = s.keyFunc(false), s.costOf, s.table
	if c.Table == nil {
		return nil
	}
	if c.Null {
		return cli.Usagef("--null and CSV contradict each other").Hint("rows end in a newline")
	}
	c.Table.MayLackHeader = !s.csv // a row of data that is taken for the header gets no command
	return nil
}

// placeholder reads what is between the braces of {csv:id}.
func (o *runOptions) placeholder(spec string) (*selector.Selector, error) {
	s, err := o.selectors.parse("", spec)
	if failure, ok := errors.AsType[*cli.Failure](err); ok {
		return nil, cli.Usage(errors.Unwrap(failure.Err)).Hint(runner.PlainBracesHint)
	}
	return s, err
}

// job runs r on standard input.
func (o *runOptions) job(r *runner.Runner) *job {
	j := &job{
		noun: "command", shaper: r, lacksCost: !o.Given("cost"), rateFor: &o.limits.rateFor,
		drops: report.NewDropNotices(o.reports.quiet), alwaysSaysStopped: true,
	}
	j.more = func(t *report.Totals) { t.Commands = new(r.Counts().Commands) }
	j.start = func() error {
		if isTerminal(os.Stdin) {
			o.notice("reading lines from the terminal, until Ctrl-D; to read a file, add < FILE")
		}
		if err := r.Open(os.Stdin); err != nil {
			return explainRunError(err)
		}
		progress := &o.reports.progress
		progress.paced = true
		if progress.shown && !o.Given("size") {
			progress.size.Units = r.CountLines()
		}
		return nil
	}
	ended := make(chan struct{})
	j.run = func(ctx context.Context) error {
		j.finishing.Store(true)
		defer close(ended)
		defer o.selectors.endTrials()
		err := explainRunError(runUntilStopped(ctx, r))
		if err == nil && r.Counts().Failed > 0 {
			return &cli.Failure{Status: exitSomeFailed}
		}
		return err
	}
	j.stopped = func() {
		// After a second signal the job is not waited for, but no command may outlive us.
		if j.finishing.Load() {
			select {
			case <-ended:
			case <-time.After(runner.KillDelay):
			}
		}
		o.summarize(r.Counts())
	}
	return j
}

// runUntilStopped runs r. The first signal, or the loss of our reader, lets the
// running commands finish. A second signal is passed on to them, as is Ctrl-Z.
func runUntilStopped(ctx context.Context, r *runner.Runner) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	runner.OnReaderGone(os.Stdout, func() { stop(syscall.EPIPE) })
	signals.OnSuspend(r.Suspend)
	defer context.AfterFunc(signals.First(), func() {
		if running := r.Counts().Running; running > 0 && signals.Second().Err() == nil {
			report.Notice("waiting for %s; signal again to interrupt", report.Plural(running, "running command"))
		}
	})()
	defer context.AfterFunc(signals.Second(), func() {
		killed, _ := errors.AsType[signals.KilledBy](context.Cause(signals.Second()))
		running := r.Counts().Running
		r.Interrupt(killed.Signal)
		if running > 0 {
			report.Notice("interrupting %s; any that is left in %v is killed", report.Plural(running, "command"), runner.KillDelay)
		}
	})()
	err := r.Run(ctx)
	if signals.IsBrokenPipe(err) { // the same Ctrl-C may have ended our reader
		return cmp.Or(context.Cause(signals.First()), err)
	}
	return err
}

// explainRunError adds a hint to an error that has stopped a run.
func explainRunError(err error) error {
	if errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.EAGAIN) {
		return cli.Failed(err).Hint("lower --jobs, or raise the limits on open files and processes (ulimit -n, -u)")
	}
	return explainCommandError(err)
}

// explainCommandError adds a status and a hint to an error that keeps a program from starting.
func explainCommandError(err error) error {
	cannotRun, ok := errors.AsType[*exec.Error](err)
	if !ok {
		return err
	}
	failure := &cli.Failure{
		Err:    fmt.Errorf("cannot run %s: %w", cannotRun.Name, cli.RootCause(err)),
		Status: exitCannotRun,
		Advice: programHint(cannotRun.Name, err),
	}
	if errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
		failure.Status = exitNotFound
	}
	return failure
}

// programHint guesses why the named program failed to start with err. It may return "".
func programHint(name string, err error) string {
	_, lookErr := exec.LookPath(name)
	file := fileAt(name).info
	word := shellWord(name)
	switch {
	case lookErr == nil && errors.Is(err, fs.ErrNotExist):
		return "the file is there, but not the program on its #! line; a script saved with CRLF line endings fails so"
	case file == nil && strings.Contains(name, " "):
		return runner.NoShellHint
	case file == nil || !file.Mode().IsRegular():
		return ""
	case errors.Is(err, exec.ErrNotFound):
		return fmt.Sprintf("to run the file of that name, write ./%s; to read lines from it, write -- COMMAND < %[1]s", word)
	case errors.Is(err, fs.ErrPermission):
		return "make it executable: chmod +x " + word
	}
	return ""
}

// notice prints a message, unless --quiet was given.
func (o *runOptions) notice(format string, args ...any) {
	if !o.reports.quiet {
		report.Notice(format, args...)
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
		text += fmt.Sprintf("; skipped %d that %s has", c.Skipped, o.config.Done)
	}
	report.Notice("%s", text)
	if c.Unsaved > 0 {
		report.Notice("%s succeeded, but the output was not delivered or recorded: such lines count as left, and will run again", report.Plural(c.Unsaved, "command"))
	}
}
