package matcher

import (
	"fmt"
	"regexp/syntax"
	"slices"
	"sync/atomic"
)

// addEdge works out and remembers where a class of runes leads from s. It
// returns nil if the dfa has outgrown its limits.
func (m *dfa) addEdge(s *state, class int) *edge {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.room <= 0 {
		return nil
	}
	st := step{prog: m.prog, rune: endOfText, seen: make([]bool, len(m.prog.Inst))}
	if class < len(m.classes) {
		st.rune = m.classes[class]
	}
	st.context = syntax.EmptyOpContext(s.before, st.rune)
	for i, pc := range s.threads {
		st.follow(pc, move{from: i})
	}
	if s.seeking {
		st.follow(uint32(m.prog.Start), move{from: -1})
	}
	m.room -= 2*len(st.moves) + 8

	e := &edge{match: st.match}
	if m.wantKey && !st.keepsSpans() {
		if e.moves = st.moves; len(e.moves) > maxThreads {
			m.room = 0
			return nil
		}
	}
	seeking := s.seeking && st.match == nil && !m.anchored
	if st.rune != endOfText && (seeking || st.threads != nil) {
		e.to = m.state(st.threads, m.representative(st.rune), seeking)
	}
	if e.to == s && e.moves == nil && e.match == nil {
		e = &s.stay
	}
	s.edges[class].Store(e)
	return e
}

func (m *dfa) state(threads []uint32, before rune, seeking bool) *state {
	name := fmt.Sprint(threads, before, seeking)
	s := m.states[name]
	if s == nil {
		s = &state{threads: threads, before: before, seeking: seeking, edges: make([]atomic.Pointer[edge], len(m.classes)+1)}
		s.stay.to = s
		m.states[name] = s
		m.room -= len(s.edges) + len(threads)
	}
	return s
}

// representative returns the same rune for all that the program's assertions cannot
// tell apart, so that they lead to the same state.
func (m *dfa) representative(r rune) rune {
	asserts := func(ops syntax.EmptyOp) bool {
		return slices.ContainsFunc(m.prog.Inst, func(inst syntax.Inst) bool {
			return inst.Op == syntax.InstEmptyWidth && syntax.EmptyOp(inst.Arg)&ops != 0
		})
	}
	switch {
	case r == '\n':
		return r
	case syntax.IsWordChar(r) && asserts(syntax.EmptyWordBoundary|syntax.EmptyNoWordBoundary):
		return 'w'
	}
	return ' '
}

// A step takes the threads of a state over one rune.
type step struct {
	prog    *syntax.Prog
	rune    rune
	context syntax.EmptyOp // the assertions that hold before the rune
	seen    []bool

	threads []uint32 // those that survive
	moves   []move
	match   *move
}

// follow runs a thread until it needs a rune. A thread that matches ends all
// the less preferred ones.
func (st *step) follow(pc uint32, mv move) {
	if st.seen[pc] || st.match != nil {
		return
	}
	st.seen[pc] = true
	switch inst := &st.prog.Inst[pc]; inst.Op {
	case syntax.InstMatch:
		st.match = new(mv)
	case syntax.InstAlt, syntax.InstAltMatch:
		st.follow(inst.Out, mv)
		st.follow(inst.Arg, mv)
	case syntax.InstNop:
		st.follow(inst.Out, mv)
	case syntax.InstCapture:
		const opensFirstGroup, closesFirstGroup = 2, 3
		st.follow(inst.Out, move{mv.from, mv.opens || inst.Arg == opensFirstGroup, mv.closes || inst.Arg == closesFirstGroup})
	case syntax.InstEmptyWidth:
		if syntax.EmptyOp(inst.Arg)&^st.context == 0 {
			st.follow(inst.Out, mv)
		}
	case syntax.InstRune, syntax.InstRune1, syntax.InstRuneAny, syntax.InstRuneAnyNotNL:
		if inst.MatchRune(st.rune) {
			st.threads, st.moves = append(st.threads, inst.Out), append(st.moves, mv)
		}
	}
}

func (st *step) keepsSpans() bool {
	for i, mv := range st.moves {
		if mv != (move{from: i}) {
			return false
		}
	}
	return true
}
