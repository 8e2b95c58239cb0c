package capture

import (
	"cmp"
	"context"
	"time"

	"github.com/throttle/throttle/shaper/timeline"
)

const (
	// Frames from several interfaces reach a file out of order. They are sorted
	// within timeSlack, as far as maxHeld bytes allow, which also bounds the
	// wait for a missing fragment.
	timeSlack = 2 * time.Second
	maxHeld   = 16 << 20

	quietAfter = 200 * time.Millisecond
)

// A Summary says what a capture held, besides what a limit made of it.
type Summary struct {
	Frames      int
	Datagrams   int // a fragmented one counts once
	Snapped     int // datagrams whose payload was not all captured
	Incomplete  int // sets of fragments with one missing; they are not in Datagrams
	UnknownLink int // frames of a link type that cannot be searched for UDP
	Restarts    int // lasting jumps back in time, as where captures were joined
}

// A visitor is shown a capture's frames twice: in the order of their times,
// and later in the order of the file.
type visitor interface {
	// arrive takes each frame in time order. Times decrease only after restart.
	arrive(at time.Time, e *entry)
	restart()
	// retire takes each frame in file order, once it and the datagram that it is
	// part of have arrived. The entry is reused afterwards.
	retire(e *entry)
	// quiet says that the input has paused. It returns true to have the frames
	// that are held for sorting arrive now.
	quiet() (hurry bool)
	// checkpoint comes before each wait for input, and last of all. An error
	// ends the walk.
	checkpoint() error
}

type walker struct {
	visitor   visitor
	feed      *feed
	sorter    *timeline.Sorter[*entry]
	fragments reassembler
	summary   Summary
	turns     uint64

	held      []*batch // those with entries yet to retire
	oldest    int      // the index of the next to retire, in held[0]
	heldCount int
	heldBytes int
}

// walk shows v the whole capture, or as much as came before an error or the end
// of ctx. A read of r that is blocked at that moment is left to finish alone.
func walk(ctx context.Context, r *Reader, v visitor) (Summary, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	w := &walker{visitor: v, feed: startFeed(ctx, r), fragments: reassembler{open: map[assemblyKey]*assembly{}}}
	w.sorter = timeline.NewSorter(timeSlack, w.arrive, func(_, _ time.Time) {
		w.summary.Restarts++
		v.restart()
	})
	err := w.consume(ctx)
	w.holdAtMost(0)
	w.summary.Incomplete = w.fragments.incomplete
	return w.summary, cmp.Or(v.checkpoint(), err)
}

func (w *walker) consume(ctx context.Context) error {
	silence := time.NewTimer(quietAfter)
	defer silence.Stop()
	for w.visitor.checkpoint() == nil {
		select {
		case b, more := <-w.feed.batches:
			if ctx.Err() != nil {
				return ctx.Err()
			}
			if !more {
				return w.feed.err
			}
			w.admit(b)
			silence.Reset(quietAfter)
		case <-silence.C:
			if w.visitor.quiet() {
				w.sorter.Flush()
			}
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

func (w *walker) admit(b *batch) {
	w.held = append(w.held, b)
	entries := b.entries // b is recycled when the last of them retires
	for i := range entries {
		e := &entries[i]
		w.heldCount++
		w.heldBytes += e.footprint()
		if e.content == contentFragment {
			w.fragments.add(e)
		}
		w.sorter.Add(e.frame.Time, e)
		w.holdAtMost(maxHeld)
	}
}

func (w *walker) arrive(at time.Time, e *entry) {
	w.turns++
	e.turn = w.turns
	w.summary.Frames++
	switch e.content {
	case contentUnknownLink:
		w.summary.UnknownLink++
	case contentDatagram:
		w.summary.Datagrams++
		if e.datagram.Snapped() {
			w.summary.Snapped++
		}
	}
	if at.IsZero() { // no frame so far has had a time
		at = time.Unix(0, 0)
	}
	w.visitor.arrive(at, e)
}

// holdAtMost retires the frames that are ready, and hurries others until no more
// than limit bytes are held.
func (w *walker) holdAtMost(limit int) {
	for w.heldCount > 0 {
		e := &w.held[0].entries[w.oldest]
		switch a := e.assembly; {
		case e.turn > 0 && (a == nil || a.abandoned || a.last != nil && a.last.turn > 0):
			w.retire(e)
		case w.heldBytes <= limit:
			return
		case e.turn > 0 && a.last == nil:
			w.fragments.abandon(a)
		default:
			w.sorter.Release()
		}
	}
}

func (w *walker) retire(e *entry) {
	w.visitor.retire(e)
	w.heldCount--
	w.heldBytes -= e.footprint()
	if w.oldest++; w.oldest == len(w.held[0].entries) {
		w.feed.recycle(w.held[0])
		w.held[0] = nil
		w.held, w.oldest = w.held[1:], 0
	}
}
