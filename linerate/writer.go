package linerate

import (
	"context"
	"io"
	"slices"
	"sync"

	"github.com/throttle/throttle/linerate/internal/stream"
	"github.com/throttle/throttle/shaper"
)

// A writer takes the spans that have been judged to the output, or to
// [Config.Dropped].
type writer struct {
	config    *Config
	engine    *engine
	in        *stream.Input
	out       *stream.Output
	datagrams *datagrams    // nil unless they take the place of out
	watch     *readerWatch  // nil unless the reader is waited for
	recent    *recentWrites // nil unless what is unread can be taken back
	dropped   *droppedLog   // nil without Config.Dropped
	summary   *summarizer   // nil without Config.Summary
	unsent    unsent

	mu       sync.Mutex // is held while writing, since summaries come on a goroutine of their own
	gathered gathered
	midLine  bool // the last span lacked its delimiter
	cutOff   bool // something that passed was not written, so nothing more may be
	cutShort bool // and the output ends inside a unit
}

func newWriter(c *Config, e *engine, dst io.Writer, sender Sender) (*writer, error) {
	w := &writer{config: c, engine: e, out: stream.NewOutput(dst), dropped: newDroppedLog(c)}
	w.in, w.summary = stream.NewInput(w.out), newSummarizer(w)
	if sender != nil {
		w.datagrams = &datagrams{Sender: sender, config: c, maxPayload: sender.MaxPayload()}
	}
	if !stream.TellsUnread(dst) {
		if c.Unread > 0 && c.Unread != UnreadUnlimited {
			return nil, ErrNotAPipe
		}
		return w, nil
	}
	w.recent = new(recentWrites)
	if !c.Drop && c.Unread != UnreadUnlimited {
		w.watch = &readerWatch{config: c, engine: e}
		w.watch.ownLimitsApply.Store(holdAtReader(allOf(c.Shaping.LimitsFor)))
	}
	return w, nil
}

// open readies the writer. Once ctx ends, it no longer waits for the reader. Fail is told of the first error.
func (w *writer) open(ctx context.Context, fail func(error)) error {
	if err := w.out.Open(ctx, fail); err != nil {
		return err
	}
	if w.dropped != nil {
		w.dropped.fail = fail
	}
	if w.watch != nil {
		w.watch.start(w.out)
	}
	return nil
}

// close returns the first error of the output, and of [Config.Dropped].
func (w *writer) close() (writeErr, saveErr error) {
	if w.watch != nil {
		w.watch.gate.Stop()
	}
	return w.out.Close(), w.dropped.flush()
}

// gathered is spans that share one write.
type gathered struct {
	start, end int64  // in the output, once it is written
	buf        []byte // empty for a span that is written alone, with no copy
	spans      []span // their data is in buf, or in an earlier copy of it
}

func (g *gathered) add(s span) {
	g.buf = append(g.buf, s.data...)
	s.data = g.buf[len(g.buf)-len(s.data):]
	g.spans = append(g.spans, s)
}

// connect sets the hooks for spans that may have to outlive the input's window.
func (w *writer) connect(hooks *shaper.Hooks[span]) {
	hooks.Keep, hooks.Size = span.keep, span.size
	hooks.Forward = func(s span) {
		w.forward(s)
		s.release()
	}
	hooks.Drop = func(s span, why shaper.Reason) {
		w.drop(s, why)
		s.release()
	}
}

// forward writes s by the next flush, and has it counted as sent or lost.
func (w *writer) forward(s span) {
	if w.summary != nil { // nothing else writes beside the engine
		w.mu.Lock()
		defer w.mu.Unlock()
		w.midLine = s.data[len(s.data)-1] != w.config.delimiter()
	}
	// After a stop, only the rest of a line may go. Many units may have passed
	// at once, and a slow reader would take longer than a signal allows.
	if w.cutOff || s.units > 0 && w.engine.stopped.Load() {
		w.writeGathered()
		w.abandon(s)
		return
	}
	w.write(s)
}

