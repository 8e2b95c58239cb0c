package limit

import (
	"cmp"
	"errors"
	"fmt"
	"math/big"
	"slices"
	"strings"
	"time"
)

const day = 24 * time.Hour

var errPeriodRange = errors.New("the period must be between 1ns and 366 days")

// periodUnits lists each unit's spellings, which may also take an s.
var periodUnits = []struct {
	span  time.Duration
	names []string
}{
	{365 * day, []string{"year", "yr", "y"}},
	{7 * day, []string{"week", "wk", "w"}},
	{day, []string{"day", "d"}},
	{time.Hour, []string{"h", "hour", "hr"}},
	{time.Minute, []string{"min", "minute", "m"}},
	{time.Second, []string{"s", "second", "sec"}},
	{time.Millisecond, []string{"ms", "millisecond", "msec"}},
	{time.Microsecond, []string{"us", "µs", "μs", "microsecond", "usec"}},
	{time.Nanosecond, []string{"ns", "nanosecond", "nsec"}},
}

// ParsePeriod reads a span of up to 366 days: "s", "15s", "1.5 hours" or "1h30m".
func ParsePeriod(text string) (time.Duration, error) {
	text = strings.ToLower(squeeze(text))
	number, word := cutNumber(text)
	if number != "" && word == "" && strings.Trim(number, "0.") == "" {
		return 0, errPeriodRange
	}
	if number != "" && word == "" {
		return 0, fmt.Errorf("seconds or milliseconds? write %[1]ss or %[1]sms", number)
	}
	if n, ok := new(big.Rat).SetString(cmp.Or(number, "1")); ok && periodUnit(word) != 0 {
		n.Mul(n, big.NewRat(int64(periodUnit(word)), 1))
		if !n.IsInt() || n.Sign() == 0 || n.Cmp(big.NewRat(int64(MaxPeriod), 1)) > 0 {
			return 0, errPeriodRange
		}
		return time.Duration(n.Num().Int64()), nil
	}
	if period, err := time.ParseDuration(text); err == nil && period > 0 && period <= MaxPeriod {
		return period, nil
	}
	if strings.HasPrefix(word, "mo") {
		return 0, errors.New("months differ in length: write the days, as in 9/30d")
	}
	return 0, fmt.Errorf("unknown period %q: use ms, s, min, h, day, week or year, as in 15s or 2min", text)
}

func periodUnit(word string) time.Duration {
	// Exact names first: "ms" is no plural of "m".
	for _, name := range []string{word, strings.TrimSuffix(word, "s")} {
		for _, unit := range periodUnits {
			if slices.Contains(unit.names, name) {
				return unit.span
			}
		}
	}
	return 0
}

func formatPeriod(period time.Duration) string {
	if period == 0 {
		return "0s" // a multiple of every unit, so it would come out as "0year"
	}
	multiples := make([]multiple, len(periodUnits))
	for i, unit := range periodUnits {
		if period == unit.span {
			return unit.names[0]
		}
		multiples[i] = multiple{unit.names[0], int64(unit.span)}
	}
	return formatMultiple(int64(period), multiples)
}
