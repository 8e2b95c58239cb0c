package compare

import (
	"encoding/json"
	"io"
	"time"

	"github.com/throttle/throttle/shaper"
)

// A Result is what the algorithms made of a trace.
type Result struct {
	limit    shaper.Limit
	keyed    bool
	offered  traffic
	busiest  interval
	outcomes []outcome
}

// An outcome is what one algorithm made of it.
type outcome struct {
	algorithm               shaper.Algorithm
	stats                   shaper.Stats
	forwarded               traffic
	medianDelay, worstDelay time.Duration
}

// Empty reports whether the trace had no units.
func (r *Result) Empty() bool { return len(r.offered.whole.steps) == 0 }

func (r *Result) received() shaper.Cost { return r.outcomes[0].stats.Received }

// WriteJSON writes the figures, and the chart's, as one line.
func (r *Result) WriteJSON(w io.Writer) error {
	type algorithm struct {
		Algorithm      string                  `json:"algorithm"`
		Limits         []shaper.Limit          `json:"limits"`
		Forwarded      int64                   `json:"forwarded"`
		Dropped        int64                   `json:"dropped"`
		ForwardedBytes int64                   `json:"forwarded_bytes"`
		DroppedBytes   int64                   `json:"dropped_bytes"`
		DroppedBy      map[shaper.Reason]int64 `json:"dropped_by"`
		MostInPeriod   int64                   `json:"most_in_period"`
		MedianDelay    float64                 `json:"median_delay_seconds"`
		WorstDelay     float64                 `json:"worst_delay_seconds"`
		Series         []int64                 `json:"series"`
	}
	chart := r.wholeChart(svgColumns)
	var algorithms []algorithm
	for i, o := range r.outcomes {
		s := o.stats
		algorithms = append(algorithms, algorithm{
			o.algorithm.String(), s.Limits, s.Forwarded.Units, s.Dropped.Units, s.Forwarded.Bytes, s.Dropped.Bytes, s.DroppedBy,
			o.forwarded.most, o.medianDelay.Seconds(), o.worstDelay.Seconds(), chart.forwarded[i].amounts,
		})
	}
	return json.NewEncoder(w).Encode(struct {
		Rate         shaper.Limit `json:"rate"`
		Period       float64      `json:"period_seconds"`
		Offered      int64        `json:"offered"`
		OfferedBytes int64        `json:"offered_bytes"`
		MostInPeriod int64        `json:"most_in_period"`
		Start        time.Time    `json:"series_start"`
		Step         float64      `json:"series_step_seconds"`
		Series       []int64      `json:"series"`
		Algorithms   []algorithm  `json:"algorithms"`
	}{
		r.limit, r.limit.Period.Seconds(), r.received().Units, r.received().Bytes, r.offered.most,
		unixEpoch.Add(chart.from).UTC(), chart.step.Seconds(), chart.offered.amounts, algorithms,
	})
}
