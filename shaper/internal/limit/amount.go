package limit

import (
	"errors"
	"fmt"
	"math/big"
	"slices"
	"strconv"
	"strings"
)

// An amount is a number with its prefix and noun: "10k lines", "1.5MiB".
type amount struct {
	value   *big.Rat
	measure Measure
	bare    bool // only a number
	bits    bool // the bytes were written as bits
}

type multiple struct {
	name string
	size int64
}

// prefixes is in falling order, so that "Mi" is tried before "M".
var prefixes = []multiple{
	{"Ti", 1 << 40}, {"T", 1e12}, {"Gi", 1 << 30}, {"G", 1e9},
	{"Mi", 1 << 20}, {"M", 1e6}, {"Ki", 1 << 10}, {"k", 1e3}, {"", 1},
}

var decimalPrefixes = []multiple{{"T", 1e12}, {"G", 1e9}, {"M", 1e6}, {"k", 1e3}, {"", 1}}

// countNouns name a unit, each in the singular or with an s.
var countNouns = []string{
	"line", "l", "record", "packet", "pkt", "p", "datagram", "message", "msg",
	"event", "request", "req", "r", "query", "querie", "q", "call", "op", "unit",
}

// ParseSize reads an amount in one measure: "100", "64KiB" or "2k tokens".
func ParseSize(text string) (Cost, error) {
	text = squeeze(text)
	if len(text) > maxLimitText {
		return Cost{}, fmt.Errorf("a size is at most %d characters long", maxLimitText)
	}
	if err := refuseDigitComma(text); err != nil {
		return Cost{}, err
	}
	a, err := parseAmount(text, "")
	if err != nil {
		return Cost{}, err
	}
	n := new(big.Int).Quo(a.value.Num(), a.value.Denom())
	switch {
	case !n.IsInt64():
		return Cost{}, fmt.Errorf("%q is too large", text)
	case n.Sign() == 0 || a.measure != Bytes && !a.value.IsInt():
		return Cost{}, fmt.Errorf("%q must be a whole number above zero", text)
	}
	return Cost{}.With(a.measure, n.Int64()), nil
}

// parseAmount reads text. The spellings that its errors suggest end in suffix.
func parseAmount(text, suffix string) (amount, error) {
	number, word := cutNumber(text)
	value, ok := new(big.Rat).SetString(number)
	if !ok {
		return amount{}, fmt.Errorf("want a number above zero first, as in 100%[1]s or 1MiB%[1]s", suffix)
	}
	for _, prefix := range prefixes {
		if len(word) < len(prefix.name) || !strings.EqualFold(word[:len(prefix.name)], prefix.name) {
			continue
		}
		noun, stem := word[len(prefix.name):], number+prefix.name
		scaled := new(big.Rat).Mul(value, big.NewRat(prefix.size, 1))
		switch singular := strings.TrimSuffix(strings.ToLower(noun), "s"); {
		case word == "":
			return amount{value: value, bare: true}, nil
		case noun == "":
			return amount{}, fmt.Errorf(`lines or bytes? write "%[1]s lines%[2]s" or %[1]sB%[2]s`, stem, suffix)
		case noun == "b":
			return amount{}, fmt.Errorf("bits or bytes? write %[1]sbit%[2]s or %[1]sB%[2]s", stem, suffix)
		case noun == "B" || singular == "byte":
			return amount{value: scaled, measure: Bytes}, nil
		case singular == "bit":
			return amount{value: scaled.Quo(scaled, big.NewRat(8, 1)), measure: Bytes, bits: true}, nil
		case singular == "token":
			return amount{value: scaled, measure: Tokens}, nil
		case slices.Contains(countNouns, singular):
			return amount{value: scaled}, nil
		}
	}
	return amount{}, fmt.Errorf("unknown unit %q: write a count, bytes or bits, as in 100%[2]s, 1MiB%[2]s or 8Mbit%[2]s", word, suffix)
}

func cutNumber(text string) (number, rest string) {
	rest = strings.TrimLeft(text, "0123456789.")
	return text[:len(text)-len(rest)], rest
}

func squeeze(text string) string { return strings.Join(strings.Fields(text), "") }

// refuseDigitComma catches "1,5" and "1,000", which countries read differently.
func refuseDigitComma(text string) error {
	before, rest := cutNumber(text)
	after, isComma := strings.CutPrefix(rest, ",")
	if digits, _ := cutNumber(after); before == "" || !isComma || digits == "" {
		return nil
	}
	if digits, rest := cutNumber(after); strings.HasPrefix(rest, ",") && len(digits) == 3 {
		return errors.New("write the number without commas")
	}
	return fmt.Errorf("a comma could mark decimals or thousands: write %[1]s.%[2]s or %[1]s%[2]s", before, after)
}

func formatAmount(n int64, m Measure) string {
	switch m {
	case Units:
		return strconv.FormatInt(n, 10)
	case Tokens:
		return formatMultiple(n, decimalPrefixes) + " tokens"
	}
	return formatMultiple(n, prefixes) + "B"
}

// formatBits spells a number of bytes as network rates are written: "1.5Mbit".
func formatBits(bytes int64) string {
	bits := new(big.Rat).Mul(big.NewRat(bytes, 1), big.NewRat(8, 1))
	for _, prefix := range decimalPrefixes {
		if scaled := new(big.Rat).Quo(bits, big.NewRat(prefix.size, 1)); scaled.Cmp(big.NewRat(1, 1)) >= 0 {
			decimals, _ := scaled.FloatPrec()
			return scaled.FloatString(decimals) + prefix.name + "bit"
		}
	}
	return bits.RatString() + "bit"
}

// formatMultiple spells n in the first of multiples that divides it. The last must be 1.
func formatMultiple(n int64, multiples []multiple) string {
	m := multiples[slices.IndexFunc(multiples, func(m multiple) bool { return n%m.size == 0 })]
	return strconv.FormatInt(n/m.size, 10) + m.name
}
