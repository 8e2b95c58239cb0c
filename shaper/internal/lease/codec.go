package lease

import (
	"cmp"
	"encoding/json"
	"errors"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/throttle/throttle/shaper/internal/algorithm"
	"github.com/throttle/throttle/shaper/internal/limit"
)

// These types are the state of docs/state-format.md. A change that an older
// release would misread needs a new store.Format.
type (
	ledgerJSON struct {
		Limits   []limitJSON   `json:"limits"`
		Agreed   instant       `json:"agreed"`
		Pinned   bool          `json:"pinned"`
		Open     bool          `json:"open"`
		Refilled instant       `json:"refilled"`
		Held     instant       `json:"held"`
		Booked   instant       `json:"booked"`
		Line     [2]int64      `json:"line"`  // served, issued
		Claim    [2]instant    `json:"claim"` // since, due
		Receipts receipts      `json:"receipts"`
		Former   *ledgerJSON   `json:"former"`
		Created  instant       `json:"created"`
		Restored instant       `json:"restored"`
		Source   *ledgerJSON   `json:"source"`
		Written  instant       `json:"written"`
		Skew     time.Duration `json:"skew"`
		Kept     instant       `json:"kept"`
		Keys     *ledgerJSON   `json:"keys"`
		Busy     instant       `json:"busy"`
	}
	limitJSON struct {
		Limit   string     `json:"limit"`
		At      instant    `json:"at"`
		Used    int64      `json:"used"`
		Charged instant    `json:"charged"`
		Carry   int64      `json:"carry"`
		End     instant    `json:"end"`
		Slots   [][2]int64 `json:"slots"` // last, count
	}
)

var errImpossible = errors.New("a value is out of range")

// appendJSON does without encoding/json, which would take as long as all the
// rest of a key's decision.
func (l *ledger) appendJSON(text []byte) []byte {
	text = append(text, `{"limits":[`...)
	next := 0 // an unlimited limit has no state
	for i, spelled := range l.rules.texts {
		if i > 0 {
			text = append(text, ',')
		}
		text = append(text, `{"limit":"`...)
		text = append(text, spelled...) // nothing in it needs escaping
		text = append(text, '"')
		if !l.rules.Limits[i].IsUnlimited() {
			text = appendState(text, l.set.State(next))
			next++
		}
		text = append(text, '}')
	}
	text = append(text, ']')
	text = appendNumber(text, `,"agreed":`, l.agreed)
	if l.pinned {
		text = append(text, `,"pinned":true`...)
	}
	if l.provisional {
		text = append(text, `,"open":true`...)
	}
	text = appendNumber(text, `,"refilled":`, l.refilled)
	text = appendNumber(text, `,"held":`, l.holdEnds)
	text = appendNumber(text, `,"booked":`, l.booked)
	if l.tickets.issued > 0 {
		text = appendPair(append(text, `,"line":`...), l.tickets.served, l.tickets.issued)
	}
	if c := l.claim; c != (claim{}) {
		text = appendPair(append(text, `,"claim":`...), c.since, c.due)
	}
	if l.receipts != (receipts{}) {
		text = append(text, `,"receipts":[`...)
		for _, receipt := range l.receipts {
			if receipt != 0 {
				text = append(strconv.AppendUint(text, uint64(receipt), 10), ',')
			}
		}
		text[len(text)-1] = ']'
	}
	if l.former != nil {
		text = l.former.appendJSON(append(text, `,"former":`...))
	}
	text = appendNumber(text, `,"created":`, l.created)
	text = appendNumber(text, `,"restored":`, l.restored)
	if l.source != nil {
		text = l.source.appendJSON(append(text, `,"source":`...))
	}
	text = appendNumber(text, `,"written":`, l.written)
	text = appendNumber(text, `,"skew":`, l.skew)
	text = appendNumber(text, `,"kept":`, l.kept)
	text = appendNumber(text, `,"busy":`, l.busy)
	if l.keys != nil {
		text = l.keys.appendJSON(append(text, `,"keys":`...))
	}
	return append(text, '}')
}

func appendState(text []byte, s *algorithm.State) []byte {
	text = appendNumber(text, `,"at":`, s.At)
	text = appendNumber(text, `,"used":`, s.Used)
	text = appendNumber(text, `,"charged":`, s.Charged)
	text = appendNumber(text, `,"carry":`, s.Carry)
	text = appendNumber(text, `,"end":`, s.End)
	separator := `,"slots":[`
	for last, count := range s.Slots {
		text = appendPair(append(text, separator...), int64(last), count)
		separator = ","
	}
	if separator == "," {
		text = append(text, ']')
	}
	return text
}

