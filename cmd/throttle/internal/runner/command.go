package runner

import (
	"cmp"
	"errors"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/sync/errgroup"
)

// placeholder stands for the line, in an argument.
const placeholder = "{}"

// A Command is a program and its arguments, with a place for the line.
type Command struct {
	path string
	args []string
}

// ErrLineAsProgram refuses to let the input choose the program.
var ErrLineAsProgram = errors.New("{} cannot be part of the program's name, only of its arguments")

// ErrLineAsScriptName refuses a script that would succeed without seeing its line.
var ErrLineAsScriptName = errors.New("the script reads $1, but the line would be its $0")

// NewCommand finds the program that args[0] names. If no argument has {}, the
// line is a further one. The error is an [*exec.Error] if the program cannot
// be run, and a [*ScriptError] if a line would be run as code.
func NewCommand(args []string) (*Command, error) {
	if !slices.ContainsFunc(args, hasPlaceholder) {
		args = append(slices.Clone(args), placeholder)
	}
	if hasPlaceholder(args[0]) {
		return nil, ErrLineAsProgram
	}
	if err := checkScripts(args); err != nil {
		return nil, err
	}
	if losesLine(args) {
		return nil, ErrLineAsScriptName
	}
	path, err := exec.LookPath(args[0])
	if err != nil && !errors.Is(err, exec.ErrDot) { // a "." in PATH counts, as in the shell
		return nil, err
	}
	return &Command{path, args}, nil
}

func hasPlaceholder(arg string) bool { return strings.Contains(arg, placeholder) }

// A process is a running command.
type process struct {
	*os.Process
	copies []outputCopy
}

var devNull = sync.OnceValues(func() (*os.File, error) { return os.Open(os.DevNull) })

// start starts the command for line. Its standard input is empty, as ours holds the lines.
func (c *Command) start(line string, out *outputs) (process, error) {
	args := make([]string, len(c.args))
	for i, arg := range c.args {
		args[i] = strings.ReplaceAll(arg, placeholder, line)
	}
	stdin, err := devNull()
	if err != nil {
		return process{}, err
	}
	stdout, stderr, copies, err := out.open()
	if err != nil {
		return process{}, err
	}
	attr := &os.ProcAttr{Files: []*os.File{stdin, stdout, stderr}, Sys: ownSession()}
	p, err := os.StartProcess(c.path, args, attr)
	if errors.Is(err, syscall.ENOEXEC) {
		// A script with no #! line is one for sh, as execvp(3) has it.
		p, err = os.StartProcess("/bin/sh", append([]string{"sh", c.path}, args[1:]...), attr)
	}
	for _, c := range copies {
		c.afterStart(err == nil)
	}
	if err != nil {
		return process{}, &exec.Error{Name: c.args[0], Err: cmp.Or(errors.Unwrap(err), err)}
	}
	return process{p, copies}, nil
}

// wait returns when the command has ended and all its output is written.
func (p process) wait() (*os.ProcessState, error) {
	var copying errgroup.Group
	for _, c := range p.copies {
		copying.Go(c.run)
	}
	copyErr := copying.Wait()
	state, err := p.Wait()
	return state, cmp.Or(copyErr, err)
}
