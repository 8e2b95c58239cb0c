// Package limit holds the types and the grammar of limits. Package shaper
// exports them under aliases.
package limit

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"time"
)

// Bounds on a [Limit].
const (
	MaxPeriod = 366 * day
	minSlots  = 20 // a rolling window loses up to 1/slots of its rate
	maxSlots  = 10_000
)

// A Limit is a rate, Count per Period, and how to enforce it. It works as a
// flag value and as text in configuration files; see [Parse].
type Limit struct {
	Count     int64
	Period    time.Duration // at most 366 days
	Measure   Measure
	Algorithm Algorithm
	Burst     int64 // a token bucket's size; 0 means Count
	Slots     int   // a rolling window's sub-windows, 20 to 10,000; 0 means 20
	Local     bool  // not shared through a store, even if the other limits are
	Bits      bool  // String spells a rate of bytes in bits; Count is bytes all the same
}

// Unlimited returns the limit that passes everything.
func Unlimited() Limit { return Limit{Count: math.MaxInt64} }

// IsUnlimited reports whether l passes everything.
func (l Limit) IsUnlimited() bool { return l.Count == math.MaxInt64 && l.Period == 0 }

func (l Limit) validate() error {
	switch {
	case l.IsUnlimited() && Named(l) != 0:
		return errors.New("unlimited takes no algorithm or burst")
	case l.IsUnlimited():
		return nil
	case l.Count <= 0:
		return errors.New(`the count must be above zero; for no limit, write "unlimited"`)
	case l.Period <= 0 || l.Period > MaxPeriod:
		return errPeriodRange
	case l.Measure > Tokens || l.Algorithm > RollingWindow:
		return errors.New("no such measure or algorithm")
	case l.Burst < 0:
		return errors.New("the burst must be above zero")
	case l.Slots != 0 && (l.Slots < minSlots || l.Slots > maxSlots):
		return fmt.Errorf("slots must be between %d and %d", minSlots, maxSlots)
	case l.Burst != 0 && Named(l) != TokenBucket:
		return fmt.Errorf("%v has no burst: leave the burst out, or choose token", Named(l))
	case l.Slots != 0 && Named(l) != RollingWindow:
		return fmt.Errorf("%v has no slots: leave them out, or choose rolling", Named(l))
	}
	return nil
}

// Named is the algorithm that l names or implies, if any.
func Named(l Limit) Algorithm {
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

// String spells l so that [Parse] reads it back. The zero Limit is "".
func (l Limit) String() string {
	switch {
	case l == Limit{}:
		return ""
	case l.IsUnlimited():
		return "unlimited"
	}
	text := formatAmount(l.Count, l.Measure)
	if l.Bits && l.Measure == Bytes {
		text = formatBits(l.Count)
	}
	text += "/" + formatPeriod(l.Period)
	if l.Algorithm != 0 {
		text += "," + l.Algorithm.short()
	}
	if l.Burst != 0 {
		text += ",burst=" + formatAmount(l.Burst, l.Measure)
	}
	if l.Slots != 0 {
		text += ",slots=" + strconv.Itoa(l.Slots)
	}
	if l.Local {
		text += ",local"
	}
	return text
}

// Set implements [flag.Value].
func (l *Limit) Set(text string) error {
	parsed, err := Parse(text)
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

// IsOption lets a Limit stand among the options of a constructor.
func (l Limit) IsOption() {}
