package runner

import (
	"bytes"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"github.com/throttle/throttle/cmd/throttle/internal/cli"
	"github.com/throttle/throttle/linerate/selector"
)

// placeholder stands for the line, in an argument.
const placeholder = "{}"

var (
	// placeholders finds {} and {csv:id}, but not the {json: .a} of a jq program.
	placeholders = regexp.MustCompile(`(?i)\{((?:csv|json|field|logfmt):(?:[^{}\s][^{}]*)?)?\}`)
	// foreignPlaceholders finds those of GNU parallel, but not a shell's ${1}.
	foreignPlaceholders = regexp.MustCompile(`(?:^|[^$])(\{(?:\d+[./]{0,2}|[./]{1,2}|[#%])\})`)
)

// maxArgument is the longest argument that Linux passes, in bytes.
const maxArgument = 128<<10 - 1

// errArgumentTooLong fails a line without a try.
var errArgumentTooLong = errors.New("it is too long for an argument (128 KiB)")

// Hints for a command that is not what its user meant.
const (
	NoShellHint     = "no shell is involved: give the program and each argument as words of their own"
	PlainBracesHint = "if the braces are meant as text, name another placeholder, as in -I @"
)

// Syntax says how a line gets to a command.
type Syntax struct {
	// Replace, if not empty, stands for the line, and braces are plain.
	Replace string
	// Stdin makes the line the command's input.
	Stdin bool
	// Selector reads what is between the braces of {csv:id}.
	Selector func(spec string) (*selector.Selector, error)
}

// A Command is a program and its arguments, with places for the line.
type Command struct {
	path  string
	args  []argument
	stdin bool
}

// An argument is pieces of text, with a part of the line between each two.
type argument struct {
	texts []string
	parts []*selector.Selector // nil stands for the whole line
}

// NewCommand finds the program that args[0] names. With no placeholder and no
// Syntax.Stdin, the line is a further argument. The error is an [*exec.Error] if
// the program cannot be run.
func NewCommand(args []string, syntax Syntax) (*Command, error) {
	c := &Command{stdin: syntax.Stdin}
	for _, text := range args {
		arg, err := syntax.parse(text)
		if err != nil {
			return nil, err
		}
		c.args = append(c.args, arg)
	}
	if !c.hasPlaceholder() {
		if found := foreignPlaceholders.FindStringSubmatch(strings.Join(args, " ")); found != nil && syntax.Replace == "" {
			return nil, cli.Usagef("%s is a placeholder of GNU parallel, and would be passed on as text", found[1]).
				Hint("%s; %s", ourSpelling(found[1]), PlainBracesHint)
		}
		if !c.stdin {
			c.args = append(c.args, argument{texts: []string{"", ""}, parts: []*selector.Selector{nil}})
		}
	}
	if err := c.checkLineIsData(); err != nil {
		return nil, err
	}
	var err error
	if c.path, err = exec.LookPath(args[0]); err != nil && !errors.Is(err, exec.ErrDot) { // a "." in PATH counts, as in the shell
		return nil, err
	}
	if runtime.GOOS == "windows" && isBatchFile(c.path) && c.hasPlaceholder() {
		return nil, cli.Usagef("cmd.exe reads the arguments of a .bat or .cmd file as code").
			Hint("give it the line with --stdin, or run the program that it wraps")
	}
	return c, nil
}

func (s Syntax) parse(text string) (argument, error) {
	if s.Replace != "" {
		texts := strings.Split(text, s.Replace)
		return argument{texts, make([]*selector.Selector, len(texts)-1)}, nil
	}
	var arg argument
	rest := 0
	for _, at := range placeholders.FindAllStringIndex(text, -1) {
		var part *selector.Selector
		if spec := text[at[0]+1 : at[1]-1]; spec != "" {
			var err error
			if part, err = s.Selector(spec); err != nil {
				return arg, err
			}
		}
		arg.texts = append(arg.texts, text[rest:at[0]])
		arg.parts = append(arg.parts, part)
		rest = at[1]
	}
	arg.texts = append(arg.texts, text[rest:])
	return arg, nil
}

func (c *Command) hasPlaceholder() bool {
	return slices.ContainsFunc(c.args, func(a argument) bool { return len(a.parts) > 0 })
}

func (c *Command) checkLineIsData() error {
	// In these words, {} stands for every placeholder and for nothing else.
	var words []string
	for _, arg := range c.args {
		texts := slices.Clone(arg.texts)
		for i := range texts {
			texts[i] = strings.ReplaceAll(texts[i], placeholder, "{ }")
		}
		words = append(words, strings.Join(texts, placeholder))
	}
	if hasPlaceholder(words[0]) {
		return cli.Usagef("the line cannot be part of the program's name, only of its arguments").Hint(NoShellHint)
	}
	if err := checkScripts(words); err != nil {
		return err
	}
	if losesLine(words) {
		return cli.Usagef("the script reads $1, but the line would be its $0").Hint(`put a name for the script before it: sh -c 'echo "$1"' sh {}`)
	}
	return nil
}

func hasPlaceholder(word string) bool { return strings.Contains(word, placeholder) }

// isBatchFile ignores dots and spaces at the end of a name, as Windows does.
func isBatchFile(path string) bool {
	extension := strings.ToLower(filepath.Ext(strings.TrimRight(path, ". ")))
	return extension == ".bat" || extension == ".cmd"
}

// arguments returns the command line for a line, or why there can be none.
func (c *Command) arguments(line []byte) ([]string, error) {
	args := make([]string, len(c.args))
	for i, arg := range c.args {
		args[i] = arg.texts[0]
		for j, part := range arg.parts {
			value, found := line, true
			if part != nil {
				value, found = part.Select(line)
			}
			switch {
			case !found:
				return nil, fmt.Errorf("it has no %v", part)
			case len(args[i])+len(value) > maxArgument:
				return nil, errArgumentTooLong
			case bytes.IndexByte(value, 0) >= 0:
				return nil, fmt.Errorf("its %v has a NUL byte, which an argument cannot hold", part)
			}
			args[i] += string(value) + arg.texts[j+1]
		}
	}
	return args, nil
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
