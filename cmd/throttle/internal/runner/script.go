package runner

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"unicode"
)

// A ScriptError refuses {} in the text of a script, where a line such as
// "x; rm -r ~" would run as code.
type ScriptError struct {
	Interpreter string
	// Example is arguments that pass it the line as data. It may be empty.
	Example string
}

func (e *ScriptError) Error() string {
	return fmt.Sprintf("the line would be part of the script of %s, and could run as code", e.Interpreter)
}

// An interpreter is a program that takes a script on its command line.
type interpreter struct {
	names    string
	letters  string // the short options after which the script comes
	words    string // the long ones
	valued   string // the options that take a value of their own
	operands int    // how many may come before the script, as in su USER -c
	example  string
}

var interpreters = []interpreter{
	{names: "sh bash dash ash ksh mksh zsh yash", letters: "c", valued: "-o +o -O +O --rcfile --init-file", example: `-c 'echo "$1"' sh {}`},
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

// checkScripts looks at every word, since an interpreter may come after env,
// sudo, timeout or the like.
func checkScripts(args []string) error {
	for i, arg := range args {
		// python3.12 and sh.exe are python and sh.
		name := strings.TrimRight(strings.TrimSuffix(strings.ToLower(filepath.Base(arg)), ".exe"), "0123456789.")
		for _, in := range interpreters {
			if listed(in.names, name) && slices.ContainsFunc(in.scripts(args[i+1:]), hasPlaceholder) {
				return &ScriptError{Interpreter: filepath.Base(arg), Example: in.example}
			}
		}
	}
	return nil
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
			isNext = isLetters(arg[1:])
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

func isLetters(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
}

func listed(list, word string) bool { return slices.Contains(strings.Fields(list), word) }
