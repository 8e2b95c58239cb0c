package cli

import (
	"errors"
	"fmt"
	"strings"
	"testing"
)

type testOptions struct {
	Parsed
	names []string
	mode  string
	quiet bool
}

func (o *testOptions) Flags() Flags {
	return Flags{
		{Name: "quiet", Short: "q", Group: Reports, Excludes: []string{"mode"}, Set: Bool(&o.quiet), Help: "say nothing"},
		{Name: "name", Arg: "TEXT", Group: Keys, Repeats: true, Set: Texts(&o.names), Help: strings.Repeat("long words ", 20)},
		{Name: "mode", Arg: "MODE", Bare: "on", Group: Keys, Needs: "name", Set: Choice(&o.mode, "on", "off"), Offer: Words("on", "off"), Help: "how"},
	}
}

func (*testOptions) Run([]string) error { return nil }

var testProgram = Program{
	Pipe:     &Command{Common: []string{"quiet"}, New: func() Options { return new(testOptions) }},
	Commands: []*Command{{Name: "exec", RunsProgram: true, New: func() Options { return new(testOptions) }}},
}

func TestParse(t *testing.T) {
	for args, want := range map[string]string{
		"--name a --name b --name a x":  "[a b]  [x] ",
		"--name a --mode x --mode off":  "[a] on [x --mode off] ",
		"--name a -- x --mode off":      "[a]  [x --mode off] ",
		"--name a --mode off":           `"off" after --mode is not taken as its value`,
		"--name a --mode --mode=off":    "--mode: given twice",
		"--mode":                        "--mode means nothing without --name",
		"--name a --mode -q":            "--quiet and --mode contradict each other",
		"--name a --mode --quiet=false": "[a] on [] ",
		"--name=":                       "--name: the value is empty",
	} {
		o, operands, err := testProgram.Parse(testProgram.Find("exec"), strings.Fields(args))
		got := fmt.Sprint(err)
		if options, ok := o.(*testOptions); ok && err == nil {
			got = fmt.Sprintf("%v %s %v ", options.names, options.mode, operands)
		}
		if !strings.HasPrefix(got, want) {
			t.Errorf("%s: got %q, want %q", args, got, want)
		}
	}
}

func TestHelpPutsCommonFlagsFirstAndFitsATerminal(t *testing.T) {
	help := testProgram.Help(testProgram.Pipe)
	if strings.Count(help, "--quiet") != 1 || strings.Index(help, "--quiet") > strings.Index(help, "--name") {
		t.Errorf("--quiet is not first, and only there:\n%s", help)
	}
	for line := range strings.SplitSeq(help, "\n") {
		if len(line) > helpWidth {
			t.Errorf("too long: %q", line)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add("-q --name a --mode off -- x")
	f.Fuzz(func(t *testing.T, args string) {
		for _, c := range testProgram.All() {
			_, _, err := testProgram.Parse(c, strings.Split(args, " "))
			if failure, ok := errors.AsType[*Failure](err); err != nil && (!ok || failure.Status != ExitUsage) {
				t.Errorf("%v is no usage error", err)
			}
		}
	})
}
