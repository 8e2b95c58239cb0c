package selector

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// A Table is the layout of one CSV input: its separator, and the columns that
// selectors name. Give it to a linerate.Pipe, which calls its methods. Its
// selectors must not be used while it reads the header.
type Table struct {
	// OnGuess, if set, is told of the header when no selector names a column of it
	// and another row could have been meant. title is how many rows stand above it.
	OnGuess func(header string, title int)
	// MayLackHeader says that the input may have none, so that OnGuess is told of
	// every header that no selector names a column of.
	MayLackHeader bool
	// OnRival, if set, is told of a header that has a selector's column only in
	// another letter case, and of a later row that spells it exactly. Either the
	// first is a title, or the second has that word as a value.
	OnRival func(header, rival string)

	given     separator // or zero
	separator separator // the one that the header shows
	names     []string
	columns   []*column
	rows      rowScanner
}

// NewTable returns the Table in which the selectors find their columns. For
// them, field:N now means csv:N. The separator is one byte, or `\t` for a tab.
// If it is empty, a first line such as sep=; gives it, or else the header does:
// a comma, a semicolon, a tab or a bar.
func NewTable(separatorText string, selectors ...*Selector) (*Table, error) {
	t := &Table{}
	if text := strings.ReplaceAll(separatorText, `\t`, "\t"); text != "" {
		if len(text) > 1 || strings.ContainsAny(text, "\"\r\n\x00") {
			return nil, fmt.Errorf(`%q cannot separate CSV cells; give one ASCII character, such as ; or \t`, separatorText)
		}
		t.given = separator(text[0])
	}
	for _, s := range selectors {
		for _, part := range s.parts() {
			switch field := part.picker.(type) {
			case blankField:
				part.picker = &column{name: strconv.Itoa(int(field))}
			case separatedField:
				part.picker = &column{name: strconv.Itoa(field.number)}
			}
			if c, ok := part.picker.(*column); ok {
				t.columns = append(t.columns, c)
			}
		}
	}
	return t, nil
}

// ReadHeader finds the header among the first lines of an input, and returns
// where it ends. The more rows follow it in text, the surer it is told from a
// title. It returns zero if all the rows are empty. Once the Table has a
// header, that of any further input must be the same.
func (t *Table) ReadHeader(text []byte) (end int, err error) {
	h, err := t.findHeader(text)
	switch {
	case err != nil || h.end == 0:
		return 0, err
	case t.names != nil:
		return t.furtherHeader(h)
	}
	for _, c := range t.columns {
		if c.index, err = c.indexIn(h.cells); err != nil {
			return 0, err
		}
		c.separator = h.separator
	}
	t.separator, t.rows.separator, t.names = h.separator, h.separator, h.cells
	if t.OnGuess != nil && h.named == 0 && (t.MayLackHeader || h.above > 0 || h.alike == 0 && h.wider > 0) {
		t.OnGuess(listNames(h.cells), h.above)
	}
	if t.OnRival != nil && h.rival != nil {
		t.OnRival(listNames(h.cells), listNames(h.rival))
	}
	return h.end, nil
}

// furtherHeader returns the end of a later input's header, which must be as the first.
func (t *Table) furtherHeader(h header) (end int, err error) {
	if h.separator != t.separator || !slices.EqualFunc(h.cells, t.names, sameName) {
		return 0, fmt.Errorf("a later file's header (%s) differs from the first's (%s), or has another separator", listNames(h.cells), listNames(t.names))
	}
	return h.end, nil
}

// Names returns the cells of the header, once it has been read.
func (t *Table) Names() []string { return t.names }

// Column returns a Selector for the column that has index i in [Table.Names].
func (t *Table) Column(i int) *Selector {
	number := strconv.Itoa(i + 1)
	return &Selector{"csv:" + number, &column{name: number, index: i, separator: t.separator}}
}

// RowSize returns the length of the row that data starts with, below the header.
// If it needs more data it returns zero, and must be given the same start again.
// atEnd says that no more will come.
func (t *Table) RowSize(data []byte, atEnd bool) (int, error) { return t.rows.size(data, atEnd) }

// QuotesAreOptional reports whether a quote that pairs with none is plain text, as it is between tabs.
func (t *Table) QuotesAreOptional() bool { return t.separator == '\t' }

// IsEmpty reports whether a row has no text in any cell.
func (t *Table) IsEmpty(row []byte) bool {
	quotes := 0
	for _, c := range row {
		switch c {
		case byte(t.separator):
			if quotes == 1 {
				return false
			}
			quotes = 0
		case '"':
			if quotes++; quotes > len(`""`) {
				return false
			}
		case ' ', '\t', '\r', '\n':
		default:
			return false
		}
	}
	return true
}

// indexIn finds the column in a header: by its number, else by its exact name,
// else by its name in any letter case.
func (c *column) indexIn(header []string) (int, error) {
	if n, err := strconv.Atoi(c.name); err == nil && 1 <= n && n <= len(header) {
		return n - 1, nil
	}
	for _, same := range []func(a, b string) bool{sameSpelling, sameName} {
		matches := func(cell string) bool { return same(cell, c.name) }
		i := slices.IndexFunc(header, matches)
		if i < 0 {
			continue
		}
		if j := slices.IndexFunc(header[i+1:], matches); j >= 0 {
			return 0, fmt.Errorf("columns %d and %d are both named %q; give the number, as in csv:%[1]d", i+1, i+j+2, c.name)
		}
		return i, nil
	}
	return 0, fmt.Errorf("there is no column %q; the header has %s", c.name, listNames(header))
}

func sameSpelling(a, b string) bool { return tidy(a) == tidy(b) }
func sameName(a, b string) bool     { return strings.EqualFold(tidy(a), tidy(b)) }

// tidy removes a name's padding, and makes each gap in it one space.
func tidy(name string) string { return strings.Join(strings.Fields(name), " ") }

func listNames(header []string) string {
	const mostListed = 100
	var names []string
	for _, cell := range header[:min(len(header), mostListed)] {
		names = append(names, fmt.Sprintf("%.60q", tidy(cell)))
	}
	if len(header) > mostListed {
		names = append(names, "and more")
	}
	return strings.Join(names, ", ")
}
