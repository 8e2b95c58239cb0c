package linerate

import (
	"bytes"
	"time"

	"github.com/throttle/throttle/linerate/selector"
)

// The header is looked for once headerLines have come, the input pauses or
// trickles, or it ends. It must be among the first maxHeaderLines.
const (
	headerLines    = 50
	maxHeaderLines = 1000
)

// A rowSplitter cuts one source into its header and its rows.
type rowSplitter struct {
	table     *selector.Table
	maxSize   int64
	hasHeader bool
	firstRead time.Time
}

func newRowSplitter(c *Config) *rowSplitter { return &rowSplitter{table: c.Table, maxSize: c.MaxLine} }

// split is a splitFunc. The header with all above it is one unit.
func (r *rowSplitter) split(data []byte, why event) (c cut, err error) {
	isRow := r.hasHeader
	if isRow {
		// A live writer that has finished its line will not close an optional quote.
		gaveUp := why == silence && r.table.QuotesAreOptional() && bytes.HasSuffix(data, []byte("\n"))
		c.size, err = r.table.RowSize(data, why == ending || gaveUp)
	} else {
		c.size, err = r.splitHeader(data, why)
	}
	if c.size == 0 && int64(len(data)) > r.maxSize {
		c.size = len(data)
	} else if !isRow || r.table.IsEmpty(data[:c.size]) {
		c.role = uncounted
	}
	c.lines = countLines(data[:c.size], '\n')
	return c, err
}

func (r *rowSplitter) splitHeader(data []byte, why event) (size int, err error) {
	if r.firstRead.IsZero() {
		r.firstRead = time.Now()
	}
	size, lines := firstLines(data, maxHeaderLines, '\n')
	if why == ending && lines < maxHeaderLines {
		size = len(data)
	}
	lastChance := why == ending || lines == maxHeaderLines || int64(len(data)) > r.maxSize
	if !lastChance && why == arrival && lines < headerLines && time.Since(r.firstRead) < quiet {
		return 0, nil
	}
	if err := selector.CheckText(data); err != nil {
		return 0, err
	}
	// The first few lines nearly always do, and many take long.
	few, _ := firstLines(data, headerLines, '\n')
	if lines < headerLines {
		few = size
	}
	end, err := r.table.ReadHeader(data[:few])
	if end == 0 && few < size {
		end, err = r.table.ReadHeader(data[:size])
	}
	switch r.hasHeader = end > 0; {
	case r.hasHeader:
		return end, nil
	case !lastChance && (err == nil || lines < headerLines):
		return 0, nil // perhaps only a title has come
	case err != nil:
		return 0, err
	}
	return size, nil // of empty rows
}
