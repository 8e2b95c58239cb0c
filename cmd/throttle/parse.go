package main

import (
	"cmp"
	"errors"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/throttle/throttle/linerate"
)

// parseFlags knows every flag, so that one of another command gets a better
// answer than "unknown".
func parseFlags(c *command, args []string) (o *options, operands []string, err error) {
	o = &options{count: 1, speed: 1, loop: 1, timeSlack: linerate.DefaultTimeSlack}
	o.flags = pflag.NewFlagSet(c.title(), pflag.ContinueOnError)
	o.flags.SetOutput(io.Discard)
	o.flags.SetInterspersed(!c.runsProgram)
	for _, f := range flagTable {
		flag := o.flags.VarPF(f.value(o), f.name, f.short, "")
		if flag.NoOptDefVal = f.bare; f.arg == "" {
			flag.NoOptDefVal = "true"
		}
	}
	if err := o.flags.Parse(args); err != nil {
		return nil, nil, explainFlagError(c, err)
	}
	if o.help || o.version {
		return o, nil, nil
	}
	for _, f := range flagTable {
		switch {
		case !o.given(f.name):
		case f.in&c.kind == 0:
			return nil, nil, usagef("--%s does not apply to %s", f.name, cmp.Or(c.name, "a pipe")).hint("it is for %s", usersOf(f))
		case f.needs != "" && !o.given(f.needs):
			return nil, nil, usagef("--%s means nothing without --%s", f.name, f.needs)
		case f.bare != "":
			if value := strandedValue(f, args); value != "" {
				return nil, nil, usagef("%q after --%s is not taken as its value", value, f.name).hint("write --%s=%s", f.name, value)
			}
		}
	}
	return o, o.flags.Args(), nil
}

func usersOf(f flagRow) string {
	var titles []string
	for _, c := range commands {
		if f.in&c.kind != 0 {
			titles = append(titles, "'"+c.title()+" ...'")
		}
	}
	return strings.Join(titles, ", ")
}

// strandedValue finds the "oldest" of "--drop oldest", unless it is a file.
func strandedValue(f flagRow, args []string) string {
	for i, arg := range args[1:] {
		if (args[i] == "--"+f.name || f.short != "" && args[i] == "-"+f.short) && slices.Contains(f.choices, arg) {
			if _, err := os.Stat(arg); err != nil {
				return arg
			}
		}
	}
	return ""
}

// borrowedFlags are what users of other tools type.
var borrowedFlags = map[string]string{"L": "rate", "rate-limit": "rate", "limit": "rate", "line-mode": "lines", "0": "null", "s": "size"}

func explainFlagError(c *command, err error) error {
	if invalid, ok := errors.AsType[*pflag.InvalidValueError](err); ok {
		return usagef("--%s: %w", invalid.GetFlag().Name, invalid.Unwrap())
	}
	if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok {
		typed := unknown.GetSpecifiedName()
		for _, f := range c.flags() {
			if f.name == borrowedFlags[typed] || len(typed) > 2 && strings.HasPrefix(f.name, typed[:min(len(typed), 4)]) {
				return usage(err).hint("did you mean --%s?", f.name)
			}
		}
	}
	return usage(err).hint("see %s --help", c.title())
}
