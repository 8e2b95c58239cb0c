package selector

import (
	"bytes"
	"encoding/binary"
	"regexp/syntax"
	"slices"
	"unicode"
	"unicode/utf8"
)

// A sieve is a few words, one of which is in every match. Most lines have none,
// and package bytes finds that out faster than a machine can. The zero sieve
// lets everything through.
type sieve struct {
	words   [][]byte
	anyCase bool
}

const (
	maxSieveWords = 8
	maxSieveWord  = 32 // bytes
)

func newSieve(re *syntax.Regexp) sieve {
	s := sieveOf(re)
	if s.anyCase {
		for _, word := range s.words {
			blurCase(word)
		}
	}
	return s
}

func sieveOf(re *syntax.Regexp) (s sieve) {
	switch re.Op {
	case syntax.OpLiteral:
		anyCase := re.Flags&syntax.FoldCase != 0
		for word := range bytes.FieldsFuncSeq([]byte(string(re.Rune)), func(r rune) bool { return hasOtherBytes(r, anyCase) }) {
			s = s.orFiner(sieve{[][]byte{word[:min(len(word), maxSieveWord)]}, anyCase})
		}
	case syntax.OpCapture, syntax.OpPlus, syntax.OpConcat:
		for _, part := range re.Sub {
			s = s.orFiner(sieveOf(part))
		}
	case syntax.OpAlternate:
		for _, choice := range re.Sub {
			one := sieveOf(choice)
			s = sieve{append(s.words, one.words...), s.anyCase || one.anyCase}
			if one.words == nil || len(s.words) > maxSieveWords {
				return sieve{}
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

// orFiner returns the sieve whose shortest word is the longer.
func (s sieve) orFiner(other sieve) sieve {
	shortest := func(s sieve) int {
		return len(slices.MinFunc(s.words, func(a, b []byte) int { return len(a) - len(b) }))
	}
	if s.words == nil || other.words != nil && shortest(other) > shortest(s) {
		return other
	}
	return s
}

func (s *sieve) passes(text []byte) bool {
	if !s.anyCase {
		return s.words == nil || s.hasWord(text)
	}
	var buffer [256]byte
	for {
		n := copy(buffer[:], text)
		blurCase(buffer[:(n+7)&^7])
		if found := s.hasWord(buffer[:n]); found || n == len(text) {
			return found
		}
		text = text[n-maxSieveWord:]
	}
}

func (s *sieve) hasWord(text []byte) bool {
	for _, word := range s.words {
		if bytes.Contains(text, word) {
			return true
		}
	}
	return false
}

// blurCase sets the bit in which ASCII's two cases differ. That confuses some
// punctuation too, which only lets more through.
func blurCase(text []byte) {
	for ; len(text) >= 8; text = text[8:] {
		binary.LittleEndian.PutUint64(text, binary.LittleEndian.Uint64(text)|0x2020202020202020)
	}
	for i := range text {
		text[i] |= 0x20
	}
}