func (w *writer) flush() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.writeGathered()
}

// insertLine writes a line of the Pipe's own, which is neither limited nor counted.
func (w *writer) insertLine(text []byte) {
	if w.midLine {
		text, w.midLine = slices.Insert(text, 0, w.config.delimiter()), false
	}
	w.write(span{data: append(text, w.config.delimiter()), offset: inserted})
}

// write gathers s with others, unless it is worth a write of its own.
func (w *writer) write(s span) {
	alone := len(s.data) >= stream.MinSplice && w.datagrams == nil && !w.mustCopy(s)
	if alone || len(w.gathered.buf)+len(s.data) > stream.ReadSize {
		w.writeGathered()
	}
	if w.watch != nil {
		w.watch.add(s, w.out.Written()+int64(len(w.gathered.buf)), alone)
	}
	switch {
	case !alone:
		w.gathered.add(s)
	case w.cutOff:
		w.account(s, 0)
	default:
		w.watch.commit()
		if w.recent != nil {
			w.gathered.spans = append(w.gathered.spans, s)
			w.gathered = w.recent.exchange(w.gathered, len(s.data), w.out)
		}
		w.account(s, w.in.Send(s.data, s.offset))
	}
}

func (w *writer) writeGathered() {
	g := &w.gathered
	switch {
	case len(g.spans) == 0:
	case w.datagrams != nil:
		w.sendDatagrams()
	default:
		w.writeStream()
	}
	g.buf, g.spans = g.buf[:0], g.spans[:0]
}

func (w *writer) writeStream() {
	g, written := w.gathered, 0
	if !w.cutOff {
		w.watch.commit()
		if w.recent != nil {
			w.gathered = w.recent.exchange(g, len(g.buf), w.out)
		}
		written = w.out.Write(g.buf)
	}
	var sent shaper.Cost
	for _, s := range g.spans {
		switch {
		case written < len(s.data):
			w.account(s, max(written, 0))
		case s.offset != inserted:
			sent = sent.Plus(s.cost())
		}
		written -= len(s.data)
	}
	w.engine.Sent(sent)
}

// account counts a span, of which the first bytes are written. If a stop has
// cut the write short, it first tries to finish the unit that was under way.
func (w *writer) account(s span, written int) {
	delimiter := w.config.delimiter()
	if written < len(s.data) && !w.cutOff {
		end := s.boundary(written, delimiter)
		written += w.out.Finish(s.data[written:end])
		w.cutShort = written < end
	}
	switch {
	case s.offset == inserted:
		w.cutOff = w.cutOff || written < len(s.data)
	case written == len(s.data):
		w.engine.Sent(s.cost())
	default:
		sent, rest := s.cutShort(written, delimiter)
		w.engine.Sent(sent.cost())
		w.abandon(rest)
	}
}

// abandon drops a span that has passed the limit, and all that pass after it.
func (w *writer) abandon(s span) {
	w.cutOff = true
	why := shaper.ReasonClosed
	if w.out.Failed() {
		why = shaper.ReasonSend
	}
	w.engine.Lost(s.cost(), why)
	w.save(s, why)
}

// drop takes a span that has not passed the limit. Any goroutine may call it.
func (w *writer) drop(s span, why shaper.Reason) {
	full := w.summary != nil && w.summary.count(s)
	w.save(s, why)
	if full && why != shaper.ReasonClosed { // a stop must not wait for the output
		w.summary.write(false)
	}
}

// save saves and reports a span that is not forwarded.
func (w *writer) save(s span, why shaper.Reason) {
	if why == shaper.ReasonClosed || why == shaper.ReasonSend {
		w.takeBackIfStopped()
		w.unsent.add(s)
	}
	if w.dropped != nil {
		w.dropped.write(s)
	}
	if w.config.OnDrop != nil {
		w.config.OnDrop(s.data, why)
	}
}
