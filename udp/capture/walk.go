package capture

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/throttle/throttle/shaper/driver/timeline"
)

const (
	// Frames from several interfaces reach a file out of order. They are sorted
	// within timeSlack, as far as the bounds on what is held allow. Those also
	// bound the wait for a missing fragment.
	timeSlack     = 2 * time.Second
	maxHeldBytes  = 16 << 20
	maxHeldFrames = 1 << 14

	// checkpointsKept is how many checkpoints a retired entry outlives, so that a
	// visitor can go on working on it in the background.
	checkpointsKept = 4

	// idleAfter is how long the input must be silent to count as paused.
	idleAfter = 200 * time.Millisecond
)

// ErrUnsorted means that a datagram comes too long after its time to be sorted
// into place. Judging it there would give other drops than the times call for.
var ErrUnsorted = errors.New("a datagram is too far out of order to sort")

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
	Strays     int // frames with a time far from those around them, judged at the time before
}

// walkOptions say what a visitor needs. A datagram that it does not want is
// shown as a frame that holds no UDP.
type walkOptions struct {
	port        uint16 // of the receiver; zero is any
	markReplies bool
	skipReplies bool
	anyTimes    bool // times decide nothing, so those that make no clock are no error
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
	isReply  bool // if the walk marks replies
	passed   bool // it was forwarded on arrival
}

// A visitor is shown a capture's frames twice: in the order of their times,
// and later in the order of the file.
type visitor interface {
	// arrive takes each frame in time order. Times never decrease: after a jump
	// back in the file's, they run on from where they were.
	arrive(at time.Time, e *entry)
	// retire takes each frame in file order, once it and the datagram that it is
	// part of have arrived. The entry is reused after checkpointsKept checkpoints.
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
	input     *readAhead
	sorter    *timeline.Sorter[*entry]
	fragments reassembler
	summary   Summary

	options       walkOptions
	conversations *conversations // nil unless replies matter
	shift         time.Duration
	lastShift     time.Duration // that the last frame showed

	lateBy time.Duration // of the frame being added, if it could not be sorted

	added, retired uint64 // frames
	offset         int64  // in the file, of about the end of the last frame added
}

// walk shows v the whole capture, or as much as came before an error or the end of ctx.
func walk(ctx context.Context, r *Reader, v visitor, options walkOptions) (Summary, error) {
	w := &walker{visitor: v, options: options, input: startReadAhead(r), fragments: reassembler{open: map[assemblyKey]*assembly{}}}
	if options.markReplies || options.skipReplies {
		w.conversations = newConversations()
	}
	w.sorter = timeline.NewSorter(timeSlack, w.arrive, w.jumpBack)
	if !options.anyTimes {
		w.sorter.OnStray = func(_, _ time.Time) { w.summary.Strays++ }
		w.sorter.OnUnsorted = func(late, judged time.Time) { w.lateBy = judged.Sub(late) }
	}
	err := w.addAll(ctx)
	close(w.input.stop)
	w.holdAtMost(0)
	if err == nil && w.sorter.Err() != nil && !options.anyTimes {
		err = &ReadError{w.offset, w.sorter.Err()}
	}
	w.summary.Incomplete = w.fragments.incomplete
	return w.summary, cmp.Or(v.checkpoint(), ctx.Err(), err)
}

func (w *walker) addAll(ctx context.Context) error {
	var retired [checkpointsKept]uint64 // before each of the latest checkpoints
	for i := 0; ; i++ {
		retired[i%checkpointsKept] = w.retired
		b := w.nextBatch(ctx)
		w.input.retired.Store(retired[(i+1)%checkpointsKept])
		for w.added < b.frames {
			if err := w.add(w.input.entry(w.added)); err != nil {
				return err
			}
		}
		if errors.Is(b.err, io.EOF) {
			return nil
		} else if b.err != nil {
			return b.err
		}
	}
}

func (w *walker) nextBatch(ctx context.Context) batch {
	for silence := time.After(idleAfter); ; {
		if err := cmp.Or(w.visitor.checkpoint(), ctx.Err()); err != nil {
			return batch{err: err}
		}
		select {
		case b := <-w.input.batches:
			return b
		case <-ctx.Done():
		case <-silence:
			if w.visitor.idle() {
				w.sorter.Flush()
			}
		}
	}
}

func (w *walker) add(e *entry) error {
	w.added++
	w.offset = e.offset + int64(len(e.frame.Data)+len(e.frame.options))
	if e.content == contentFragment {
		w.fragments.add(e)
	}
	w.lateBy = 0
	if err := w.sorter.Add(e.frame.Time, e); err != nil && !w.options.anyTimes {
		return &ReadError{e.offset, err}
	}
	if w.lateBy > 0 && e.content == contentDatagram && w.wantsPort(e) {
		return &ReadError{e.offset, fmt.Errorf("%w within %d frames or %d MiB: frame %d is %v behind those already judged",
			ErrUnsorted, maxHeldFrames, maxHeldBytes>>20, w.added, w.lateBy)}
	}
	w.holdAtMost(maxHeldFrames - 1)
	return nil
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

func (w *walker) wantsPort(e *entry) bool {
	return w.options.port == 0 || e.datagram.To.Port() == w.options.port
}

// selectDatagram counts a datagram, and hides it if it is not selected.
func (w *walker) selectDatagram(e *entry) {
	d := &e.datagram
	if !w.wantsPort(e) {
		w.summary.OtherPorts++
		e.content = contentOther
		return
	}
	e.isReply = w.conversations != nil && w.conversations.isReply(d.From, d.To)
	if e.isReply && w.options.skipReplies {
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

// holdAtMost retires the frames that are ready, and hurries others while too
// many are held.
func (w *walker) holdAtMost(frames uint64) {
	for w.retired < w.added {
		e := w.input.entry(w.retired)
		switch a := e.assembly; {
		case e.turn > 0 && (a == nil || a.abandoned || a.last != nil && a.last.turn > 0):
			w.visitor.retire(e)
			w.retired++
		case w.added-w.retired <= frames && w.offset-e.offset <= maxHeldBytes:
			return
		case e.turn > 0 && a.last == nil:
			w.fragments.abandon(a)
		default:
			w.sorter.Release()
		}
	}
}
