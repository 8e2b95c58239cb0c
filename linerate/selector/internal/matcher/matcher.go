// Package matcher finds what package regexp would, many times faster and
// without allocating.
package matcher

import (
	"errors"
	"fmt"
	"regexp"
	"regexp/syntax"
	"slices"
)

// A Matcher is a compiled regular expression. It is safe for concurrent use.
type Matcher struct {
	// CrossesLines is set if the expression has \n, or a dot after (?s).
	CrossesLines bool

	prefilter prefilter
	dfa       *dfa
	regexp    *regexp.Regexp // for what the dfa gives up on
}

// New compiles expr. Without wantKey, Find only reports whether there is a match.
func New(expr string, wantKey bool) (*Matcher, error) {
	if expr == "" {
		return nil, errors.New("the expression is empty, and would match every line")
	}
	tree, err := syntax.Parse(expr, syntax.Perl)
	if err != nil {
		return nil, explain(err)
	}
	prog, err := syntax.Compile(tree.Simplify())
	if err != nil {
		return nil, err
	}
	re, err := regexp.Compile(expr)
	if err != nil {
		return nil, err
	}
	crossesLines := slices.ContainsFunc(prog.Inst, func(inst syntax.Inst) bool {
		return inst.Op == syntax.InstRuneAny || inst.Op == syntax.InstRune1 && inst.Rune[0] == '\n'
	})
	m := &Matcher{CrossesLines: crossesLines, dfa: newDFA(prog, wantKey), regexp: re}
	// A dfa that knows where to start needs no help.
	if !m.dfa.anchored && len(m.dfa.prefix) < 2 {
		m.prefilter = newPrefilter(tree)
	}
	return m, nil
}

func explain(err error) error {
	bad, ok := errors.AsType[*syntax.Error](err)
	if !ok {
		return err
	}
	hint := `put \ before punctuation that stands for itself`
	switch bad.Code {
	case syntax.ErrInvalidPerlOp, syntax.ErrInvalidNamedCapture, syntax.ErrInvalidEscape:
		hint = "the syntax is RE2's, which has no lookaround or backreferences"
	case syntax.ErrMissingRepeatArgument:
		hint = `any text is .* and a plain * or + takes \ before it`
	}
	return fmt.Errorf("%s: %#q; %s", bad.Code, bad.Expr, hint)
}

// Find returns the first group of the first match, or else the whole match.
func (m *Matcher) Find(text []byte) (key []byte, ok bool) {
	if !m.prefilter.passes(text) {
		return nil, false
	}
	switch at, result := m.dfa.run(text); result {
	case found:
		return text[at.start:at.end], true
	case notFound:
		return nil, false
	}
	if !m.dfa.wantKey {
		return nil, m.regexp.Match(text)
	}
	return keyOf(m.regexp.FindSubmatch(text))
}

func keyOf(groups [][]byte) (key []byte, ok bool) {
	if groups == nil {
		return nil, false
	}
	if len(groups) > 1 && groups[1] != nil {
		return groups[1], true
	}
	return groups[0], true
}
