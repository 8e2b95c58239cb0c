package cli

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/throttle/throttle/shaper"
	"github.com/throttle/throttle/shaper/driver"
)

// A Setter stores a flag's value. Its error need not name the flag.
type Setter func(text string) error

// Value stores what parse makes of the text.
func Value[T any](to *T, parse func(string) (T, error)) Setter {
	return func(text string) (err error) {
		*to, err = parse(text)
		return err
	}
}

// List appends what parse makes of the text, for a flag that repeats.
func List[T any](to *[]T, parse func(string) (T, error)) Setter {
	return func(text string) error {
		value, err := parse(text)
		*to = append(*to, value)
		return err
	}
}

// Bool is for a switch.
func Bool(to *bool) Setter { return Value(to, strconv.ParseBool) }

// Text takes any text but an empty one.
func Text(to *string) Setter { return Value(to, nonEmpty) }

// Texts is [Text] for a flag that repeats.
func Texts(to *[]string) Setter { return List(to, nonEmpty) }

// nonEmpty refuses what is most likely an unset shell variable.
func nonEmpty(text string) (string, error) {
	if text == "" {
		return "", errors.New("the value is empty")
	}
	return text, nil
}

// Output takes the name of a file to write, where "-" is not understood.
func Output(to *string) Setter {
	return func(text string) error {
		if text == "-" {
			return Usagef("want the name of a file, not -").Hint("the standard streams are /dev/stdout and /dev/stderr")
		}
		return Text(to)(text)
	}
}

// LimitList appends a limit.
func LimitList(to *[]shaper.Limit) Setter { return List(to, shaper.ParseLimit) }

// Size takes a count, or bytes with their unit.
func Size(to *shaper.Cost) Setter { return Value(to, driver.ParseSize) }

// ByteCount takes bytes, with or without their unit.
func ByteCount(to *int64) Setter {
	return Value(to, func(text string) (int64, error) {
		n, err := driver.ParseSize(text)
		if n.Tokens > 0 {
			return 0, fmt.Errorf("want bytes, such as 1MiB, not %q", text)
		}
		return max(n.Units, n.Bytes), err
	})
}

// Duration takes a time above zero.
func Duration(to *time.Duration) Setter { return Value(to, driver.ParsePeriod) }

// DurationOrZero takes a time of zero or more.
func DurationOrZero(to *time.Duration) Setter {
	return Value(to, func(text string) (time.Duration, error) {
		if d, err := time.ParseDuration(text); err == nil && d == 0 {
			return 0, nil
		}
		return driver.ParsePeriod(text)
	})
}

// Int takes a whole number, no smaller than least.
func Int(to *int, least int) Setter {
	return Value(to, func(text string) (int, error) {
		n, err := strconv.Atoi(text)
		if err != nil || n < least {
			return 0, fmt.Errorf("want a whole number, %d or more, not %q", least, text)
		}
		return n, nil
	})
}

// Factor takes a number above zero, such as 0.5 or 10x.
func Factor(to *float64) Setter {
	return Value(to, func(text string) (float64, error) {
		f, err := strconv.ParseFloat(strings.TrimSuffix(text, "x"), 64)
		if err != nil || !(f > 0) || math.IsInf(f, 0) {
			return 0, fmt.Errorf("want a number above zero, such as 0.5 or 10, not %q", text)
		}
		return f, nil
	})
}

// Choice takes one of the choices, in any letter case.
func Choice(to *string, choices ...string) Setter {
	return Value(to, func(text string) (string, error) {
		if lower := strings.ToLower(text); slices.Contains(choices, lower) {
			return lower, nil
		}
		return "", fmt.Errorf("want one of %s, not %q", strings.Join(choices, ", "), text)
	})
}
