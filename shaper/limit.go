package shaper

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
)

// Bounds on a [Limit].
const (
	maxPeriod = 366 * day
	minSlots  = 20 // a rolling window loses up to 1/slots of its rate
	maxSlots  = 10_000
)

// A Limit is a rate, Count per Period, and how to enforce it. It works as a
// flag value and as text in configuration files; see [ParseLimit].
type Limit struct {
	Count     int64
	Period    time.Duration // at most 366 days
	Measure   Measure
	Algorithm Algorithm
	Burst     int64 // a token bucket's size; 0 means Count
	Slots     int   // a rolling window's sub-windows, 20 to 10,000; 0 means 20
}

// Unlimited returns the limit that passes everything.
func Unlimited() Limit { return Limit{Count: math.MaxInt64} }

// IsUnlimited reports whether l passes everything.
func (l Limit) IsUnlimited() bool { return l.Count == math.MaxInt64 && l.Period == 0 }

func (l Limit) validate() error {
	switch {
	case l.IsUnlimited():
		return nil
	case l.Count <= 0:
		return errors.New(`the count must be above zero; for no limit, write "unlimited"`)
	case l.Period <= 0 || l.Period > maxPeriod:
		return errors.New("the period must be between 1ns and 366 days")
	case l.Measure > Bytes || l.Algorithm > RollingWindow:
		return errors.New("no such measure or algorithm")
	case l.Burst < 0:
		return errors.New("the burst must be above zero")
	case l.Slots != 0 && (l.Slots < minSlots || l.Slots > maxSlots):
		return fmt.Errorf("slots must be between %d and %d", minSlots, maxSlots)
	case l.Burst != 0 && l.named() != TokenBucket:
		return fmt.Errorf("%v has no burst: leave the burst out, or choose token", l.named())
	case l.Slots != 0 && l.named() != RollingWindow:
		return fmt.Errorf("%v has no slots: leave them out, or choose rolling", l.named())
	}
	return nil
}

// named is the algorithm that l names or implies, if any.
func (l Limit) named() Algorithm {
	switch {
	case l.Algorithm != 0:
		return l.Algorithm
	case l.Burst != 0:
		return TokenBucket
	case l.Slots != 0:
		return RollingWindow
	}
	return 0
}

// String spells l so that [ParseLimit] reads it back. The zero Limit is "".
func (l Limit) String() string {
	switch {
	case l == Limit{}:
		return ""
	case l.IsUnlimited():
		return "unlimited"
	}
	text := formatAmount(l.Count, l.Measure) + "/" + formatPeriod(l.Period)
	if l.Algorithm != 0 {
		text += "," + l.Algorithm.short()
	}
	if l.Burst != 0 {
		text += ",burst=" + formatAmount(l.Burst, l.Measure)
	}
	if l.Slots != 0 {
		text += ",slots=" + strconv.Itoa(l.Slots)
	}
	return text
}

// JoinLimits spells several limits for a message: "10/s and 1000/h".
func JoinLimits(limits []Limit) string {
	texts := make([]string, len(limits))
	for i, l := range limits {
		texts[i] = l.String()
	}
	return strings.Join(texts, " and ")
}

// Set implements [flag.Value].
func (l *Limit) Set(text string) error {
	parsed, err := ParseLimit(text)
	if err == nil {
		*l = parsed
	}
	return err
}

// Type names the value in the help of github.com/spf13/pflag.
func (l *Limit) Type() string { return "limit" }

// MarshalText implements [encoding.TextMarshaler].
func (l Limit) MarshalText() ([]byte, error) { return []byte(l.String()), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (l *Limit) UnmarshalText(text []byte) error { return l.Set(string(text)) }

// Limits are several limits that apply together.
type Limits []Limit

// String spells the limits for a message: "10/s and 1000/h".
func (list Limits) String() string { return JoinLimits(list) }

// Counts reports whether any of the limits restricts m.
func (list Limits) Counts(m Measure) bool { return list.Shortest(m) >= 0 }

// Shortest is the index of the limit on m with the shortest period, or -1.
func (list Limits) Shortest(m Measure) int { return Pacer(list, m) }
