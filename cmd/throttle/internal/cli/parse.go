package cli

import (
	"errors"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/pflag"
)

// Parsed records which flags were on the command line.
type Parsed struct {
	values        map[string][]string // by flag, as typed
	off           map[string]bool
	help, version bool
}

func (p *Parsed) parsed() *Parsed { return p }

// Given reports whether any of the named flags was on the command line. A switch
// that is turned off, as in --csv=false, was not. A name may have a value after
// it, as in "speed max".
func (p *Parsed) Given(flags ...string) bool {
	return slices.ContainsFunc(flags, func(flag string) bool {
		name, want, hasValue := strings.Cut(flag, " ")
		return !p.off[name] && slices.ContainsFunc(p.values[name], func(value string) bool {
			return !hasValue || strings.EqualFold(value, want)
		})
	})
}

// Parse reads c's flags from args into new options.
func (p *Program) Parse(c *Command, args []string) (o Options, operands []string, err error) {
	o = c.New()
	table := tableOf(o)
	parsed := o.parsed()
	parsed.values, parsed.off = map[string][]string{}, map[string]bool{}

	set := pflag.NewFlagSet(c.Title(), pflag.ContinueOnError)
	set.SetOutput(io.Discard)
	set.SetInterspersed(!c.RunsProgram)
	for _, f := range table {
		set.FuncP(f.Name, f.Short, "", func(value string) error { return parsed.set(f, value) })
		set.Lookup(f.Name).NoOptDefVal = f.Bare
		if f.Arg == "" {
			set.Lookup(f.Name).NoOptDefVal = "true"
		}
	}
	if err := set.Parse(args); err != nil {
		return nil, nil, p.explainFlagError(c, err)
	}
	if parsed.help || parsed.version {
		return o, nil, nil
	}
	ours := args
	if c.RunsProgram {
		ours = args[:min(len(args), len(args)-set.NArg()+1)]
	}
	return o, set.Args(), parsed.check(table, ours)
}

func (p *Parsed) set(f Flag, value string) error {
	earlier := p.values[f.Name]
	switch {
	case slices.Contains(earlier, value):
		return nil // saying it twice changes nothing
	case len(earlier) > 0 && !f.Repeats:
		return Usagef("given twice, with different values").Hint("keep one; only limits, --key and --pass repeat")
	}
	p.values[f.Name] = append(earlier, value)
	if on, err := strconv.ParseBool(value); f.Arg == "" && err == nil && !on {
		p.off[f.Name] = true
	}
	return f.Set(value)
}

// check refuses flags that would be ignored.
func (p *Parsed) check(table Flags, args []string) error {
	for _, f := range table {
		if !p.Given(f.Name) {
			continue
		}
		if f.Needs != "" && !p.Given(f.Needs) {
			return Usagef("--%s means nothing without --%s", f.Name, f.Needs).Hint("%s", f.Why)
		}
		for _, other := range f.Excludes {
			if p.Given(other) {
				return Usagef("--%s and --%s contradict each other", f.Name, other).Hint("%s", f.Why)
			}
		}
		if value := strandedValue(f, args); value != "" {
			return Usagef("%q after --%s is not taken as its value", value, f.Name).Hint("write --%s=%s", f.Name, value)
		}
	}
	return nil
}

// strandedValue finds the "oldest" of "--drop oldest", unless it is a file.
func strandedValue(f Flag, args []string) string {
	if f.Bare == "" {
		return ""
	}
	for i, arg := range args[1:] {
		if slices.Contains(f.names(), args[i]) && slices.Contains(f.Offer.Words, arg) {
			if _, err := os.Stat(arg); err != nil {
				return arg
			}
		}
	}
	return ""
}

func (p *Program) explainFlagError(c *Command, err error) error {
	if invalid, ok := errors.AsType[*pflag.InvalidValueError](err); ok {
		failure := Usagef("--%s: %w", invalid.GetFlag().Name, invalid.Unwrap())
		if inner, ok := errors.AsType[*Failure](invalid.Unwrap()); ok {
			failure.Advice = inner.Advice
		}
		return failure
	}
	unknown, ok := errors.AsType[*pflag.NotExistError](err)
	if !ok {
		return Usage(err).Hint("see %s --help", c.Title())
	}
	typed := unknown.GetSpecifiedName()
	var others []string
	for _, other := range p.commandsWith(typed) {
		others = append(others, other.noun())
	}
	if len(others) > 0 {
		dashes := "--"[:min(len(typed), 2)]
		return Usagef("%s%s does not apply to %s", dashes, typed, c.noun()).
			Hint("it is for %s; usage: %s %s", strings.Join(others, ", "), c.Title(), c.Usage)
	}
	if meant := likelyFlag(c.Flags(), typed); meant != "" {
		return Usage(err).Hint("did you mean --%s?", meant)
	}
	return Usage(err).Hint("see %s --help", c.Title())
}

// likelyFlag guesses which flag an unknown name stands for.
func likelyFlag(table Flags, typed string) string {
	// What users of pv, xargs and GNU parallel type.
	borrowed := map[string]string{
		"L": "rate", "rate-limit": "rate", "limit": "rate", "line-mode": "lines", "0": "null", "s": "size",
		"P": "jobs", "max-procs": "jobs", "joblog": "resume", "i": "replace", "pipe": "stdin", "colsep": "separator",
		"u": "line-buffer", "ungroup": "line-buffer", "lb": "line-buffer",
	}
	if table.Has(borrowed[typed]) {
		return borrowed[typed]
	}
	for _, f := range table {
		if len(typed) > 2 && strings.HasPrefix(f.Name, typed[:min(len(typed), 4)]) {
			return f.Name
		}
	}
	return ""
}
