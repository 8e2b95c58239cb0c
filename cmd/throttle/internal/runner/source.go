package runner

import (
	"bytes"
	"fmt"
	"io"
	"math"
	"os"
	"time"

	"github.com/throttle/throttle/shaper"
)

// A source is the input of a run.
type source struct {
	*lineReader
	// again is the input from its start, if it is a regular file.
	again *io.SectionReader
}

// Open reads the header of in, if it is a table, and the files of Config.Done and Config.Failed.
func (r *Runner) Open(in io.Reader) (err error) {
	f := format{r.config.Null, r.config.Table}
	r.source = source{newLineReader(in, f), reopen(in)}
	var header []byte
	if f.table != nil {
		// Without a header there are no rows, and no way to read those of the files.
		if header, err = r.source.readHeader(); header == nil {
			return err
		}
	}
	if r.done, err = openJournal(r.config.Done, f, nil); err != nil {
		return fmt.Errorf("--resume: %w", err)
	}
	if r.failed, err = openJournal(r.config.Failed, f, header); err != nil {
		return fmt.Errorf("--failed: %w", err)
	}
	return nil
}

func reopen(in io.Reader) *io.SectionReader {
	file, ok := in.(*os.File)
	if !ok {
		return nil
	}
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return nil
	}
	offset, err := file.Seek(0, io.SeekCurrent)
	if err != nil {
		return nil
	}
	return io.NewSectionReader(file, offset, math.MaxInt64-offset)
}

// CountLines returns how many lines there are to run, or 0 if the input is no
// regular file. It is for once, between Open and Run.
func (r *Runner) CountLines() (count int64) {
	if r.source.again == nil {
		return 0
	}
	done := r.done.copy()
	lines := newLineReader(r.source.again, r.source.format)
	for range r.source.count { // the header
		lines.scan()
	}
	for line := lines.next(); line != nil; line = lines.next() {
		if !done.take(line) {
			count++
		}
	}
	return count
}

// read schedules each line that an earlier run has not done.
func (r *Runner) read() (err error) {
	var index int64
	for line := r.source.next(); line != nil; line = r.source.next() {
		if r.done.take(line) {
			r.update(func() { r.counts.Skipped++ })
			continue
		}
		// As in a pipe, a line's ending counts toward a byte rate.
		t := &task{number: r.source.number, index: index, cost: shaper.Cost{Units: 1, Bytes: int64(len(line)) + 1}}
		index++
		if r.config.Cost != nil {
			if t.cost.Tokens, err = r.config.Cost(line); err != nil {
				return fmt.Errorf("line %d: --cost: %w", t.number, err)
			}
		}
		r.update(func() { r.counts.Left++ })
		if r.ctx.Err() == nil { // after a stop, lines are only counted
			t.text = bytes.Clone(line)
			r.admit(t)
		}
	}
	r.update(func() { r.counts.ReadAll = r.source.err == nil })
	return r.source.err
}

// admit queues a line, or fails it at once if it makes no command line.
func (r *Runner) admit(t *task) {
	if !r.schedule.reserve(t) {
		return
	}
	r.update(func() { r.received = r.received.Plus(t.cost) })
	if _, err := r.config.Command.arguments(t.text); err != nil {
		r.update(func() { r.started = r.started.Plus(t.cost) })
		r.results.add(result{task: t, failure: err})
		return
	}
	var key []byte
	if r.config.Key != nil {
		key = r.config.Key(t.text)
	}
	r.schedule.add(t, key)
}

// awaitCount lets the reader count the lines that a stop has left. A file is read
// to its end. Any other input may be endless, and gets only a moment.
func (r *Runner) awaitCount(read <-chan struct{}) {
	var timeout <-chan time.Time
	if r.source.again == nil {
		timeout = time.After(100 * time.Millisecond)
	}
	select {
	case <-read:
	case <-timeout:
	}
}
