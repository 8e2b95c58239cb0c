package timestamp

import "bytes"

// readUnix reports whether text is a Unix time and nothing more, but for quotes or brackets.
func (r *reading) readUnix(text []byte) bool {
	nanos, rest, ok := cutUnix(bytes.TrimFunc(text, isWrapping))
	if !ok || len(rest) > 0 {
		return false
	}
	*r = reading{nanos: nanos, unix: true}
	return true
}

func isWrapping(r rune) bool {
	switch r {
	case ' ', '\t', '"', '[', ']', ',', ':':
		return true
	}
	return false
}

// cutUnix reads the Unix time that text starts with. It moves the decimal
// point by hand, because a float64 would lose the last three digits.
func cutUnix(text []byte) (unixNanos int64, rest []byte, ok bool) {
	whole, rest := cutDigits(text)
	if len(whole) == 0 {
		return 0, text, false
	}
	var fraction []byte
	if len(rest) > 1 && isPoint(rest[0]) && isDigit(rest[1]) {
		fraction, rest = cutDigits(rest[1:])
	}
	whole = bytes.TrimLeft(whole, "0")
	places := len(whole)
	if exponent := (reading{rest: rest}); exponent.skip('e') { // 1.7734788e+09, as some JSON loggers write
		var n int
		if exponent.skip('+'); exponent.number(&n, 1, 2) {
			places, rest = places+n, exponent.rest
		}
	}

	// Eleven digits of seconds last until the year 5138, so more are a finer unit.
	switch {
	case places <= 11:
		places += 9
	case places <= 14:
		places += 6
	case places <= 17:
		places += 3
	}
	const int64Digits = 19
	if places > int64Digits {
		return 0, text, false
	}
	n := appendDigits(appendDigits(0, whole, len(whole)), fraction, places-len(whole))
	return int64(n), rest, n < endOfTime*1e9
}

// cutFraction reads the digits after a decimal point as nanoseconds.
func cutFraction(text []byte) (nanos int64, rest []byte) {
	digits, rest := cutDigits(text)
	return int64(appendDigits(0, digits, 9)), rest
}

// appendDigits writes exactly count digits after those of n, padding with zeros.
func appendDigits(n uint64, digits []byte, count int) uint64 {
	for i := range count {
		if n *= 10; i < len(digits) {
			n += uint64(digits[i] - '0')
		}
	}
	return n
}

func cutDigits(text []byte) (digits, rest []byte) {
	n := 0
	for n < len(text) && isDigit(text[n]) {
		n++
	}
	return text[:n], text[n:]
}

func isPoint(c byte) bool { return c == '.' || c == ',' }