// appendNumber leaves out a field that is zero.
func appendNumber[N ~int64](text []byte, label string, n N) []byte {
	if n == 0 {
		return text
	}
	return strconv.AppendInt(append(text, label...), int64(n), 10)
}

func appendPair[N ~int64](text []byte, a, b N) []byte {
	text = strconv.AppendInt(append(text, '['), int64(a), 10)
	text = strconv.AppendInt(append(text, ','), int64(b), 10)
	return append(text, ']')
}

// decode reads a ledger. If it has the likely rules, it shares them.
func decode(data []byte, likely *rules) (ledger, error) {
	if len(data) == 0 {
		return emptyLedger(), nil
	}
	var doc ledgerJSON
	if err := json.Unmarshal(data, &doc); err != nil {
		return ledger{}, err
	}
	if doc.Limits == nil {
		return ledger{}, errImpossible
	}
	l, err := doc.ledger(likely)
	if err != nil {
		return ledger{}, err
	}
	return *l, nil
}

func (doc *ledgerJSON) ledger(likely *rules) (l *ledger, err error) {
	if doc == nil {
		return nil, nil
	}
	l = &ledger{
		agreed: doc.Agreed, pinned: doc.Pinned, provisional: doc.Open, refilled: doc.Refilled, holdEnds: doc.Held, booked: doc.Booked,
		tickets: tickets{served: doc.Line[0], issued: doc.Line[1]}, claim: claim{since: doc.Claim[0], due: doc.Claim[1]}, receipts: doc.Receipts,
		created: cmp.Or(doc.Created, doc.Agreed), restored: doc.Restored, written: doc.Written, skew: doc.Skew, kept: doc.Kept, busy: doc.Busy,
	}
	times := []instant{l.agreed, l.refilled, l.holdEnds, l.booked, doc.Claim[0], doc.Claim[1], l.created, l.restored, l.written, l.skew, l.kept, l.busy}
	switch q := l.tickets; {
	case slices.Min(times) < 0, slices.Max(times) > algorithm.Latest,
		q.served < 0, q.served > q.issued, q.issued > math.MaxInt64/2,
		len(doc.Limits) == 0 && (l.pinned || l.provisional):
		return nil, errImpossible
	}
	if l.rules, err = decodeRules(doc.Limits, likely); err != nil {
		return nil, err
	}
	l.set = algorithm.NewSet(l.rules.Rules)
	next := 0
	for i, entry := range doc.Limits {
		if l.rules.Limits[i].IsUnlimited() {
			continue
		}
		if err := entry.restore(l.set.State(next)); err != nil {
			return nil, err
		}
		next++
	}
	if l.keys, err = doc.Keys.ledger(likely); err != nil {
		return nil, err
	}
	if l.source, err = doc.Source.ledger(likely); err != nil {
		return nil, err
	}
	l.former, err = doc.Former.ledger(likely)
	return l, err
}

func decodeRules(entries []limitJSON, likely *rules) (*rules, error) {
	if slices.EqualFunc(entries, likely.texts, func(e limitJSON, text string) bool { return e.Limit == text }) {
		return likely, nil
	}
	limits := make(limit.List, len(entries))
	for i, entry := range entries {
		if err := limits[i].Set(entry.Limit); err != nil {
			return nil, err
		}
	}
	// A stored limit has every default written out.
	if resolved, err := limit.Resolve(limits, false, false); err != nil || !slices.Equal(resolved, limits) {
		return nil, errImpossible
	}
	return newRules(limits), nil
}

func (e limitJSON) restore(s *algorithm.State) error {
	if min(e.At, e.Charged, e.End) < 0 || min(e.Used, e.Carry) < 0 {
		return errImpossible
	}
	*s = algorithm.State{At: e.At, Used: e.Used, Charged: e.Charged, Carry: e.Carry, End: e.End}
	var total int64
	for _, slot := range e.Slots {
		last, count := instant(slot[0]), slot[1]
		if last < 0 || count < 0 || count > math.MaxInt64-total {
			return errImpossible
		}
		s.AddSlot(last, count)
		total += count
	}
	return nil
}
