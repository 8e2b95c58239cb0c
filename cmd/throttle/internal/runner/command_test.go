package runner

import (
	"os"
	"strings"
	"testing"

	"github.com/throttle/throttle/linerate/selector"
)

// expand returns the arguments that follow the program, or the error.
func expand(command string, syntax Syntax, line string) string {
	syntax.Selector = func(spec string) (*selector.Selector, error) { return selector.Parse(spec, "") }
	c, err := NewCommand(append([]string{os.Args[0]}, strings.Split(command, "|")...), syntax)
	if err != nil {
		return err.Error()
	}
	args, err := c.arguments([]byte(line))
	if err != nil {
		return err.Error()
	}
	return strings.Join(args[1:], "|")
}

func TestPlaceholders(t *testing.T) {
	const runsAsCode = "the line would be part of the script of sh, and could run as code"
	for _, c := range []struct {
		command    string
		syntax     Syntax
		line, want string
	}{
		{command: "-v", line: "a b", want: "-v|a b"},
		{command: "{field:2}/{FIELD:1}|{}", line: "a b", want: "b/a|a b"},
		{command: `{"id":{json:id}}`, line: `{"id":7}`, want: `{"id":7}`},
		{command: "{json:a}{json:b}", line: `{"a":"{json:b}{}","b":"$1"}`, want: "{json:b}{}$1"},
		{command: "{logfmt:who}", line: `who="a b" n=1`, want: "a b"},
		{command: "{json: .a}", line: "x", want: "{json: .a}|x"},
		{command: "x{3}|{}", line: "a", want: "x{3}|a"},
		{command: "${1}${#}", line: "a", want: "${1}${#}|a"},
		{command: "{}{1}{json:a}|<@>", syntax: Syntax{Replace: "@"}, line: "@", want: "{}{1}{json:a}|<@>"},
		{command: "sh|-c|jq {}|sh|@", syntax: Syntax{Replace: "@"}, line: "a", want: "sh|-c|jq {}|sh|a"},
		{command: "-v", syntax: Syntax{Stdin: true}, line: "a", want: "-v"},
		{command: "{field:1}", syntax: Syntax{Stdin: true}, line: "a " + strings.Repeat("x", maxArgument), want: "a"},

		{command: "{json:id}", line: `{"name":7}`, want: "it has no json:id"},
		{command: "{json:id}", line: `{"id":"\u0000"}`, want: "its json:id has a NUL byte, which an argument cannot hold"},
		{command: "-{}", line: strings.Repeat("x", maxArgument), want: errArgumentTooLong.Error()},
		{command: "sh|-c|echo {json:id}", want: runsAsCode},
		{command: "sh|-c|echo @", syntax: Syntax{Replace: "@"}, want: runsAsCode},
	} {
		if got := expand(c.command, c.syntax, c.line); got != c.want {
			t.Errorf("%s on %.40q: got %.100q, want %q", c.command, c.line, got, c.want)
		}
	}
}

func TestThePlaceholdersOfParallelAreRefused(t *testing.T) {
	for foreign := range strings.FieldsSeq("{1} {12} {.} {/} {//} {/.} {#} {%} {2.}") {
		if got, want := expand("out/"+foreign+".txt", Syntax{}, "a"), foreign+" is a placeholder of GNU parallel, and would be passed on as text"; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestBatchFilesAreKnownHoweverTheyAreSpelt(t *testing.T) {
	for path, want := range map[string]bool{"a.bat": true, "npm.CMD": true, "a.cmd. ": true, "cmd.exe": false, "bat": false} {
		if isBatchFile(path) != want {
			t.Errorf("%q: want %t", path, want)
		}
	}
}

func FuzzCommand(f *testing.F) {
	f.Add("a{json:b}{}|{field:2}", `{"b":1} c`)
	f.Fuzz(func(t *testing.T, command, line string) {
		got := expand(command, Syntax{Replace: "@"}, line)
		if strings.Contains(got, "@") && !strings.Contains(line, "@") {
			t.Errorf("a placeholder is left in %q", got)
		}
		expand(command, Syntax{}, line)
	})
}
