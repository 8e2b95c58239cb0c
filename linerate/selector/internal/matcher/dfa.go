package matcher

import (
	"bytes"
	"regexp/syntax"
	"slices"
	"sync"
	"sync/atomic"
	"unicode"
	"unicode/utf8"
)

// A dfa is a deterministic automaton that is built as it is used. Like package
// regexp, it follows all the threads of a compiled program through the text at
// once. But regexp works out every step anew, and a dfa remembers it: each list
// of threads is a state, and each step an edge to the next one.
//
// Against the prefilter with regexp behind it, it saves a third of the time of
// --key 'regex:user=(\w+)', and a fifth of that of --record-start.
type dfa struct {
	prog     *syntax.Prog
	wantKey  bool   // false if it is enough to know that there is a match
	prefix   []byte // every match starts with this
	anchored bool   // or at the start of the text
	classes  []rune // the first rune of each range that the program treats alike
	start    *state

	mu     sync.Mutex // held while adding an edge
	states map[string]*state
	room   int // how much more the states may hold, in words
}

type state struct {
	threads []uint32 // places in the program, the preferred first
	before  rune     // stands for the previous rune, as far as ^ and \b care
	seeking bool     // a match may yet start here

	edges []atomic.Pointer[edge] // by class; nil until first taken
	stay  edge                   // shared by all the classes that change nothing
}

type edge struct {
	to    *state // nil when the search is over
	moves []move // where each thread of that state comes from; nil if none changes
	match *move  // the thread that matches before this rune, if any
}

// A span is a thread's key. It starts where the thread did, or its first group.
// The end is negative until that group closes.
type span struct{ start, end int }

// A move carries a thread's span over one step.
type move struct {
	from          int // negative for a new thread
	opens, closes bool
}

func (m move) apply(spans []span, here int) span {
	s := span{here, -1}
	if m.from >= 0 {
		s = spans[m.from]
	}
	if m.opens {
		s.start = here
	}
	if m.closes {
		s.end = here
	}
	return s
}

// Some patterns have countless states. Past these limits a dfa gives up.
const (
	maxWords   = 1 << 20
	maxThreads = 40 // when a key is wanted
)

const endOfText = -1

type result int

const (
	notFound result = iota
	found
	gaveUp
)

func newDFA(prog *syntax.Prog, wantKey bool) *dfa {
	prefix, _ := prog.Prefix()
	m := &dfa{prog: prog, wantKey: wantKey, prefix: []byte(prefix), classes: classesOf(prog),
		anchored: prog.StartCond()&syntax.EmptyBeginText != 0, states: map[string]*state{}, room: maxWords}
	m.start = m.state(nil, endOfText, true)
	return m
}

// classesOf gives each ASCII character a class of its own, with its own number,
// so that most text needs no search. The end of the text comes after the last class.
func classesOf(prog *syntax.Prog) []rune {
	var firsts []rune
	for r := range rune(utf8.RuneSelf + 1) {
		firsts = append(firsts, r)
	}
	for _, inst := range prog.Inst {
		for i, r := range inst.Rune {
			firsts = append(firsts, r+rune(i%2)) // the runes are pairs: first, last
		}
		if len(inst.Rune) == 1 { // or else one rune, perhaps in any case
			firsts = append(firsts, inst.Rune[0]+1)
			for r := unicode.SimpleFold(inst.Rune[0]); r != inst.Rune[0]; r = unicode.SimpleFold(r) {
				firsts = append(firsts, r, r+1)
			}
		}
	}
	slices.Sort(firsts)
	return slices.Compact(firsts)
}

// next returns the class and the width of the rune that text starts with.
func (m *dfa) next(text []byte) (class, width int) {
	if len(text) == 0 {
		return len(m.classes), 0
	}
	r, width := utf8.DecodeRune(text)
	above, _ := slices.BinarySearch(m.classes, r+1)
	return above - 1, width
}

// staysFor returns how many bytes of text are known to change nothing. Skipping them
// saves a fifth of the time of --key 'regex:\w+Exception'. Inlined, the loop would
// lose its registers to the caller's.
//
//go:noinline
func (s *state) staysFor(text []byte) int {
	edges := s.edges[:utf8.RuneSelf]
	for i, c := range text {
		if c >= utf8.RuneSelf || edges[c].Load() != &s.stay {
			return i
		}
	}
	return len(text)
}

func (m *dfa) run(text []byte) (key span, outcome result) {
	i := bytes.Index(text, m.prefix)
	if i < 0 {
		return key, notFound
	}
	var spans, spare []span
	if m.wantKey {
		spans, spare = make([]span, maxThreads), make([]span, maxThreads)
	}
	for s := m.start; s != nil; {
		var class, width int
		if i < len(text) && text[i] < utf8.RuneSelf {
			class, width = int(text[i]), 1
		} else {
			class, width = m.next(text[i:])
		}
		e := s.edges[class].Load()
		if e == &s.stay {
			i += width + s.staysFor(text[i+width:])
			continue
		}
		if e == nil {
			if e = m.addEdge(s, class); e == nil {
				return key, gaveUp
			}
		}
		if e.match != nil {
			if !m.wantKey {
				return key, found
			}
			if key, outcome = e.match.apply(spans, i), found; key.end < 0 {
				key.end = i
			}
		}
		if e.moves != nil {
			for thread, move := range e.moves {
				spare[thread] = move.apply(spans, i)
			}
			spans, spare = spare, spans
		}
		s, i = e.to, i+width
	}
	return key, outcome
}
