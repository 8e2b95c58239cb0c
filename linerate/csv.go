package linerate

import (
	"errors"
	"time"

	"github.com/throttle/throttle/linerate/selector"
)

// The header is looked for once headerLines have come, the input pauses or
// trickles, or it ends. It must be among the first maxHeaderLines.
const (
	headerLines    = 50
	maxHeaderLines = 1000
)

var errOpenQuote = errors.New("a quoted cell starts in this row and is never closed")

// rowState is what a unitFramer knows of a table.
type rowState struct {
	table     *selector.Table
	hasHeader bool // of the current source
	inQuotes  bool
	firstRead time.Time // of the current source

	source      int // counted from 0
	sourceStart int64
	headerSizes map[int]int64 // by source
}

func (f *unitFramer) cutRows(why event) error {
	for !f.rows.hasHeader {
		before := f.unitStart
		if err := f.readHeader(why); err != nil || !f.rows.hasHeader && f.unitStart == before {
			return err
		}
	}
	if err := f.cutLines(why); err != nil || why != ending {
		return err
	}
	if f.rows.inQuotes && !f.stopped.Load() {
		return &LineError{f.unitLine + 1, errOpenQuote}
	}
	return f.endUnit()
}

// readHeader passes on the header and all above it, if they have come.
func (f *unitFramer) readHeader(why event) error {
	text := f.in.Bytes(f.unitStart, f.in.End)
	size, lines := firstLines(text, maxHeaderLines, f.delimiter)
	lastChance := why == ending || lines == maxHeaderLines || int64(len(text)) > f.config.MaxLine
	if why == ending && lines < maxHeaderLines {
		size = len(text)
	}
	if f.rows.firstRead.IsZero() {
		f.rows.firstRead = time.Now()
	}
	if !lastChance && why == arrival && lines < headerLines && time.Since(f.rows.firstRead) < quiet {
		return nil
	}
	if err := checkText(text); err != nil {
		return err
	}
	end, err := f.findHeader(text[:size])
	switch {
	case end > 0:
	case f.stopped.Load():
		f.rows.hasHeader = true // the rows are only to be dropped
		return nil
	case !lastChance && (err == nil || lines < headerLines):
		return nil // perhaps only a title has come
	case err != nil:
		return err
	case size == 0 && len(text) > 0:
		return &TooLongError{f.line + 1, f.config.MaxLine}
	case size == 0:
		return nil
	}
	if f.rows.hasHeader = end > 0; !f.rows.hasHeader {
		end = size // of empty rows
	}
	header := unit{start: f.unitStart, end: f.unitStart + int64(end), line: f.line + 1, free: true}
	f.rows.headerSizes[f.rows.source] = header.end - f.rows.sourceStart
	f.line += countLines(text[:end], f.delimiter)
	f.unitStart, f.lineStart, f.scanned = header.end, header.end, header.end
	f.unitLine = f.line
	return f.stage.add(header)
}

// findHeader looks at the first few lines before it looks at many, which takes longer.
func (f *unitFramer) findHeader(text []byte) (end int, err error) {
	if few, lines := firstLines(text, headerLines, f.delimiter); lines == headerLines {
		if end, _ = f.rows.table.ReadHeader(text[:few]); end > 0 {
			return end, nil
		}
	}
	return f.rows.table.ReadHeader(text)
}

// endRowLine is endLine's part for a table: a row ends with a line that leaves no quote open.
func (f *unitFramer) endRowLine(line []byte) (err error) {
	f.rows.inQuotes, err = f.rows.table.EndsInQuotes(line, f.rows.inQuotes)
	if err != nil && !f.stopped.Load() {
		return &LineError{f.unitLine + 1, err}
	}
	if f.rows.inQuotes {
		return nil
	}
	return f.endUnit()
}

// endSource ends a table with its source. The next one has a header of its own.
func (p *Pipe) endSource() error {
	f, ok := p.framer.(*unitFramer)
	if !ok || f.rows == nil {
		return nil
	}
	err := f.cut(ending)
	f.rows.hasHeader = false
	f.rows.firstRead = time.Time{}
	f.rows.source++
	f.rows.sourceStart = f.in.End
	return f.catchUp(arrival, err)
}

// headerSize is zero unless a source is a table whose header has been read.
func (p *Pipe) headerSize(source int) int64 {
	if f, ok := p.framer.(*unitFramer); ok && f.rows != nil {
		return f.rows.headerSizes[source]
	}
	return 0
}
