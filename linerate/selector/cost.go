package selector

import (
	"bytes"
	"fmt"
	"math"
	"strconv"
)

// maxCost is far above any real cost, and below 2^53, up to which a float64
// holds every whole number.
const maxCost = 1e15

// Cost reads the unit's key as a cost: a whole number from 0 to 10^15, which
// may be written 1200, 1200.0 or 1.2e3.
func (s *Selector) Cost(unit []byte) (int64, error) {
	text, _ := s.Select(unit)
	if cost, err := strconv.ParseUint(stringOf(text), 10, 64); err == nil && cost <= maxCost {
		return int64(cost), nil
	}
	text = bytes.TrimSpace(text)
	if len(text) == 0 {
		return 0, fmt.Errorf("%s finds no cost", s)
	}
	if point := bytes.LastIndexAny(text, ".,"); point > 0 && point == len(text)-len(".000") && !bytes.ContainsAny(text, "eE") {
		return 0, fmt.Errorf("the cost %.40q could be thousands or a fraction; write a whole number with no separator", text)
	}
	cost, err := strconv.ParseFloat(string(text), 64)
	if err != nil || cost != math.Trunc(cost) || cost < 0 || cost > maxCost {
		return 0, fmt.Errorf("the cost %.40q is not a whole number from 0 to 10^15", text)
	}
	return int64(cost), nil
}
