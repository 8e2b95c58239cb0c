package compare

import (
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
)

const (
	plotRows   = 5 // odd, so that a limit halfway up runs through the middle of a row
	minColumns = 10
)

// WriteText writes the tables, and charts for a terminal of the given width.
func (c *Comparison) WriteText(w io.Writer, width int) error {
	var out strings.Builder
	line := func(format string, args ...any) {
		out.WriteString(strings.TrimRight(fmt.Sprintf(format, args...), " ") + "\n")
	}
	scaleWidth := c.widestAmount()
	margin := nameWidth + 1 + scaleWidth + 1 // to the left of a plot's axis
	line("%s\n█ forwarded  ░ offered  ┈ limit\n%s", c.tables(), c.heightNote())
	for _, ch := range c.layout(max(width-margin-2, minColumns)) {
		if ch.heading != "" {
			line("\n%s", ch.heading)
		}
		axis := slices.Repeat([]rune{'─'}, ch.columns())
		for _, column := range ch.edges {
			axis[column] = '┴'
		}
		if ch.pointer >= 0 {
			axis[ch.pointer] = '▲'
		}
		limitRow := int(float64(c.limit.Count) / float64(ch.top) * plotRows)
		for _, p := range ch.plots {
			for row := plotRows - 1; row >= 0; row-- {
				name, label, tick := "", "", "│"
				switch row {
				case plotRows - 1:
					name, label, tick = p.name, c.amount(ch.top), "┤"
				case limitRow:
					label, tick = c.amount(c.limit.Count), "┤"
				}
				line("%-*s %*s %s%s", nameWidth, name, scaleWidth, label, tick, c.cells(&ch, p, row, row == limitRow))
			}
			line("%*s└%s", margin, "0 ", string(axis))
		}
		line("%*s0 %*s", margin+1, "", max(ch.columns()-2, 0), duration(ch.length()))
		line("%*s%s", margin+1, "", ch.note)
	}
	_, err := io.WriteString(w, out.String())
	return err
}

// cells draws one row of a plot.
func (c *Comparison) cells(ch *chart, p plot, row int, hasLimit bool) string {
	// eighths is how much of this row's cell a level fills. Any level at all shows.
	eighths := func(level int64) int {
		height := math.Ceil(float64(min(level, ch.top)) * 8 * plotRows / float64(ch.top))
		return min(int(height)-8*row, 8)
	}
	cells := slices.Repeat([]rune{' '}, ch.columns())
	for i, offered := range ch.offered.levels {
		switch {
		case eighths(p.levels[i]) > 0:
			cells[i] = []rune(" ▁▂▃▄▅▆▇█")[eighths(p.levels[i])]
		case hasLimit && offered <= c.limit.Count:
			cells[i] = '┈'
		case eighths(offered) > 0:
			cells[i] = '░'
		}
	}
	return string(cells)
}
