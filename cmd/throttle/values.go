package main

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/throttle/throttle/shaper"
)

// setter is a flag value that is only ever set.
type setter func(text string) error

func (s setter) Set(text string) error { return s(text) }
func (setter) String() string          { return "" }
func (setter) Type() string            { return "" }

// parsed stores what parse makes of the flag's value.
func parsed[T any](to *T, parse func(string) (T, error)) setter {
	return func(text string) (err error) {
		*to, err = parse(text)
		return err
	}
}

func toggle(to *bool) setter { return parsed(to, strconv.ParseBool) }

func algorithm(to *shaper.Algorithm) setter { return parsed(to, shaper.ParseAlgorithm) }
func size(to *shaper.Cost) setter           { return parsed(to, shaper.ParseSize) }
func duration(to *time.Duration) setter     { return parsed(to, shaper.ParsePeriod) }

// text refuses an empty value, which is most likely an unset shell variable.
func text(to *string) setter {
	return parsed(to, func(text string) (string, error) {
		if text == "" {
			return "", errors.New("the value is empty")
		}
		return text, nil
	})
}

func durationOrZero(to *time.Duration) setter {
	return parsed(to, func(text string) (time.Duration, error) {
		if d, err := time.ParseDuration(text); err == nil && d == 0 {
			return 0, nil
		}
		return shaper.ParsePeriod(text)
	})
}

func number(to *int, least int) setter {
	return parsed(to, func(text string) (int, error) {
		n, err := strconv.Atoi(text)
		if err != nil || n < least {
			return 0, fmt.Errorf("want a whole number, %d or more, not %q", least, text)
		}
		return n, nil
	})
}

func factor(to *float64) setter {
	return parsed(to, func(text string) (float64, error) {
		f, err := strconv.ParseFloat(strings.TrimSuffix(text, "x"), 64)
		if err != nil || !(f > 0) || math.IsInf(f, 0) {
			return 0, fmt.Errorf("want a number above zero, such as 0.5 or 10, not %q", text)
		}
		return f, nil
	})
}

// byteCount takes a bare number as bytes.
func byteCount(to *int64) setter {
	return parsed(to, func(text string) (int64, error) {
		n, err := shaper.ParseSize(text)
		return max(n.Units, n.Bytes), err
	})
}

// burst may be given twice, once for each measure.
func burst(to *shaper.Cost) setter {
	return func(text string) error {
		n, err := shaper.ParseSize(text)
		if n.Units > 0 {
			to.Units = n.Units
		} else {
			to.Bytes = n.Bytes
		}
		return err
	}
}

func limitList(to *[]shaper.Limit) setter {
	return func(text string) error {
		l, err := shaper.ParseLimit(text)
		*to = append(*to, l)
		return err
	}
}

func choice(to *string, choices []string) setter {
	return parsed(to, func(text string) (string, error) {
		if lower := strings.ToLower(text); slices.Contains(choices, lower) {
			return lower, nil
		}
		return "", fmt.Errorf("want one of %s, not %q", strings.Join(choices, ", "), text)
	})
}

var (
	policyNames  = []string{shaper.Newest: "newest", shaper.Oldest: "oldest", shaper.CoDel: "codel"}
	statsFormats = []string{"text", "json"}
)

func dropPolicy(o *options) pflag.Value {
	return setter(func(text string) error {
		var name string
		if err := choice(&name, policyNames)(text); err != nil {
			return err
		}
		o.drop, o.shaping.Policy = true, shaper.Policy(slices.Index(policyNames, name))
		return nil
	})
}
