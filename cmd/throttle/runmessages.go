package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/throttle/throttle/cmd/throttle/internal/cli"
	"github.com/throttle/throttle/cmd/throttle/internal/report"
	"github.com/throttle/throttle/cmd/throttle/internal/runner"
	"github.com/throttle/throttle/shaper"
)

const (
	noShellHint     = "no shell is involved: give the program and each argument as words of their own"
	plainBracesHint = "if the braces are meant as text, name another placeholder, as in -I @"
)

// explainCommandError adds a status and a hint to the reason why a command cannot be run.
func explainCommandError(err error) error {
	if script, ok := errors.AsType[*runner.ScriptError](err); ok {
		if script.Example == "" {
			return cli.Usage(err).Hint("put the script in a file, and pass it {} as an argument")
		}
		return cli.Usage(err).Hint("pass the line as an argument: %s %s", script.Interpreter, script.Example)
	}
	if errors.Is(err, runner.ErrLineAsScriptName) {
		return cli.Usage(err).Hint(`put a name for the script before it: sh -c 'echo "$1"' sh {}`)
	}
	if foreign, ok := errors.AsType[*runner.ForeignPlaceholderError](err); ok {
		return cli.Usage(err).Hint("%s; %s", ourSpelling(foreign.Placeholder), plainBracesHint)
	}
	if errors.Is(err, runner.ErrBatchFile) {
		return cli.Usage(err).Hint("give it the line with --stdin, or run the program that it wraps")
	}
	if errors.As(err, new(*cli.Failure)) {
		return err
	}
	cannotRun, ok := errors.AsType[*exec.Error](err)
	if !ok {
		return cli.Usage(err).Hint("%s", noShellHint)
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

// ourSpelling says how to get what a placeholder of GNU parallel stands for.
func ourSpelling(placeholder string) string {
	inner := strings.Trim(placeholder, "{}")
	if _, err := strconv.Atoi(inner); err == nil {
		return fmt.Sprintf("write {field:%s}, or {csv:%[1]s} for a table", inner)
	}
	if value := map[string]string{".": "${1%.*}", "/": "${1##*/}", "//": "${1%/*}"}[inner]; value != "" {
		return fmt.Sprintf(`let a shell cut the line: sh -c 'echo "%s"' sh {}`, value)
	}
	if inner == "#" {
		return "number the lines with nl, and write {field:1} and {field:2}"
	}
	return "write {} for the line, or {field:N} for a part of it"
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
		return noShellHint
	case file == nil || !file.Mode().IsRegular():
		return ""
	case errors.Is(err, exec.ErrNotFound):
		return fmt.Sprintf("to run the file of that name, write ./%s; to read lines from it, write -- COMMAND < %[1]s", word)
	case errors.Is(err, fs.ErrPermission):
		return "make it executable: chmod +x " + word
	}
	return ""
}

// explainRunError adds a hint to an error that has stopped a run.
func explainRunError(err error) error {
	switch {
	case errors.Is(err, syscall.EMFILE), errors.Is(err, syscall.EAGAIN):
		return cli.Failed(err).Hint("lower --jobs, or raise the limits on open files and processes (ulimit -n, -u)")
	case errors.As(err, new(*runner.SpoolError)):
		return cli.Failed(err).Hint("set TMPDIR to a folder with more room, or add --line-buffer")
	case errors.Is(err, runner.ErrOtherHeader):
		return cli.Failed(err).Hint("name a new file")
	case errors.Is(err, runner.ErrTooLong):
		return cli.Failed(err).Hint("put each long text in a file, and list the files' names")
	case errors.As(err, new(*exec.Error)):
		return explainCommandError(err)
	case errors.Is(err, runner.ErrNUL):
		return cli.Failed(err).Hint("if lines end in NUL, add -z")
	case errors.Is(err, runner.ErrJournalInUse):
		return cli.Failed(err).Hint("wait for it to end, or give each run a file of its own")
	}
	return err
}

// notice prints a message, unless --quiet was given.
func (o *runOptions) notice(format string, args ...any) {
	if !o.reports.quiet {
		report.Notice(format, args...)
	}
}

// failureNotices returns the function that tells of each line that has failed.
func (o *runOptions) failureNotices() func(number int64, line []byte, err error) {
	hinted := false
	return func(number int64, line []byte, err error) {
		o.notice("line %d failed: %v: %s", number, err, quoteLine(line))
		if errors.Is(err, runner.ErrArgumentTooLong) && !hinted {
			hinted = true
			o.notice("hint: with --stdin, the command reads the line as its input")
		}
	}
}

var urlPassword = regexp.MustCompile(`(://[^/\s:]*:)[^/\s]*@`)

// quoteLine shows the start of a line, without the password of a URL.
func quoteLine(line []byte) string {
	const shown = 200
	line = urlPassword.ReplaceAll(line, []byte("${1}xxxxx@"))
	if len(line) > shown {
		return fmt.Sprintf("%q...", line[:shown])
	}
	return fmt.Sprintf("%q", line)
}

func (o *runOptions) noteRetry(number int64, status int) {
	const curlHTTPError = 22
	o.notice(`line %d: exit status %d means "too fast": slowing down, and retrying such lines`, number, status)
	if status == curlHTTPError {
		o.notice("hint: curl --fail exits with 22 for a 404 too, which is then tried %d times; a script can exit with 75 for a 429 only", o.retries+1)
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
	if c.Unsaved > 0 {
		report.Notice("%s succeeded, but the output was not delivered or recorded: such lines count as left, and will run again", report.Plural(c.Unsaved, "command"))
	}
}
