package runner

import (
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"github.com/throttle/throttle/cmd/throttle/internal/cli"
)

// An interpreter is a program that takes a script on its command line.
type interpreter struct {
	names    string
	letters  string // the short options after which the script comes
	words    string // the long ones
	valued   string // the options that take a value of their own
	operands int    // how many may come before the script, as in su USER -c
	example  string // arguments that pass it the line as data; may be empty
}

var posixShell = interpreter{names: "sh bash dash ash ksh mksh zsh yash", letters: "c", valued: "-o +o -O +O --rcfile --init-file", example: `-c 'echo "$1"' sh {}`}

var interpreters = []interpreter{
	posixShell,
	{names: "csh tcsh fish", letters: "c", words: "--command", example: `-c 'echo "$argv[1]"' {}`},
	{names: "su runuser flock", letters: "c", words: "--command", operands: 1},
	{names: "python pypy", letters: "c", valued: "-W -X", example: `-c 'import sys; print(sys.argv[1])' {}`},
	{names: "perl", letters: "eE", valued: "-I", example: `-e 'print $ARGV[0]' -- {}`},
	{names: "ruby", letters: "e", valued: "-I -r", example: `-e 'puts ARGV[0]' -- {}`},
	{names: "node nodejs bun", letters: "ep", words: "--eval --print", valued: "-r", example: `-e 'console.log(process.argv[1])' -- {}`},
	{names: "php", letters: "r", valued: "-d", example: `-r 'echo $argv[1];' -- {}`},
	{names: "pwsh powershell", words: "-c -command", example: `-File script.ps1 {}`},
	{names: "cmd", words: "/c /k"},
}

// checkScripts refuses {} in the text of a script, where a line such as "x; rm -r ~"
// would run as code. It looks at every word, since an interpreter may come after
// env, sudo, timeout or the like.
func checkScripts(args []string) error {
	for i, arg := range args {
		for _, in := range interpreters {
			if !in.isNamed(arg) || !slices.ContainsFunc(in.scripts(args[i+1:]), hasPlaceholder) {
				continue
			}
			refusal := cli.Usagef("the line would be part of the script of %s, and could run as code", filepath.Base(arg))
			if in.example == "" {
				return refusal.Hint("put the script in a file, and pass it {} as an argument")
			}
			return refusal.Hint("pass the line as an argument: %s %s", filepath.Base(arg), in.example)
		}
	}
	return nil
}

// isNamed takes python3.12 for python, and /bin/sh or sh.exe for sh.
func (in interpreter) isNamed(program string) bool {
	name := strings.TrimSuffix(strings.ToLower(filepath.Base(program)), ".exe")
	return listed(in.names, strings.TrimRight(name, "0123456789."))
}

// losesLine finds sh -c 'echo "$1"' {}, where the shell takes the line for the script's name.
func losesLine(args []string) bool {
	script := len(args) - 2
	if script < 1 || slices.IndexFunc(args, hasPlaceholder) != script+1 {
		return false
	}
	// ${1} is $1.
	text := strings.ReplaceAll(args[script], "${", "$")
	if strings.Contains(text, "$0") || !strings.Contains(text, "$1") && !strings.Contains(text, "$@") {
		return false
	}
	shell := slices.IndexFunc(args[:script], posixShell.isNamed)
	return shell >= 0 && slices.Contains(posixShell.scripts(args[shell+1:]), args[script])
}

// scripts returns those of the interpreter's arguments that are code.
func (in interpreter) scripts(args []string) (scripts []string) {
	isNext := false
	for i := 0; i < len(args); i++ {
		arg := args[i]
		option, _, hasValue := strings.Cut(arg, "=")
		switch {
		case listed(in.words, strings.ToLower(option)) && hasValue:
			scripts = append(scripts, arg)
		case listed(in.words, strings.ToLower(arg)) && in.letters == "":
			return args[i+1:] // these join all the rest into the script
		case listed(in.words, arg):
			isNext = true
		case listed(in.valued, arg):
			i++
		case arg == "--" && !isNext:
			return scripts
		case strings.HasPrefix(arg, "--"):
		case strings.HasPrefix(arg, "-") && strings.ContainsAny(arg, in.letters):
			scripts = append(scripts, arg) // the script may be attached, as in -e'print 1'
			isNext = isAlphanumeric(arg[1:])
			if in.takesValue(arg) {
				i++
			}
		case strings.HasPrefix(arg, "-"):
			if in.takesValue(arg) {
				i++
			}
		case isNext:
			scripts = append(scripts, arg)
			isNext = false
		case in.operands > 0:
			in.operands--
		default:
			return scripts // a script's file, or its first argument
		}
	}
	return scripts
}

// takesValue reports whether the last of a run of short options does, as in -euo pipefail.
func (in interpreter) takesValue(options string) bool {
	return listed(in.valued, "-"+options[len(options)-1:])
}

func isAlphanumeric(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
}

func listed(list, word string) bool { return slices.Contains(strings.Fields(list), word) }
