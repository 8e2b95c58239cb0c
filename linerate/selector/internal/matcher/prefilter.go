package matcher

import (
	"bytes"
	"encoding/binary"
	"regexp/syntax"
	"slices"
	"unicode"
	"unicode/utf8"
)

// A prefilter is a few words, one of which is in every match. Most lines have none,
// and package bytes finds that out faster than a dfa can. The zero prefilter
// lets everything through.
//
// It saves a third to two thirds of the time of --pass with a choice of words, (?i) or \b.
type prefilter struct {
	words   [][]byte
	anyCase bool
}

const (
	maxFilterWords = 8
	maxFilterWord  = 32 // bytes
)

func newPrefilter(re *syntax.Regexp) prefilter {
	s := prefilterOf(re)
	if s.anyCase {
		for _, word := range s.words {
			foldCase(word)
		}
	}
	return s
}

func prefilterOf(re *syntax.Regexp) (s prefilter) {
	switch re.Op {
	case syntax.OpLiteral:
		anyCase := re.Flags&syntax.FoldCase != 0
		for word := range bytes.FieldsFuncSeq([]byte(string(re.Rune)), func(r rune) bool { return hasOtherBytes(r, anyCase) }) {
			s = s.orStricter(prefilter{[][]byte{word[:min(len(word), maxFilterWord)]}, anyCase})
		}
	case syntax.OpCapture, syntax.OpPlus, syntax.OpConcat:
		for _, part := range re.Sub {
			s = s.orStricter(prefilterOf(part))
		}
	case syntax.OpAlternate:
		for _, choice := range re.Sub {
			one := prefilterOf(choice)
			s = prefilter{append(s.words, one.words...), s.anyCase || one.anyCase}
			if one.words == nil || len(s.words) > maxFilterWords {
				return prefilter{}
			}
		}
	}
	return s
}

// hasOtherBytes reports whether r matches text that differs from it by more than
// ASCII case. U+FFFD matches any invalid byte, and (?i)k the Kelvin sign.
func hasOtherBytes(r rune, anyCase bool) bool {
	other := unicode.SimpleFold(r)
	return r == utf8.RuneError || anyCase && other != r && max(r, other, unicode.SimpleFold(other)) >= utf8.RuneSelf
}

// orStricter returns the prefilter whose shortest word is the longer.
func (s prefilter) orStricter(other prefilter) prefilter {
	shortest := func(s prefilter) int {
		return len(slices.MinFunc(s.words, func(a, b []byte) int { return len(a) - len(b) }))
	}
	if s.words == nil || other.words != nil && shortest(other) > shortest(s) {
		return other
	}
	return s
}

func (s *prefilter) passes(text []byte) bool {
	if !s.anyCase {
		return s.words == nil || s.hasWord(text)
	}
	var buffer [256]byte
	for {
		n := copy(buffer[:], text)
		foldCase(buffer[:(n+7)&^7])
		if found := s.hasWord(buffer[:n]); found || n == len(text) {
			return found
		}
		text = text[n-maxFilterWord:]
	}
}

func (s *prefilter) hasWord(text []byte) bool {
	for _, word := range s.words {
		if bytes.Contains(text, word) {
			return true
		}
	}
	return false
}

// foldCase sets the bit in which ASCII's two cases differ. That confuses some
// punctuation too, which only lets more through.
func foldCase(text []byte) {
	for ; len(text) >= 8; text = text[8:] {
		binary.LittleEndian.PutUint64(text, binary.LittleEndian.Uint64(text)|0x2020202020202020)
	}
	for i := range text {
		text[i] |= 0x20
	}
}
