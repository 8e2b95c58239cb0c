package limit

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/throttle/throttle/shaper/internal/arith"
)

// A List is several limits that apply together.
type List []Limit

// String spells the limits for a message: "10/s and 1000/h".
func (list List) String() string {
	texts := make([]string, len(list))
	for i, l := range list {
		texts[i] = l.String()
	}
	return strings.Join(texts, " and ")
}

// Counts reports whether any of the limits restricts m.
func (list List) Counts(m Measure) bool { return list.Shortest(m) >= 0 }

// Shortest is the index of the limit on m with the shortest period, or -1.
func (list List) Shortest(m Measure) int {
	best := -1
	for i, l := range list {
		if l.Measure == m && !l.IsUnlimited() && (best < 0 || l.Period < list[best].Period) {
			best = i
		}
	}
	return best
}

// ErrNone refuses an empty list where a limit is needed.
var ErrNone = errors.New("no limit given")

// Resolve checks the limits, and returns them with every default written out.
// The default algorithm depends on whether units can wait.
func Resolve(list List, waits, textbook bool) (List, error) {
	resolved := slices.Clone(list)
	for i, l := range list {
		if l == (Limit{}) {
			return nil, fmt.Errorf("%w: a Limit needs a Count and a Period above zero", ErrNone)
		}
		if err := l.validate(); err != nil {
			return nil, fmt.Errorf("limit %q: %w", l, err)
		}
		if l.IsUnlimited() {
			continue
		}
		switch {
		case Named(l) != 0:
			l.Algorithm = Named(l)
		case waits && l.Period == list[list.Shortest(l.Measure)].Period:
			l = list.waitingDefault(l)
		case waits, l.Period >= time.Minute && !textbook:
			l.Algorithm = RollingWindow
		default:
			l.Algorithm = TokenBucket
		}
		switch {
		case textbook && (l.Algorithm == LeakyBucket || l.Algorithm == RollingWindow):
			return nil, fmt.Errorf("the textbook has no %v: choose token, fixed or sliding", l.Algorithm)
		case l.Algorithm == TokenBucket:
			l.Burst = cmp.Or(l.Burst, l.Count)
		case l.Algorithm == RollingWindow:
			l.Slots = cmp.Or(l.Slots, minSlots)
		}
		resolved[i] = l
	}
	return resolved, nil
}

// bytesAhead is how far a byte limit may run ahead while a count spaces the units.
const bytesAhead = 50 * time.Millisecond

// waitingDefault chooses the algorithm of l, which has the shortest period of its
// measure. Only one limit spaces the units: two would each wait for the other,
// and with uneven costs neither would be reached.
func (list List) waitingDefault(l Limit) Limit {
	spacer := Measures[slices.IndexFunc(Measures[:], list.Counts)]
	switch l.Measure {
	case spacer:
		l.Algorithm = LeakyBucket
	case Bytes:
		l.Algorithm = TokenBucket
		l.Burst = max(1, arith.Mul(l.Count, bytesAhead).Floor(int64(l.Period)))
	default:
		l.Algorithm = RollingWindow // as the APIs that count tokens have it
	}
	return l
}

// Settings remembers the algorithm, burst and slots that the user chose for
// each measure, so that they outlast a change of rate.
type Settings [len(Measures)]Limit

// Remember notes the settings of each measure's shortest-period limit.
func (s *Settings) Remember(list List) {
	for _, m := range Measures {
		if i := list.Shortest(m); i >= 0 {
			s[m] = list[i]
		}
	}
}

// Fill returns list with the remembered settings in each measure's
// shortest-period limit, unless that names another algorithm.
func (s *Settings) Fill(list List) List {
	filled := slices.Clone(list)
	for m, old := range s {
		i := list.Shortest(Measure(m))
		if i < 0 || Named(list[i]) != 0 && Named(list[i]) != Named(old) {
			continue
		}
		l := &filled[i]
		l.Algorithm = Named(old)
		l.Burst = cmp.Or(l.Burst, old.Burst)
		l.Slots = cmp.Or(l.Slots, old.Slots)
	}
	return filled
}

// Without returns a copy of list that lacks the limits which drop picks.
func Without(list List, drop func(Limit) bool) List {
	return slices.DeleteFunc(slices.Clone(list), drop)
}
