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
	Datagrams  int // those judged or replayed; a fragmented one counts once
	Snapped    int // of those, the ones whose payload was not all captured
	OtherPorts int // datagrams left alone for their port
	Replies    int // datagrams that a replay left out
	Incomplete int // sets of fragments with one missing
	Unopened   int // frames that may hide UDP: unknown, encrypted, tunnelled or damaged
	JumpsBack  int // lasting jumps back in time, as where captures were joined
}

// A selection says which datagrams a visitor sees as such. The others are
// frames like any that hold no UDP.
type selection struct {
	port        uint16 // of the receiver; zero is any
	markReplies bool
	skipReplies bool
}

// An entry is a frame on its way through a walk.
type entry struct {
	frame    Frame
	datagram Datagram      // if content is contentDatagram
	assembly *assembly     // if the frame is a fragment
	offset   int64         // in the file, of the end of the frame before
	turn     uint64        // its place in time order, from 1; 0 until it has arrived
	shift    time.Duration // how far the clock is ahead of the file's times, after a jump back
	content  content
	isReply  bool // if the selection marks replies
	passed   bool // it was forwarded on arrival
}

// A visitor is shown a capture's frames twice: in the order of their times,
// and later in the order of the file.
type visitor interface {
	// arrive takes each frame in time order. Times never decrease: after a jump
	// back in the file's, they run on from where they were.
	arrive(at time.Time, e *entry)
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

	selection     selection
	conversations *conversations // nil unless replies matter
	shift         time.Duration
	lastShift     time.Duration // that the last frame showed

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
func walk(ctx context.Context, r *Reader, v visitor, s selection) (Summary, error) {
	w := &walker{visitor: v, selection: s, in: r.in, held: make([]entry, maxHeldFrames), fragments: reassembler{open: map[assemblyKey]*assembly{}}}
	if s.markReplies || s.skipReplies {
		w.conversations = newConversations()
	}
	w.sorter = timeline.NewSorter(timeSlack, w.arrive, w.jumpBack)
	r.in.exchange = w.exchange
	r.in.source = &readAheadReader{ctx: ctx, source: r.in.source, before: v.checkpoint, idle: w.idle}
	err := w.readAll(r)
	w.holdAtMost(0)
	if err == nil && w.sorter.Err() != nil {
		err = &ReadError{r.in.offset, w.sorter.Err()}
	}
	w.summary.Incomplete = w.fragments.incomplete
	return w.summary, cmp.Or(v.checkpoint(), ctx.Err(), err)
}

func (w *walker) readAll(r *Reader) error {
	var p packet
	for {
		e := &w.held[w.read%maxHeldFrames]
		e.assembly = nil
		e.offset = w.in.offset
		e.turn = 0
		e.passed = false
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
		if err := w.sorter.Add(e.frame.Time, e); err != nil {
			return &ReadError{e.offset, err}
		}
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
		w.selectDatagram(e)
	}
	if at.IsZero() { // no frame so far has had a time
		at = time.Unix(0, 0)
	}
	if w.summary.JumpsBack > 0 && !e.frame.Time.IsZero() {
		shift := at.Sub(e.frame.Time)
		if shift == w.lastShift { // one frame alone may have a wild time
			w.shift = shift
		}
		w.lastShift = shift
	}
	e.shift = w.shift
	w.visitor.arrive(at, e)
}

// selectDatagram counts a datagram, and hides it if it is not selected.
func (w *walker) selectDatagram(e *entry) {
	d := &e.datagram
	if w.selection.port != 0 && d.To.Port() != w.selection.port {
		w.summary.OtherPorts++
		e.content = contentOther
		return
	}
	e.isReply = w.conversations != nil && w.conversations.isReply(d.From, d.To)
	if e.isReply && w.selection.skipReplies {
		w.summary.Replies++
		e.content = contentOther
		return
	}
	w.summary.Datagrams++
	if d.Snapped() {
		w.summary.Snapped++
	}
}

func (w *walker) jumpBack(_, _ time.Time) { w.summary.JumpsBack++ }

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
