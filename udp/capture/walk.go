package capture

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"time"

	"github.com/throttle/throttle/shaper/timeline"
)

const (
	// Frames from several interfaces reach a file out of order. They are sorted
	// within timeSlack, as far as the bounds on what is held allow. Those also
	// bound the wait for a missing fragment.
	timeSlack     = 2 * time.Second
	maxHeldBytes  = 16 << 20
	maxHeldFrames = 1 << 14
)

// A Summary says what a capture held, besides what a limit made of it.
type Summary struct {
	Frames     int
	Datagrams  int // a fragmented one counts once
	Snapped    int // datagrams whose payload was not all captured
	Incomplete int // sets of fragments with one missing; they are not in Datagrams
	Unopened   int // frames that may hide UDP: of an unknown kind, encrypted, tunnelled or damaged
	Restarts   int // lasting jumps back in time, as where captures were joined
}

// An entry is a frame on its way through a walk.
type entry struct {
	frame    Frame
	datagram Datagram  // if content is contentDatagram
	assembly *assembly // if the frame is a fragment
	offset   int64     // in the file, of the end of the frame before
	turn     uint64    // its place in time order, from 1; 0 until it has arrived
	content  content
	passed   bool // it was forwarded on arrival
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
	// idle says that the input has paused. It returns true to have the frames
	// that are held for sorting arrive now.
	idle() (hurry bool)
	// checkpoint comes before each wait for input, and last of all. An error
	// ends the walk.
	checkpoint() error
}

type walker struct {
	visitor   visitor
	in        *input
	decoder   decoder
	sorter    *timeline.Sorter[*entry]
	fragments reassembler
	summary   Summary

	held          []entry // a ring
	read, retired uint
	spent         []spentBuffer
}

// A spentBuffer can be used again once so many frames have retired.
type spentBuffer struct {
	buffer []byte
	frames uint
}

// walk shows v the whole capture, or as much as came before an error or the end
// of ctx. A read of r that is blocked at that moment is left to finish alone.
func walk(ctx context.Context, r *Reader, v visitor) (Summary, error) {
	w := &walker{visitor: v, in: r.in, held: make([]entry, maxHeldFrames), fragments: reassembler{open: map[assemblyKey]*assembly{}}}
	w.sorter = timeline.NewSorter(timeSlack, w.arrive, w.restart)
	r.in.exchange = w.exchange
	r.in.source = &readAheadReader{ctx: ctx, source: r.in.source, before: v.checkpoint, idle: w.idle}
	err := w.readAll(r)
	w.holdAtMost(0)
	w.summary.Incomplete = w.fragments.incomplete
	return w.summary, cmp.Or(v.checkpoint(), ctx.Err(), err)
}

func (w *walker) readAll(r *Reader) error {
	var p packet
	for {
		e := &w.held[w.read%maxHeldFrames]
		e.assembly, e.offset, e.turn, e.passed = nil, w.in.offset, 0, false
		if err := r.Read(&e.frame); err != nil {
			if errors.Is(err, io.EOF) {
				return nil
			}
			return err
		}
		w.read++
		switch e.content = w.decoder.frame(&e.frame, &p); {
		case e.content == contentFragment:
			w.fragments.add(e, &p)
		case e.content == contentDatagram && !w.decoder.datagram(&p, &e.datagram):
			e.content = contentUnopened
		}
		w.sorter.Add(e.frame.Time, e)
		w.holdAtMost(maxHeldFrames - 1)
	}
}

func (w *walker) arrive(at time.Time, e *entry) {
	w.summary.Frames++
	e.turn = uint64(w.summary.Frames)
	switch e.content {
	case contentUnopened:
		w.summary.Unopened++
	case contentDatagram:
		w.fragments.arrived(e)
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

func (w *walker) restart(_, _ time.Time) {
	w.summary.Restarts++
}

func (w *walker) idle() {
	if w.visitor.idle() {
		w.sorter.Flush()
	}
}

// holdAtMost retires the frames that are ready, and hurries others while too
// many are held.
func (w *walker) holdAtMost(frames uint) {
	for w.retired < w.read {
		e := &w.held[w.retired%maxHeldFrames]
		switch a := e.assembly; {
		case e.turn > 0 && (a == nil || a.abandoned || a.last != nil && a.last.turn > 0):
			w.visitor.retire(e)
			w.retired++
		case w.read-w.retired <= frames && w.in.offset-e.offset <= maxHeldBytes:
			return
		case e.turn > 0 && a.last == nil:
			w.fragments.abandon(a)
		default:
			w.sorter.Release()
		}
	}
}

func (w *walker) exchange(spent []byte) (spare []byte) {
	if n := len(w.spent); n > 0 && w.spent[n-1].frames == w.read {
		return spent // no frame has been read from it
	}
	if cap(spent) == bufferSize { // a larger one is left to the collector
		w.spent = append(w.spent, spentBuffer{spent, w.read})
	}
	if len(w.spent) > 0 && w.spent[0].frames <= w.retired {
		spare = w.spent[0].buffer
		w.spent = slices.Delete(w.spent, 0, 1)
	}
	return spare
}
