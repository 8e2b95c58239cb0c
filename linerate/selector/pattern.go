package selector

import (
	"errors"
	"fmt"
	"regexp"
	"regexp/syntax"
	"slices"
)

// A Pattern is a regular expression in the syntax of package regexp.
//
// Like grep, it looks at each line of a unit in turn, so ^ and $ match at the
// ends of every line, CRLF or not. A pattern that asks to cross lines, with \n
// or with a dot after (?s), looks at the unit as a whole.
type Pattern struct {
	sieve        sieve
	machine      *machine
	regexp       *regexp.Regexp // for what the machine gives up on
	crossesLines bool
}

// Compile returns the Pattern that expr spells.
func Compile(expr string) (*Pattern, error) {
	p, err := compile(expr, false)
	if err != nil {
		return nil, fmt.Errorf("bad pattern %#q: %w", expr, err)
	}
	return p, nil
}

func compile(expr string, wantKey bool) (*Pattern, error) {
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
	p := &Pattern{machine: newMachine(prog, wantKey), regexp: re, crossesLines: crossesLines}
	// A machine that knows where to start needs no help.
	if !p.machine.anchored && len(p.machine.prefix) < 2 {
		p.sieve = newSieve(tree)
	}
	return p, nil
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

// Match reports whether the unit has a match.
func (p *Pattern) Match(unit []byte) bool {
	_, ok := p.pick(trim(unit))
	return ok
}

// String returns the pattern as it was spelt.
func (p *Pattern) String() string { return p.regexp.String() }

func (p *Pattern) pick(text []byte) (key []byte, ok bool) {
	if p.crossesLines {
		return p.search(text)
	}
	for more := true; more && !ok; {
		var line []byte
		line, text, more = cutLine(text)
		key, ok = p.search(line)
	}
	return key, ok
}

func (p *Pattern) search(text []byte) (key []byte, ok bool) {
	if !p.sieve.passes(text) {
		return nil, false
	}
	switch at, result := p.machine.run(text); result {
	case found:
		return text[at.start:at.end], true
	case notFound:
		return nil, false
	}
	if !p.machine.wantKey {
		return nil, p.regexp.Match(text)
	}
	return keyOf(p.regexp.FindSubmatch(text))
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
