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
	keys, passes []string
	separator    string

	readsTables bool // set by a command that takes csv:
	isTable     bool
	parsed      []*selector.Selector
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

// costFlags say where a unit has its cost in tokens.
type costFlags struct{ selector string }

func (c *costFlags) flags() cli.Flags {
	return cli.Flags{
		{Name: "cost", Arg: "SELECTOR", Group: cli.Keys, Set: cli.Text(&c.selector), Offer: cli.Words(selectorWords...),
			Help: "where a line has its weight, for a limit such as '90k tokens/min'"},
	}
}

// trialLength is how many units a flag may find nothing in before the user is told.
const trialLength = 1000

// A trial says so, once, if a flag finds nothing in the first units.
type trial struct {
	complaint string
	over      atomic.Bool
	misses    atomic.Int64
	next      *trial // of the same flag, given again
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

// end is for an input that is shorter than the trial. A nil trial has nothing to say.
func (t *trial) end() {
	for ; t != nil; t = t.next {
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

// A keyFinder finds the key that the --key flags make together.
type keyFinder struct {
	whole *selector.Selector
	parts []*selector.Selector
	trial *trial // of the first part, which leads to the others'
}

// keyFinder returns nil without --key.
func (o *selectorFlags) keyFinder() (*keyFinder, error) {
	if len(o.keys) == 0 {
		return nil, nil
	}
	k := &keyFinder{}
	link := &k.trial
	for _, spec := range o.keys {
		s, err := o.parse("key", spec)
		if err != nil {
			return nil, err
		}
		k.parts = append(k.parts, s)
		*link = &trial{complaint: "--key " + spec + " matches nothing so far: whatever lacks the key shares one limit"}
		link = &(*link).next
	}
	k.whole = selector.Join(k.parts...)
	return k, nil
}

// find is safe for concurrent use.
func (k *keyFinder) find(unit []byte) []byte {
	k.try(unit)
	key, _ := k.whole.Select(unit)
	return key
}

// buffered returns a find that does not allocate, for one goroutine at a time.
func (k *keyFinder) buffered() func(unit []byte) []byte {
	pick, onTrial := k.whole.Func(), true
	return func(unit []byte) []byte {
		if onTrial {
			onTrial = k.try(unit)
		}
		key, _ := pick(unit)
		return key
	}
}

// try shows a unit to the parts that are still on trial, and reports whether there were any.
func (k *keyFinder) try(unit []byte) (onTrial bool) {
	for i, t := 0, k.trial; t != nil; i, t = i+1, t.next {
		if !t.over.Load() {
			_, found := k.parts[i].Select(unit)
			t.record(found)
			onTrial = true
		}
	}
	return onTrial
}

// keySelector returns the function that --key names, which finds a key in a
// line or a payload, and its trial. Both are nil without the flag.
func (o *selectorFlags) keySelector() (func(unit []byte) []byte, *trial, error) {
	k, err := o.keyFinder()
	if k == nil {
		return nil, nil, err
	}
	return k.find, k.trial, nil
}

// costSelector returns the function that --cost names, or nil.
func (o *selectorFlags) costSelector(c costFlags) (func(unit []byte) (int64, error), error) {
	if c.selector == "" {
		return nil, nil
	}
	s, err := o.parse("cost", c.selector)
	if err != nil {
		return nil, err
	}
	return s.Cost, nil
}

// table returns the CSV table that --csv or a csv: selector asks for, or nil. It
// is for after the selectors have been made.
func (o *selectorFlags) table(csv bool) (*selector.Table, error) {
	if o.isTable = csv || slices.ContainsFunc(o.parsed, (*selector.Selector).IsColumn); !o.isTable {
		return nil, o.checkSeparator()
	}
	table, err := selector.NewTable(o.separator, o.parsed...)
	if err != nil {
		return nil, cli.Usagef("--separator: %w", err)
	}
	table.OnGuess = noteGuessedHeader
	return table, nil
}

func noteGuessedHeader(header string, title int) {
	doubt := "though the rows below it are wider"
	if title > 0 {
		doubt = "and the " + report.Plural(int64(title), "row") + " above it for a title, which passes uncounted"
	}
	report.Notice("taking %s for the header, %s; if that is wrong, name a column with csv:NAME, or give --separator", header, doubt)
}

// checkSeparator is for after the selectors have been made.
func (o *selectorFlags) checkSeparator() error {
	if o.separator != "" && !slices.ContainsFunc(o.parsed, (*selector.Selector).UsesSeparator) {
		return cli.Usagef("--separator means nothing without a field:N selector or CSV")
	}
	return nil
}

// passMatcher reports whether any --pass matches. It is nil if there is none.
func (o *selectorFlags) passMatcher() (func(unit []byte) bool, error) {
	re, err := compile("pass", o.passes...)
	if re == nil {
		return nil, err
	}
	return re.Match, nil
}

// compile joins a flag's regular expressions. It returns nil if there are none.
func compile(flag string, expressions ...string) (*selector.Regexp, error) {
	expressions = slices.DeleteFunc(slices.Clone(expressions), func(e string) bool { return e == "" })
	if len(expressions) == 0 {
		return nil, nil
	}
	re, err := selector.Compile(expressions...)
	if err != nil {
		return nil, cli.Usagef("--%s: %w", flag, err)
	}
	return re, nil
}
