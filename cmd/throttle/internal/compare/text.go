package compare

import (
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/dustin/go-humanize"
)

const (
	nameWidth  = len("sliding-window")
	plotRows   = 5 // odd, so that a limit halfway up runs through the middle of a row
	minColumns = 10
)

// WriteText writes the table, and charts for a terminal of the given width.
func (r *Result) WriteText(w io.Writer, width int) error {
	t := textPage{Result: r}
	t.scaleWidth = r.widestAmount()
	main, overview := r.charts(max(width-t.margin()-2, minColumns))

	t.table()
	t.add("\n█ forwarded  ░ offered  ┈ %s\n%s", r.limitName(), r.heightNote())
	if overview != nil {
		t.add("\n%s", overview.heading("Whole trace"))
		top := r.top(overview.offered)
		axis := slices.Repeat([]rune{'─'}, overview.columns())
		axis[min(max(r.busiest.from+r.busiest.length()/2-overview.from, 0), overview.length()-1)/overview.step] = '▲'
		t.plot("offered", top, overview.offered, series{}, axis)
		t.timeScale(overview, top)
		t.add("\n%s", main.heading("Busiest stretch (▲)"))
	}
	top := r.sharedTop(&main)
	axis := slices.Repeat([]rune{'─'}, main.columns())
	for _, at := range main.boundaries(r.limit.Period) {
		axis[at/main.step] = '┴'
	}
	for i, o := range r.outcomes {
		t.plot(o.algorithm.String(), top, main.offered, main.forwarded[i], axis)
	}
	t.timeScale(&main, top)
	if main.strays || overview != nil && overview.strays {
		t.add(strayNote)
	}
	_, err := io.WriteString(w, t.text.String())
	return err
}

type textPage struct {
	*Result
	scaleWidth int
	text       strings.Builder
}

func (t *textPage) add(format string, args ...any) {
	t.text.WriteString(strings.TrimRight(fmt.Sprintf(format, args...), " ") + "\n")
}

// margin is the width of what stands to the left of a plot's axis.
func (t *textPage) margin() int { return nameWidth + 1 + t.scaleWidth + 1 }

func (t *textPage) table() {
	period := duration(t.limit.Period)
	t.add("%s offered to %v, at most %s in any %s\n", humanize.Comma(t.received().Units), t.limit, t.amount(t.offered.most), period)
	table := tabwriter.NewWriter(&t.text, 0, 0, 2, ' ', tabwriter.AlignRight)
	fmt.Fprintf(table, "%-*s\tforwarded\tdropped\tmost in %s\tmedian delay\tworst delay\t\n", nameWidth, "algorithm", period)
	for _, o := range t.outcomes {
		fmt.Fprintf(table, "%-*v\t%s\t%s\t%s\t%s\t%s\t\n", nameWidth, o.algorithm, humanize.Comma(o.stats.Forwarded.Units), humanize.Comma(o.stats.Dropped.Units),
			t.amount(o.forwarded.most), duration(o.medianDelay), duration(threeDigits(o.worstDelay)))
	}
	table.Flush()
}

// plot draws forwarded, which may be empty, in front of offered.
func (t *textPage) plot(name string, top int64, offered, forwarded series, axis []rune) {
	limitRow := int(float64(t.limit.Count) / float64(top) * plotRows)
	for row := plotRows - 1; row >= 0; row-- {
		// eighths is how much of this row's cell a level fills. Any level at all shows.
		eighths := func(level int64) int {
			height := math.Ceil(float64(min(level, top)) * 8 * plotRows / float64(top))
			return min(int(height)-8*row, 8)
		}
		cells := make([]rune, len(offered.levels))
		for i := range cells {
			switch {
			case forwarded.levels != nil && eighths(forwarded.levels[i]) > 0:
				cells[i] = []rune(" ▁▂▃▄▅▆▇█")[eighths(forwarded.levels[i])]
			case row == limitRow && offered.levels[i] <= t.limit.Count:
				cells[i] = '┈'
			case eighths(offered.levels[i]) > 0:
				cells[i] = '░'
			default:
				cells[i] = ' '
			}
		}
		label, tick := "", "│"
		switch row {
		case plotRows - 1:
			label, tick = t.amount(top), "┤"
		case limitRow:
			label, tick = t.amount(t.limit.Count), "┤"
		}
		t.add("%-*s %*s %s%s", nameWidth, name, t.scaleWidth, label, tick, string(cells))
		name = ""
	}
	t.add("%*s└%s", t.margin(), "0 ", string(axis))
}

func (t *textPage) timeScale(c *chart, top int64) {
	t.add("%*s0 %*s", t.margin()+1, "", max(c.columns()-2, 0), duration(c.length()))
	t.add("%*s%s", t.margin()+1, "", t.columnNote(c, top))
}
