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
	offered  flow
	received shaper.Cost
	outcomes []outcome
}

type outcome struct {
	*lane
	shaper.Stats
}

// Finish lets the queues empty, and ends the comparison.
func (c *Comparison) Finish() *Result {
	c.Restart()
	r := &Result{limit: c.limit, keyed: c.keyed, offered: c.offered}
	for _, l := range c.lanes {
		_ = l.shaper.Close() // it has no failure to report
		r.outcomes = append(r.outcomes, outcome{l, l.shaper.Stats()})
	}
	r.received = r.outcomes[0].Received
	return r
}

// Empty reports whether the trace had no units.
func (r *Result) Empty() bool { return len(r.offered.history.steps) == 0 }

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
	chart := r.chart(svgColumns)
	var algorithms []algorithm
	for i, o := range r.outcomes {
		algorithms = append(algorithms, algorithm{
			o.algorithm.String(), o.Limits, o.Forwarded.Units, o.Dropped.Units, o.Forwarded.Bytes, o.Dropped.Bytes, o.DroppedBy,
			o.forwarded.window.most, o.delays.median().Seconds(), o.delays.worst.Seconds(), chart.forwarded[i],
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
		r.limit, r.limit.Period.Seconds(), r.received.Units, r.received.Bytes, r.offered.window.most,
		unixEpoch.Add(chart.start).UTC(), chart.step.Seconds(), chart.offered, algorithms,
	})
}
