package main

import (
	"cmp"
	"slices"
	"sync/atomic"
	"time"

	"github.com/throttle/throttle/cmd/throttle/internal/cli"
	"github.com/throttle/throttle/cmd/throttle/internal/report"
	"github.com/throttle/throttle/linerate/selector"
	"github.com/throttle/throttle/linerate/timestamp"
)

// selectorFlags look inside a unit: a line, a record or a datagram's payload.
type selectorFlags struct {
	keys, passes  []string
	separator     string
	separatorUsed bool
}

// selectorWords are what a shell offers for a SELECTOR.
var selectorWords = []string{"field:", "json:", "logfmt:", "regex:", "line"}

func (o *selectorFlags) flags() cli.Flags {
	return cli.Flags{
		{Name: "key", Short: "k", Arg: "SELECTOR", Group: cli.Keys, Repeats: true, Set: cli.Texts(&o.keys), Offer: cli.Words(selectorWords...),
			Help: "limit each key on its own: field:N, json:PATH, logfmt:NAME, regex:RE or line"},
		{Name: "separator", Arg: "TEXT", Group: cli.Keys, Set: cli.Text(&o.separator),
			Help: "what parts the fields of field:N (blanks)"},
		{Name: "pass", Arg: "REGEX", Group: cli.Excess, Repeats: true, Set: cli.Texts(&o.passes),
			Help: "let matching units through first, uncharged"},
	}
}

// timeFlags say where a line has its own time.
type timeFlags struct {
	selector, format string
	slack            time.Duration
}

func (t *timeFlags) flags() cli.Flags {
	return cli.Flags{
		{Name: "time", Arg: "SELECTOR|auto", Group: cli.Times, Set: cli.Text(&t.selector), Offer: cli.Words(append([]string{"auto"}, selectorWords...)...),
			Help: "judge each line by its own timestamp"},
		{Name: "time-format", Arg: "FORMAT", Group: cli.Times, Needs: "time", Set: cli.Text(&t.format),
			Help: "its layout, such as '%d.%m.%Y %H:%M:%S'"},
		{Name: "time-slack", Arg: "TIME", Group: cli.Times, Needs: "time", Set: t.setSlack,
			Help: "how far out of order times may be (60s)"},
	}
}

func (t *timeFlags) setSlack(text string) error {
	err := cli.DurationOrZero(&t.slack)(text)
	t.slack = cmp.Or(t.slack, -1) // zero stands for the default, and a negative slack for none
	return err
}

// selectorTrial is how many units a selector may miss before the user is told.
const selectorTrial = 1000

// A trial says so, once, if a flag finds nothing in the first units.
type trial struct {
	complaint string
	over      atomic.Bool
	misses    atomic.Int64
}

func (t *trial) record(found bool) {
	switch {
	case t.over.Load():
	case found:
		t.over.Store(true)
	case t.misses.Add(1) == selectorTrial:
		t.end()
	}
}

// end is for an input that is shorter than the trial. A nil trial has nothing to say.
func (t *trial) end() {
	if t != nil && t.misses.Load() > 0 && !t.over.Swap(true) {
		report.Notice("%s", t.complaint)
	}
}

// keySelector returns the function that --key names, which finds a key in a
// line or a payload, and its trial. Both are nil without the flag.
func (o *selectorFlags) keySelector() (func(unit []byte) []byte, *trial, error) {
	if len(o.keys) == 0 {
		return nil, nil, nil
	}
	if len(o.keys) > 1 {
		return nil, nil, cli.Usagef("--key is given twice")
	}
	s, err := selector.Parse(o.keys[0], o.separator)
	if err != nil {
		return nil, nil, cli.Usagef("--key: %w", err)
	}
	o.separatorUsed = o.separatorUsed || s.UsesSeparator()
	t := &trial{complaint: "--key " + o.keys[0] + " matches nothing so far: whatever lacks the key shares one limit"}
	return func(unit []byte) []byte {
		key, found := s.Select(unit)
		t.record(found)
		return key
	}, t, nil
}

// timeSelector returns the function that --time names, or nil.
func (o *selectorFlags) timeSelector(t timeFlags) (func(unit []byte) (unixNanos int64, ok bool), error) {
	if t.selector == "" {
		return nil, nil
	}
	var where *selector.Selector
	if t.selector != "auto" {
		var err error
		if where, err = selector.Parse(t.selector, o.separator); err != nil {
			return nil, cli.Usagef("--time: %w", err).Hint("--time auto finds the usual timestamps by itself")
		}
		o.separatorUsed = o.separatorUsed || where.UsesSeparator()
	}
	parser, err := timestamp.NewParser(where, t.format)
	if err != nil {
		return nil, cli.Usagef("--time-format: %w", err)
	}
	return parser.Time, nil
}

// checkSeparator is for after the selectors have been made.
func (o *selectorFlags) checkSeparator() error {
	if o.separator != "" && !o.separatorUsed {
		return cli.Usagef("--separator means nothing without a field:N selector")
	}
	return nil
}

// matcher reports whether any of a flag's regular expressions matches. It is nil if there are none.
func matcher(flag string, expressions ...string) (func(unit []byte) bool, error) {
	var patterns []*selector.Pattern
	for _, expression := range expressions {
		if expression == "" {
			continue
		}
		pattern, err := selector.Compile(expression)
		if err != nil {
			return nil, cli.Usagef("--%s: %w", flag, err)
		}
		patterns = append(patterns, pattern)
	}
	switch len(patterns) {
	case 0:
		return nil, nil
	case 1:
		return patterns[0].Match, nil
	}
	return func(unit []byte) bool {
		return slices.ContainsFunc(patterns, func(p *selector.Pattern) bool { return p.Match(unit) })
	}, nil
}
