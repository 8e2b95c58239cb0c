package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os/exec"
	"strings"
	"syscall"

	"github.com/throttle/throttle/cmd/throttle/internal/cli"
	"github.com/throttle/throttle/cmd/throttle/internal/runner"
)

const noShellHint = "no shell is involved: give the program and each argument as words of their own"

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
	case errors.Is(err, syscall.E2BIG), errors.Is(err, runner.ErrTooLong):
		return cli.Failed(err).Hint("put each long text in a file, and list the files' names")
	case errors.As(err, new(*exec.Error)):
		return explainCommandError(err)
	case errors.Is(err, runner.ErrNUL):
		return cli.Failed(err).Hint("if lines end in NUL, add -z")
	case errors.Is(err, runner.ErrUTF16):
		return cli.Failed(err).Hint("convert it: iconv -f UTF-16 -t UTF-8")
	case errors.Is(err, runner.ErrJournalInUse):
		return cli.Failed(err).Hint("wait for it to end, or give each run a file of its own")
	}
	return err
}
