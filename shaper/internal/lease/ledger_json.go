package lease

import (
	"encoding/json"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/throttle/throttle/shaper/internal/algorithm"
	"github.com/throttle/throttle/shaper/internal/limit"
	"github.com/throttle/throttle/shaper/store"
)

// These types are format 1 of docs/state-format.md. A change that an older
// release would misread needs a new [store.Format].
type (
	ledgerJSON struct {
		Limits  []limitJSON   `json:"limits"`
		Agreed  instant       `json:"agreed"`
		Booked  instant       `json:"booked,omitempty"`
		Written instant       `json:"written"`
		Skew    time.Duration `json:"skew,omitempty"`
		Kept    instant       `json:"kept,omitempty"`
		Claim   [2]instant    `json:"claim,omitzero"` // since, due
	}
	limitJSON struct {
		Limit   Limit      `json:"limit"`
		At      instant    `json:"at,omitempty"`
		Used    int64      `json:"used,omitempty"`
		Charged instant    `json:"charged,omitempty"`
		Carry   int64      `json:"carry,omitempty"`
		End     instant    `json:"end,omitempty"`
		Slots   [][2]int64 `json:"slots,omitempty"` // last, count
	}
)

func (l *ledger) encode() ([]byte, error) {
	doc := ledgerJSON{Agreed: l.agreed, Booked: l.booked, Written: l.written, Skew: l.skew, Kept: l.kept, Claim: [2]instant{l.claim.since, l.claim.due}}
	rule := 0
	for _, held := range l.limits {
		s := new(algorithm.State)
		if !held.IsUnlimited() {
			s = l.set.State(rule)
			rule++
		}
		entry := limitJSON{held, s.At, s.Used, s.Charged, s.Carry, s.End, nil}
		for last, count := range s.Slots {
			entry.Slots = append(entry.Slots, [2]int64{int64(last), count})
		}
		doc.Limits = append(doc.Limits, entry)
	}
	data, err := json.Marshal(doc)
	if len(data) > store.MaxState {
		return nil, errors.New("the state is too large: use fewer slots")
	}
	return data, err
}

var errImpossibleState = errors.New("a value is out of range")

func decodeLedger(data []byte) (ledger, error) {
	if len(data) == 0 {
		return ledger{set: newSet(nil)}, nil
	}
	var doc ledgerJSON
	if err := json.Unmarshal(data, &doc); err != nil {
		return ledger{}, err
	}
	l := ledger{agreed: doc.Agreed, booked: doc.Booked, written: doc.Written, skew: doc.Skew, kept: doc.Kept, claim: claim{doc.Claim[0], doc.Claim[1]}}
	var states []algorithm.State
	for _, entry := range doc.Limits {
		s, ok := entry.state()
		if !ok {
			return ledger{}, errImpossibleState
		}
		if l.limits = append(l.limits, entry.Limit); !entry.Limit.IsUnlimited() {
			states = append(states, s)
		}
	}
	resolved, err := limit.Resolve(l.limits, false, false)
	times := []instant{l.agreed, l.booked, l.written, l.skew, l.kept, l.claim.since, l.claim.due}
	if err != nil || len(resolved) == 0 || !slices.Equal(resolved, l.limits) || slices.Min(times) < 0 || slices.Max(times) > algorithm.Latest {
		return ledger{}, errImpossibleState
	}
	l.set = newSet(l.limits)
	for i, s := range states {
		*l.set.State(i) = s
	}
	return l, nil
}

func (e limitJSON) state() (s algorithm.State, ok bool) {
	s = algorithm.State{At: e.At, Used: e.Used, Charged: e.Charged, Carry: e.Carry, End: e.End}
	var total int64
	for _, pair := range e.Slots {
		if min(pair[0], pair[1]) < 0 || pair[1] > math.MaxInt64-total {
			return s, false
		}
		s.AddSlot(instant(pair[0]), pair[1])
		total += pair[1]
	}
	return s, min(e.At, e.Charged, e.End) >= 0 && min(e.Used, e.Carry) >= 0
}
