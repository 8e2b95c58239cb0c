package selector

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// A row is one of the first rows of a table, as one separator cuts it.
type row struct {
	cells  []string
	end    int // in the text
	width  int // up to the last cell with text; Excel pads a title with empty ones
	filled int // how many cells have text
}

// A header is the row that one separator takes for the header, and the evidence for it.
type header struct {
	row
	separator separator
	named     int // how many of the selectors' columns it has
	alike     int // how many rows from it on have as many cells, if that is several
}

// findHeader tries each separator, and takes the header with the best evidence.
func (t *Table) findHeader(text []byte) (header, error) {
	var found []header
	for _, s := range t.choices {
		found = append(found, t.headerBy(s, s.rows(text)))
	}
	better := func(a, b header) int {
		return cmp.Or(b.named-a.named, b.alike-a.alike, len(b.cells)-len(a.cells))
	}
	slices.SortStableFunc(found, better)
	if len(found) > 1 && found[0].alike > 0 && better(found[0], found[1]) == 0 {
		return header{}, fmt.Errorf("both %q and %q could separate the cells; name the separator", found[0].separator, found[1].separator)
	}
	return found[0], nil
}

// headerBy takes the first row that has the most of the selectors' columns. Among
// those it prefers one as wide as the table, since a title is narrower.
func (t *Table) headerBy(s separator, rows []row) header {
	best := header{separator: s, named: -1}
	width := usualWidth(rows)
	isWide := func(r row) bool { return r.width >= width && r.filled >= min(width, 2) }
	for _, r := range rows {
		named := 0
		for _, c := range t.columns {
			if _, err := c.indexIn(r.cells); err == nil || slices.Contains(r.cells, c.name) {
				named++
			}
		}
		if named > best.named || named == best.named && isWide(r) && !isWide(best.row) {
			best.row, best.named = r, named
		}
	}
	for _, r := range rows {
		if r.end >= best.end && len(r.cells) == len(best.cells) && len(r.cells) > 1 {
			best.alike++
		}
	}
	return best
}

// usualWidth returns the commonest width of the rows that have several cells
// with text. If they are not most of the rows from the first of them on, the
// table has one column, and the separator is only text in it.
func usualWidth(rows []row) int {
	counts := map[int]int{}
	usual, several, single := 1, 0, 0
	for _, r := range rows {
		if len(r.cells) > 1 {
			several++
		} else if several > 0 {
			single++
		}
		if r.filled < 2 {
			continue
		}
		counts[r.width]++
		if cmp.Or(counts[r.width]-counts[usual], r.width-usual) > 0 {
			usual = r.width
		}
	}
	if single > several {
		return 1
	}
	return usual
}

// rows cuts text into rows, and leaves out the empty ones.
func (s separator) rows(text []byte) (rows []row) {
	start := len(text) - len(bytes.TrimPrefix(text, []byte(byteOrderMark)))
	end, inQuotes := start, false
	for line := range bytes.Lines(text[start:]) {
		end += len(line)
		// A stray quote is reported when the rows are read in earnest.
		if inQuotes, _ = s.endsInQuotes(line, inQuotes); inQuotes {
			continue
		}
		r := row{cells: s.cells(trim(text[start:end])), end: end}
		for i, cell := range r.cells {
			if strings.TrimSpace(cell) != "" {
				r.width = i + 1
				r.filled++
			}
		}
		if r.filled > 0 {
			rows = append(rows, r)
		}
		start = end
	}
	return rows
}
