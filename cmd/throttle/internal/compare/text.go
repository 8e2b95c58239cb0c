package compare

import (
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/throttle/throttle/shaper"
)

const (
	labelWidth = len("sliding-window ")
	chartRows  = 3
)

// WriteText writes the table, and a chart for a terminal of the given width.
func (r *Result) WriteText(w io.Writer, width int) error {
	var out strings.Builder
	r.table(&out)
	c := r.chart(max(width-labelWidth-2, 20))
	fmt.Fprintf(&out, "\n█ forwarded  ░ offered  (%s)\n", r.scale(c))
	for i, o := range r.outcomes {
		for row := chartRows - 1 + min(i, 1); row >= 0; row-- { // an empty row parts them
			label, edge := "", "│"
			if row == 0 {
				label, edge = o.algorithm.String(), "┤"
			}
			fmt.Fprintf(&out, "%-*s%s%s\n", labelWidth, label, edge, c.textRow(c.forwarded[i], row))
		}
	}
	fmt.Fprintf(&out, "%*s└%s\n", labelWidth, "", c.textAxis(r.limit.Period))
	fmt.Fprintf(&out, "%*s0 %*s\n", labelWidth+1, "", max(len(c.offered)-2, 0), duration(c.span()))
	if c.strays {
		fmt.Fprintln(&out, strayNote)
	}
	_, err := io.WriteString(w, out.String())
	return err
}

const strayNote = "The chart leaves out a first or last time that lies far from all the others."

func (r *Result) table(w io.Writer) {
	t := tabwriter.NewWriter(w, 0, 0, 2, ' ', tabwriter.AlignRight)
	fmt.Fprintf(w, "%s offered to %v, at most %s in any %s\n\n", humanize.Comma(r.received.Units), r.limit, r.amount(r.offered.window.most), duration(r.limit.Period))
	fmt.Fprintf(t, "%-*s\tforwarded\tdropped\tmost in %s\tmedian delay\tworst delay\t\n", labelWidth-1, "algorithm", duration(r.limit.Period))
	for _, o := range r.outcomes {
		fmt.Fprintf(t, "%-*v\t%s\t%s\t%s\t%s\t%s\t\n", labelWidth-1, o.algorithm, humanize.Comma(o.Forwarded.Units), humanize.Comma(o.Dropped.Units),
			r.amount(o.forwarded.window.most), duration(o.delays.median()), duration(threeDigits(o.delays.worst)))
	}
	t.Flush()
}

func (r *Result) scale(c chart) string {
	text := fmt.Sprintf("%s a column, %s at full height", duration(c.step), r.amount(c.top))
	if flood := slices.Max(c.offered); flood > c.top {
		text += ", offered up to " + r.amount(flood)
	}
	return text
}

// textRow draws one row of an algorithm's bars. Row 0 is the lowest.
func (c *chart) textRow(forwarded []int64, row int) string {
	eighths := func(amount int64) int { // any amount at all shows
		height := math.Ceil(float64(min(amount, c.top)) * 8 * chartRows / float64(c.top))
		return min(int(height)-8*row, 8)
	}
	bars := []rune(" ▁▂▃▄▅▆▇█")
	cells := make([]rune, len(forwarded))
	for i, amount := range forwarded {
		if cells[i] = bars[max(eighths(amount), 0)]; cells[i] == ' ' && eighths(c.offered[i]) > 0 {
			cells[i] = '░'
		}
	}
	return strings.TrimRight(string(cells), " ")
}

// textAxis marks where windows begin, if they are few.
func (c *chart) textAxis(period time.Duration) string {
	cells := slices.Repeat([]rune{'─'}, len(c.offered))
	for _, at := range c.boundaries(period) {
		cells[at/c.step] = '┴'
	}
	return string(cells)
}

// boundaries are the starts of windows inside the chart, from its own start.
func (c *chart) boundaries(period time.Duration) (times []time.Duration) {
	if c.span()/period > fewPeriods+1 {
		return nil
	}
	for at := period - c.start%period; at < c.span(); at += period {
		times = append(times, at)
	}
	return times
}

func (r *Result) amount(n int64) string {
	if r.limit.Measure == shaper.Bytes {
		return humanize.Comma(n) + " B"
	}
	return humanize.Comma(n)
}

// duration leaves out the zeros of "1h0m0s".
func duration(d time.Duration) string {
	if d == 0 {
		return "0"
	}
	return strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(d.String())
}
