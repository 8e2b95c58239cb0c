package limit

import (
	"errors"
	"fmt"
	"math/big"
	"strconv"
	"strings"
	"time"
)

const (
	maxLimitText = 200
	// Above this, a bare number more likely comes from someone who means bytes.
	maxBareCount = 9999
)

// Parse reads RATE[,ALGORITHM][,burst=N][,slots=N][,local].
func Parse(text string) (Limit, error) {
	if len(text) > maxLimitText {
		return Limit{}, fmt.Errorf("a limit is at most %d characters long", maxLimitText)
	}
	l, err := parseLimit(squeeze(text))
	if err != nil {
		return Limit{}, fmt.Errorf("limit %q: %w", text, err)
	}
	return l, nil
}

func parseLimit(text string) (Limit, error) {
	if err := refuseDigitComma(text); err != nil {
		return Limit{}, err
	}
	parts := strings.Split(text, ",")
	if strings.EqualFold(parts[0], "unlimited") {
		if len(parts) > 1 {
			return Limit{}, errors.New("unlimited takes no algorithm or burst")
		}
		return Unlimited(), nil
	}
	l, err := parseRate(parts[0])
	if err != nil {
		return Limit{}, err
	}
	for _, part := range parts[1:] {
		if err := l.parseSetting(part); err != nil {
			return Limit{}, err
		}
	}
	return l, l.validate()
}

func parseRate(text string) (Limit, error) {
	amountText, periodText, hasPeriod := cutPeriod(text)
	a, err := parseAmount(amountText, "/"+periodText)
	if err != nil {
		return Limit{}, err
	}
	if a.bare && !hasPeriod && a.value.Cmp(big.NewRat(maxBareCount, 1)) > 0 {
		return Limit{}, fmt.Errorf("lines or bytes? write %[1]s/s or %[1]sB/s", amountText)
	}
	period, err := ParsePeriod(periodText)
	if err != nil {
		return Limit{}, err
	}
	// A fraction becomes the smallest whole count: 2.5/s is 5/2s.
	span := new(big.Int).Mul(a.value.Denom(), big.NewInt(int64(period)))
	switch {
	case !a.value.Num().IsInt64():
		return Limit{}, errors.New(`the count is too large; for no limit, write "unlimited"`)
	case span.Cmp(big.NewInt(int64(MaxPeriod))) > 0:
		return Limit{}, errors.New("a whole count takes more than 366 days: use a shorter period or fewer decimals")
	}
	return Limit{Count: a.value.Num().Int64(), Period: time.Duration(span.Int64()), Measure: a.measure, Bits: a.bits}, nil
}

// cutPeriod splits "5/min", "5 per minute" and "8Mbps". The period defaults to a second.
func cutPeriod(text string) (amount, period string, found bool) {
	if amount, period, found = strings.Cut(text, "/"); found {
		return amount, period, true
	}
	for i := range text {
		switch rest := text[i:]; {
		case len(rest) >= 3 && strings.EqualFold(rest[:3], "per"):
			return text[:i], rest[3:], true
		case strings.EqualFold(rest, "bps") && rest[0] == 'b':
			return text[:i] + "bit", "s", true
		case strings.EqualFold(rest, "ps") && !strings.EqualFold(text[max(0, i-1):i], "o"):
			return text[:i], "s", true
		}
	}
	return text, "s", false
}

func (l *Limit) parseSetting(text string) (err error) {
	name, value, isSetting := strings.Cut(text, "=")
	switch name = strings.ToLower(name); {
	case name == "local" && !isSetting:
		l.Local = true
	case !isSetting && l.Algorithm == 0:
		l.Algorithm, err = ParseAlgorithm(text)
	case name == "burst" && l.Burst == 0:
		l.Burst, err = parseBurst(value, l.Measure)
	case name == "slots" && l.Slots == 0:
		if l.Slots, err = strconv.Atoi(value); err != nil || l.Slots == 0 {
			err = fmt.Errorf("slots must be a whole number from %d to %d", minSlots, maxSlots)
		}
	default:
		err = fmt.Errorf("unexpected %q: after the rate may come one algorithm, one burst=N, one slots=N and local", text)
	}
	return err
}

func parseBurst(text string, m Measure) (int64, error) {
	size, err := ParseSize(text)
	switch {
	case err != nil:
		return 0, fmt.Errorf("burst: %w", err)
	case size.Bytes > 0 && m == Units:
		return 0, errors.New("the burst is in bytes but the rate is a count: write a number, as in burst=20")
	case size.Units == 0 && size.In(m) == 0:
		return 0, fmt.Errorf("the rate is in %v but the burst is not: write a number, as in burst=20", m)
	}
	return max(size.Units, size.In(m)), nil
}
