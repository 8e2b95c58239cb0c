package selector

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// A row is one of the first rows of a table, as one separator cuts it.
type row struct {
	cells      []string
	end        int // in the text
	filled     int // how many cells have text
	afterEmpty bool
}

// hasColumns reports whether a row has text beyond its first cell. A title has
// none, though a spreadsheet pads it with empty cells.
func (r row) hasColumns() bool {
	return r.filled > 1 || strings.TrimSpace(r.cells[0]) == ""
}

func (r row) hasNumber() bool {
	return slices.ContainsFunc(r.cells, func(cell string) bool { return cell != "" && isDigit(cell[0]) })
}

// A header is the row that one separator takes for the header, and the evidence for it.
type header struct {
	row
	separator separator
	above     int      // how many rows with text make the title
	named     int      // how many of the selectors' columns it has
	rival     []string // a later row that spells more of their names exactly
	isAgreed  bool
	alike     int // how many later rows have as many cells
	wider     int // and how many have text in more
}

// findHeader tries each separator, and takes the header with the best evidence.
func (t *Table) findHeader(text []byte) (header, error) {
	start, declared := cutSepLine(text)
	choices := []separator{',', ';', '\t', '|'}
	if s := cmp.Or(t.given, declared); s != 0 {
		choices = []separator{s}
	}
	var found []header
	for _, s := range choices {
		if rows := s.rows(text, start); len(rows) > 0 {
			found = append(found, t.headerAmong(rows, s))
		} else if len(bytes.Trim(text[start:], " \t\r\n\""+string(s))) == 0 {
			return header{}, nil
		}
	}
	if len(found) == 0 {
		return header{}, errStrayQuote
	}
	slices.SortStableFunc(found, compareHeaders)
	if len(found) > 1 && found[0].isAgreed && compareHeaders(found[0], found[1]) == 0 {
		return header{}, fmt.Errorf("both %q and %q could separate the cells; name the separator", found[0].separator, found[1].separator)
	}
	return found[0], nil
}

// compareHeaders puts the likelier first.
func compareHeaders(a, b header) int {
	switch {
	case a.named != b.named:
		return b.named - a.named
	case a.isAgreed && !b.isAgreed:
		return -1
	case b.isAgreed && !a.isAgreed:
		return 1
	}
	return cmp.Or(a.end-b.end, b.alike-a.alike, len(b.cells)-len(a.cells))
}

// cutSepLine returns where the rows start: after a byte-order mark, and after a
// line such as sep=; which tells spreadsheets the separator.
func cutSepLine(text []byte) (start int, declared separator) {
	start = len(text) - len(bytes.TrimPrefix(text, []byte(byteOrderMark)))
	line, rest, _ := cutLine(text[start:])
	if line = bytes.Trim(line, `"`); len(line) == len("sep=;") && bytes.EqualFold(line[:4], []byte("sep=")) {
		return len(text) - len(rest), separator(line[4])
	}
	return start, 0
}

// headerAmong takes the first row that has the most of the selectors' columns,
// and otherwise goes by the rows' shapes.
func (t *Table) headerAmong(rows []row, s separator) header {
	at, named := firstByShape(rows), 0
	for i, r := range rows {
		// A title may be the name of a column.
		if n := t.namedIn(r, sameName); n > named || n == named && n > 0 && r.hasColumns() && !rows[at].hasColumns() {
			at, named = i, n
		}
	}
	h := header{row: rows[at], separator: s, above: at, named: named, isAgreed: isAgreed(rows[at:])}
	exact := t.namedIn(h.row, sameSpelling)
	for _, r := range rows[at+1:] {
		if h.rival == nil && t.namedIn(r, sameSpelling) > exact {
			h.rival = r.cells
		}
		if len(r.cells) == len(h.cells) && len(r.cells) > 1 {
			h.alike++
		} else if r.filled > len(h.cells) {
			h.wider++
		}
	}
	return h
}

func (t *Table) namedIn(r row, same func(a, b string) bool) (named int) {
	for _, c := range t.columns {
		if n, err := strconv.Atoi(c.name); err == nil && n <= max(2, len(r.cells)) {
			continue // a column's number, not its name
		}
		if slices.ContainsFunc(r.cells, func(cell string) bool { return same(cell, c.name) }) {
			named++
		}
	}
	return named
}

// firstByShape returns the first row with columns, if the rows after it agree,
// and otherwise the first row.
func firstByShape(rows []row) int {
	first := slices.IndexFunc(rows, row.hasColumns)
	if first < 0 {
		return 0
	}
	// A title may have the separator in it. The header below is then wider than
	// the title, has no numbers, and stands after an empty row or over numbers.
	if i := slices.IndexFunc(rows, func(r row) bool { return r.filled > max(2, rows[first].filled) }); i > 0 && i+1 < len(rows) {
		r, next := rows[i], rows[i+1]
		if !r.hasNumber() && len(next.cells) == len(r.cells) && (r.afterEmpty || next.hasNumber()) {
			return i
		}
	}
	if isAgreed(rows[first:]) {
		return first
	}
	return 0
}

// isAgreed reports whether the first two rows, and most of all, have several
// cells. If not, the separator may be only text in a table of one column.
func isAgreed(rows []row) bool {
	several := 0
	for i, r := range rows {
		if len(r.cells) > 1 {
			several++
		} else if i < 2 {
			return false
		}
	}
	return several > 1 && 2*several > len(rows)
}

// rows cuts text into rows from start on, and leaves out the empty ones. It
// stops at a bad quote, which is reported when the rows are read in earnest.
func (s separator) rows(text []byte, start int) (rows []row) {
	for afterEmpty := false; ; {
		size, _ := (&rowScanner{separator: s}).size(text[start:], true)
		if size == 0 {
			return rows
		}
		r := row{cells: s.cells(trim(text[start : start+size])), end: start + size, afterEmpty: afterEmpty}
		for _, cell := range r.cells {
			if strings.TrimSpace(cell) != "" {
				r.filled++
			}
		}
		if afterEmpty = r.filled == 0; !afterEmpty {
			rows = append(rows, r)
		}
		start = r.end
	}
}
