package compare

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/throttle/throttle/cmd/throttle/internal/report"
	"github.com/throttle/throttle/shaper"
)

const nameWidth = len("sliding-window")

// tables gives the figures of the algorithms and the busiest keys, for a font of fixed width.
func (c *Comparison) tables() string {
	var out strings.Builder
	period, each, one := duration(c.limit.Period), "", ""
	if c.keyed {
		each, one = " for each key", " from one key"
	}
	fmt.Fprintf(&out, "%s offered to %v%s, at most %s%s in any %s\n\n", humanize.Comma(c.Received().Units), c.limit, each, c.amount(c.offered.peak), one, period)
	table := tabwriter.NewWriter(&out, 0, 0, 2, ' ', tabwriter.AlignRight)
	fmt.Fprintf(table, "%-*s\tforwarded\tdropped\tmost in %s\tmedian delay\tworst delay\t\n", nameWidth, "algorithm", period)
	for _, r := range c.runs {
		s := r.driver.Stats()
		fmt.Fprintf(table, "%-*v\t%s\t%s\t%s\t%s\t%s\t\n", nameWidth, r.algorithm, humanize.Comma(s.Forwarded.Units), humanize.Comma(s.Dropped.Units),
			c.amount(r.forwarded.peak), duration(r.delays.median()), duration(threeDigits(r.delays.worst)))
	}
	if c.keyed {
		fmt.Fprintf(table, "\nThe busiest keys, and what each algorithm drops of them:\n\noffered\tmost in %s\ttoken\tleaky\tfixed\tsliding\trolling\t  key\n", period)
	}
	for _, k := range c.keys.busiest(keysShown) {
		fmt.Fprintf(table, "%s\t%s\t", humanize.Comma(k.offered), c.amount(k.peak))
		for _, dropped := range k.dropped {
			fmt.Fprintf(table, "%s\t", humanize.Comma(dropped))
		}
		fmt.Fprintf(table, "  %s\n", cmp.Or(report.Printable(k.name), "(none)"))
	}
	table.Flush()
	return out.String()
}

// heightNote says what a chart shows.
func (c *Comparison) heightNote() string {
	if c.keyed {
		return "Height is the most that one key had in the last " + duration(c.limit.Period) + "."
	}
	return "Height is the amount in the last " + duration(c.limit.Period) + "."
}

// amount spells a figure in the unit in which the limit was typed.
func (c *Comparison) amount(n int64) string {
	switch {
	case c.limit.Measure != shaper.Bytes:
		return humanize.Comma(n)
	case c.limit.Bits:
		return humanize.SIWithDigits(8*float64(n), 3, "bit")
	}
	return humanize.Comma(n) + " B"
}

// widestAmount is the most characters that a label of a scale can have.
func (c *Comparison) widestAmount() int {
	if c.limit.Bits { // a smaller amount may have more digits
		return len("999.999 Mbit")
	}
	most := max(2*min(c.limit.Count, math.MaxInt64/2), c.offered.peak)
	for _, r := range c.runs {
		most = max(most, r.forwarded.peak)
	}
	return len(c.amount(most))
}

// duration leaves out the zeros of "1h0m0s".
func duration(d time.Duration) string {
	if d == 0 {
		return "0"
	}
	return strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(d.String())
}

// WriteJSON writes the figures, and the chart's, as one line.
func (c *Comparison) WriteJSON(w io.Writer) error {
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
	type key struct {
		Key          string           `json:"key"`
		Offered      int64            `json:"offered"`
		MostInPeriod int64            `json:"most_in_period"`
		Dropped      map[string]int64 `json:"dropped"`
	}
	chart := c.wholeChart(svgColumns)
	var keys []key
	for _, k := range c.keys.busiest(keysShown) {
		dropped := map[string]int64{}
		for i, n := range k.dropped {
			dropped[algorithms[i].String()] = n
		}
		keys = append(keys, key{k.name, k.offered, k.peak, dropped})
	}
	var runs []algorithm
	for i, r := range c.runs {
		s := r.driver.Stats()
		runs = append(runs, algorithm{
			r.algorithm.String(), s.Limits, s.Forwarded.Units, s.Dropped.Units, s.Forwarded.Bytes, s.Dropped.Bytes, s.DroppedBy,
			r.forwarded.peak, r.delays.median().Seconds(), r.delays.worst.Seconds(), chart.plots[i].amounts,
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
		Keys         []key        `json:"busiest_keys,omitempty"`
	}{
		c.limit, c.limit.Period.Seconds(), c.Received().Units, c.Received().Bytes, c.offered.peak,
		unixEpoch.Add(chart.from).UTC(), chart.step.Seconds(), chart.offered.amounts, runs, keys,
	})
}
