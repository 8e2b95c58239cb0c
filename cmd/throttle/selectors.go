package main

import (
	"sync/atomic"

	"github.com/throttle/throttle/linerate/selector"
	"github.com/throttle/throttle/linerate/timestamp"
)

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
		notice("%s", t.complaint)
	}
}

// keySelector returns the function that --key names, which finds a key in a
// line or a payload, and its trial. Both are nil without the flag.
func (o *options) keySelector() (func(unit []byte) []byte, *trial, error) {
	if o.key == "" {
		return nil, nil, nil
	}
	s, err := selector.Parse(o.key, o.separator)
	if err != nil {
		return nil, nil, usagef("--key: %w", err)
	}
	o.separatorUsed = o.separatorUsed || s.UsesSeparator()
	t := &trial{complaint: "--key " + o.key + " matches nothing so far: whatever lacks the key shares one limit"}
	return func(unit []byte) []byte {
		key, found := s.Select(unit)
		t.record(found)
		return key
	}, t, nil
}

// timeSelector returns the function that --time names, or nil.
func (o *options) timeSelector() (func(unit []byte) (unixNanos int64, ok bool), error) {
	if o.time == "" {
		return nil, nil
	}
	var where *selector.Selector
	if o.time != "auto" {
		var err error
		if where, err = selector.Parse(o.time, o.separator); err != nil {
			return nil, usagef("--time: %w", err).hint("--time auto finds the usual timestamps by itself")
		}
		o.separatorUsed = o.separatorUsed || where.UsesSeparator()
	}
	parser, err := timestamp.NewParser(where, o.timeFormat)
	if err != nil {
		return nil, usagef("--time-format: %w", err)
	}
	return parser.Time, nil
}

// checkSeparator is for after the selectors have been made.
func (o *options) checkSeparator() error {
	if o.given("separator") && !o.separatorUsed {
		return usagef("--separator means nothing without a field:N selector")
	}
	return nil
}

// matcher compiles the regular expression of a flag, or returns nil if there is none.
func matcher(flag, expression string) (func(unit []byte) bool, error) {
	if expression == "" {
		return nil, nil
	}
	pattern, err := selector.Compile(expression)
	if err != nil {
		return nil, usagef("--%s: %w", flag, err)
	}
	return pattern.Match, nil
}
