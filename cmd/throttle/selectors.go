package main

import (
	"slices"
	"sync/atomic"

	"github.com/throttle/throttle/cmd/throttle/internal/cli"
	"github.com/throttle/throttle/cmd/throttle/internal/report"
	"github.com/throttle/throttle/linerate/selector"
)

// selectorFlags look inside a unit: a line, a record or a datagram's payload.
type selectorFlags struct {
	keys, passes    []string
	separator, cost string
	csv             bool
	readsTables     bool // set by a command that takes csv:

	// The compile methods set these. Each stays nil without its flag.
	key      *selector.Selector
	keyParts []keyPart
	costOf   func(unit []byte) (int64, error)
	pass     func(unit []byte) bool
	table    *selector.Table
	parsed   []*selector.Selector
	trials   []*trial
}

// A keyPart is one --key.
type keyPart struct {
	*selector.Selector
	trial *trial
}

// selectorWords are what a shell offers for a SELECTOR.
var selectorWords = []string{"field:", "json:", "logfmt:", "csv:", "regex:", "host", "pattern", "line"}

func (o *selectorFlags) flags() cli.Flags {
	return cli.Flags{
		{Name: "key", Short: "k", Arg: "SELECTOR", Group: cli.Keys, Repeats: true, Set: cli.Texts(&o.keys), Offer: cli.Words(append([]string{"ip", "prefix:"}, selectorWords...)...),
			Help: "limit each key on its own: field:N, json:PATH, logfmt:NAME, csv:NAME, regex:RE, host, ip, prefix:24,48, pattern or line; several make one key"},
		{Name: "separator", Arg: "TEXT", Group: cli.Keys, Set: cli.Text(&o.separator),
			Help: "what separates the fields of field:N (blanks), or the cells of CSV"},
		{Name: "pass", Arg: "REGEX", Group: cli.Excess, Repeats: true, Set: cli.Texts(&o.passes),
			Help: "let matching units through first, uncharged"},
	}
}

func (o *selectorFlags) costFlag() cli.Flag {
	return cli.Flag{Name: "cost", Arg: "SELECTOR", Group: cli.Keys, Set: cli.Text(&o.cost), Offer: cli.Words(selectorWords...),
		Help: "where a line has its weight, for a limit such as '90k tokens/min'"}
}

// trialLength is how many units a flag may find nothing in before the user is told.
const trialLength = 1000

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
	case t.misses.Add(1) == trialLength:
		t.complain()
	}
}

func (t *trial) complain() {
	if t.misses.Load() > 0 && !t.over.Swap(true) {
		report.Notice("%s", t.complaint)
	}
}

func (o *selectorFlags) newTrial(complaint string) *trial {
	t := &trial{complaint: complaint}
	o.trials = append(o.trials, t)
	return t
}

// endTrials is for an input that is shorter than a trial.
func (o *selectorFlags) endTrials() {
	for _, t := range o.trials {
		t.complain()
	}
}

// parse reads the selector of a flag.
func (o *selectorFlags) parse(flag, spec string) (*selector.Selector, error) {
	s, err := selector.Parse(spec, o.separator)
	if err != nil {
		return nil, cli.Usagef("--%s: %w", flag, err)
	}
	if s.IsColumn() && !o.readsTables {
		return nil, cli.Usagef("--%s %s: only a pipe reads CSV", flag, spec).Hint("for plain values between commas, use field:N with --separator ,")
	}
	o.parsed = append(o.parsed, s)
	return s, nil
}

// compileKey makes one key of the given values of --key.
func (o *selectorFlags) compileKey(specs []string) error {
	var parts []*selector.Selector
	for _, spec := range specs {
		s, err := o.parse("key", spec)
		if err != nil {
			return err
		}
		parts = append(parts, s)
		o.keyParts = append(o.keyParts, keyPart{s, o.newTrial("--key " + spec + " matches nothing so far: whatever lacks the key shares one limit")})
	}
	if parts != nil {
		o.key = selector.Join(parts...)
	}
	return nil
}

// keyFunc returns the function that finds a unit's key, or nil. A buffered one
// does not allocate, but is for one goroutine at a time.
func (o *selectorFlags) keyFunc(buffered bool) func(unit []byte) []byte {
	if o.key == nil {
		return nil
	}
	pick := o.key.Select
	if buffered {
		pick = o.key.Func()
	}
	return func(unit []byte) []byte {
		for _, part := range o.keyParts {
			if !part.trial.over.Load() {
				_, found := part.Select(unit)
				part.trial.record(found)
			}
		}
		key, _ := pick(unit)
		return key
	}
}

func (o *selectorFlags) compileCost() error {
	if o.cost == "" {
		return nil
	}
	s, err := o.parse("cost", o.cost)
	if err == nil {
		o.costOf = s.Cost
	}
	return err
}

// compileTable makes the CSV table that --csv or a csv: selector asks for. It is
// for after every selector has been parsed.
func (o *selectorFlags) compileTable() (err error) {
	if !o.csv && !slices.ContainsFunc(o.parsed, (*selector.Selector).IsColumn) {
		if o.separator != "" && !slices.ContainsFunc(o.parsed, (*selector.Selector).UsesSeparator) {
			return cli.Usagef("--separator means nothing without a field:N selector or CSV")
		}
		return nil
	}
	if o.table, err = selector.NewTable(o.separator, o.parsed...); err != nil {
		return cli.Usagef("--separator: %w", err)
	}
	o.table.OnGuess, o.table.OnRival = noteGuessedHeader, noteRivalHeader
	return nil
}

func noteGuessedHeader(header string, title int) {
	var above string
	if title > 0 {
		above = ", and the " + report.Plural(int64(title), "row") + " above it for a title"
	}
	report.Notice("taking %s for the header%s; if that is wrong, name a column with csv:NAME, or give --separator; "+
		"if there is no header, use field:N with --separator in place of CSV", header, above)
}

func noteRivalHeader(header, rival string) {
	report.Notice("taking %s for the header, and %s for a row of data; if that is wrong, remove the title; "+
		"if it is right, spell the column as the header does", header, rival)
}

func (o *selectorFlags) compilePass() error {
	if len(o.passes) == 0 {
		return nil
	}
	re, err := selector.Compile(o.passes...)
	if err != nil {
		return cli.Usagef("--pass: %w", err)
	}
	o.pass = re.Match
	return nil
}
