package lease

import (
	"cmp"
	"slices"

	"github.com/throttle/throttle/shaper/internal/limit"
)

// terms are what a process brings to a store.
type terms struct {
	Config
	given, resolved []Limit // none accepts whatever the store holds
}

func newTerms(c Config) (terms, error) {
	t := terms{Config: c, given: asStored(c.Limits)}
	preferred := slices.Clone(t.given)
	for i, l := range preferred {
		if !l.IsUnlimited() {
			preferred[i].Algorithm = cmp.Or(limit.Named(l), t.Algorithm)
		}
	}
	var errLimits, errFallback error
	t.resolved, errLimits = limit.Resolve(preferred, c.Waits, false)
	t.Fallback, errFallback = limit.Resolve(t.Fallback, c.Waits, false)
	return t, cmp.Or(errLimits, errFallback)
}

// asStored leaves out how the limits were spelled.
func asStored(limits []Limit) []Limit {
	stored := slices.Clone(limits)
	for i := range stored {
		stored[i].Bits = false
	}
	return stored
}

// accept reports whether held are the limits of t, in any order.
func (t terms) accept(held []Limit) bool {
	unmatched := slices.Clone(held)
	// Those that name an algorithm choose first, as the others take any.
	for _, named := range []bool{true, false} {
		for i, l := range t.given {
			if (limit.Named(l) != 0) != named {
				continue
			}
			match := slices.IndexFunc(unmatched, func(h Limit) bool {
				return h == t.resolved[i] || !named && h.Count == l.Count && h.Period == l.Period && h.Measure == l.Measure
			})
			if match < 0 {
				return false
			}
			unmatched = slices.Delete(unmatched, match, match+1)
		}
	}
	return len(unmatched) == 0 || len(t.given) == 0
}
