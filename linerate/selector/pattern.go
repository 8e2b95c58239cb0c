package selector

// linePattern is the picker of pattern: the text with a placeholder for each
// number and hexadecimal id.
type linePattern struct{}

const placeholder = '#'

// The fewest hexadecimal characters that make an id. Shorter runs are more
// likely names, such as ec2, db-12 or facade, and keep their letters.
const (
	minID        = 4  // in one word that has a digit
	minLetterID  = 8  // in one word that has none
	minGroupedID = 12 // in words joined by - or :, as in a UUID or a MAC address
)

func (linePattern) pick(text []byte, buf *buffer) ([]byte, bool) {
	key := buf.empty()
	for i := 0; i < len(text); {
		if !isDigit(text[i]) && !isLetter(text[i]) {
			key = append(key, text[i])
			i++
			continue
		}
		if n := idLength(text[i:]); n > 0 {
			key = appendPlaceholder(key)
			i += n
			continue
		}
		for ; i < len(text); i++ {
			if c := text[i]; isLetter(c) {
				key = append(key, c)
			} else if !isDigit(c) {
				break
			} else if i == 0 || !isDigit(text[i-1]) {
				key = appendPlaceholder(key)
			}
		}
	}
	return buf.keep(key), true
}

// appendPlaceholder also takes back what belongs to the number: its sign, its
// padding, and the placeholder before its point. So 7, -1.5 and 1,024 are alike.
func appendPlaceholder(key []byte) []byte {
	n := len(key)
	if n >= 2 {
		switch before, last := key[n-2], key[n-1]; {
		case before == placeholder && (last == '.' || last == ',' || last == ':' || last == '-'):
			return key[:n-1]
		case last == '-' && (before == ' ' || before == '=' || before == ':'):
			n--
		}
	}
	for n >= 2 && key[n-1] == ' ' && key[n-2] == ' ' {
		n--
	}
	return append(key[:n], placeholder)
}

// idLength returns the length of the id that text starts with, or zero.
func idLength(text []byte) int {
	if len(text) > 2 && text[0] == '0' && text[1]|0x20 == 'x' {
		if n, _ := hexWord(text[2:]); n > 0 {
			return 2 + n
		}
	}
	first, hasDigit := hexWord(text)
	if first == 0 {
		return 0
	}
	end, total := first, first
	for end < len(text) && (text[end] == '-' || text[end] == ':') {
		n, _ := hexWord(text[end+1:])
		if n == 0 {
			break
		}
		end += 1 + n
		total += n
	}
	switch {
	case total >= minGroupedID:
		return end
	case first >= minLetterID, first >= minID && hasDigit:
		return first
	}
	return 0
}

// hexWord returns the length of the word that text starts with, or zero unless
// the whole word is hexadecimal.
func hexWord(text []byte) (n int, hasDigit bool) {
	for ; n < len(text); n++ {
		switch c := text[n]; {
		case isDigit(c):
			hasDigit = true
		case !isLetter(c):
			return n, hasDigit
		case c|0x20 > 'f':
			return 0, false
		}
	}
	return n, hasDigit
}
