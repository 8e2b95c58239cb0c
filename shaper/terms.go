package shaper

import (
	"cmp"
	"errors"
	"slices"
)

// terms are what a process brings to a store.
type terms struct {
	Sharing
	given, resolved []Limit // none accepts whatever the store holds
	startEmpty      bool
}

func (c *Config) terms(keyed, waits bool) (terms, error) {
	t := terms{Sharing: c.Sharing, given: c.filled(), startEmpty: c.StartEmpty}
	if keyed {
		t.given = slices.Clone(c.Total)
	}
	switch {
	case t.Store == nil:
		return t, errors.New("no store given")
	case c.Textbook || c.CallerClock:
		return t, errors.New("a shared limit runs on its store's clock, by the exact rules: it cannot use the textbook's, or the caller's clock")
	case keyed && len(c.Total) == 0:
		return t, errors.New("with keys it is the total that is shared, and there is none")
	}
	preferred := slices.Clone(t.given)
	for i, l := range preferred {
		if !l.IsUnlimited() {
			preferred[i].Algorithm = cmp.Or(l.named(), t.Algorithm)
		}
	}
	var errLimits, errFallback error
	t.resolved, errLimits = withDefaults(preferred, waits, false)
	t.Fallback, errFallback = withDefaults(t.Fallback, waits, false)
	return t, cmp.Or(errLimits, errFallback, c.validate())
}

// accept reports whether held are the limits of t, in any order.
func (t terms) accept(held []Limit) bool {
	unmatched := slices.Clone(held)
	// Those that name an algorithm choose first, as the others take any.
	for _, named := range []bool{true, false} {
		for i, l := range t.given {
			if (l.named() != 0) != named {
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
