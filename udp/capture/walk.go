package capture

import (
	"cmp"
	"context"
	"errors"
	"io"
	"time"

	"github.com/throttle/throttle/shaper/driver/timeline"
	"github.com/throttle/throttle/udp"
	"github.com/throttle/throttle/udp/internal/link"
)

const (
	// Frames from several interfaces reach a file out of order. They are sorted
	// within timeSlack, as far as the bounds on what is held allow. Those also
	// bound the wait for a missing fragment.
	timeSlack     = 2 * time.Second
	maxHeldBytes  = 16 << 20
	maxHeldFrames = 1 << 14

	// idleAfter is how long the input must be silent to count as paused.
	idleAfter = 200 * time.Millisecond
)

// A Datagram is a UDP datagram found in a capture.
type Datagram struct {
	udp.Datagram
	Size int // of the payload on the wire
}

// Snapped reports whether the capture has only the start of the payload.
func (d *Datagram) Snapped() bool { return len(d.Payload) < d.Size }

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
	Strays     int // frames that could not be sorted into place, and were judged at the time before
}

// Scan passes each datagram of a capture to visit, in time order, with its
// fragments joined. The datagram is valid only during the call. Times never
// decrease: after a jump back in the file's, they run on from where they were.
func Scan(ctx context.Context, r *Reader, visit func(time.Time, *Datagram)) (Summary, error) {
	return walk(ctx, r, visitor{arrive: func(at time.Time, e *entry) {
		if e.content == contentDatagram {
			visit(at, &e.datagram)
		}
	}})
}

// A visitor is shown a capture's frames twice: in the order of their times, and
// later in the order of the file. Only arrive is required. A datagram that it
// does not want is shown as a frame that holds no UDP.
type visitor struct {
	arrive func(at time.Time, e *entry) // with the times of [Scan]
	retire func(e *entry)               // once e and the datagram that it is part of have arrived
	flush  func(idle bool) error        // before each wait for input, and when a wait grows long

	port        uint16 // of the receiver; zero is any
	markReplies bool
	skipReplies bool
	anyTimes    bool // times decide nothing, so those that make no clock are no error
	realTime    bool // frames are not held for sorting while the input is idle
}

type walker struct {
	visitor       visitor
	sorter        *timeline.Sorter[*entry]
	fragments     reassembler
	conversations conversations
	summary       Summary

	oldest, newest *entry // of the frames that have not retired
	held           int
	inUse          blocks // those of the frame that retired last
	offset         int64  // in the file, of about the end of the newest frame
}

// walk shows v the whole capture, or as much as came before an error or the end of ctx.
func walk(ctx context.Context, r *Reader, v visitor) (Summary, error) {
	w := &walker{visitor: v, fragments: reassembler{open: map[assemblyKey]*assembly{}}}
	w.sorter = timeline.NewSorter(timeSlack, w.arrive, func(_, _ time.Time) { w.summary.JumpsBack++ })
	if !v.anyTimes {
		w.sorter.OnStray = func(_, _ time.Time) { w.summary.Strays++ }
		w.sorter.OnUnsorted = w.sorter.OnStray
	}
	stop := make(chan struct{})
	err := w.addAll(ctx, readBatches(r, stop))
	close(stop)
	w.sorter.Flush()
	w.holdAtMost(0)
	if errors.Is(err, io.EOF) {
		err = w.checkTimes(w.offset, w.sorter.Err())
	}
	w.summary.Incomplete = w.fragments.incomplete
	return w.summary, cmp.Or(w.flush(false), ctx.Err(), err)
}

func (w *walker) addAll(ctx context.Context, batches <-chan batch) (err error) {
	for idle := false; err == nil; err = cmp.Or(err, w.flush(idle), ctx.Err()) {
		var silence <-chan time.Time
		if !idle {
			silence = time.After(idleAfter)
		}
		select {
		case b := <-batches:
			idle, err = false, cmp.Or(w.add(b.first), b.err)
		case <-silence:
			if idle = true; w.visitor.realTime {
				w.sorter.Idle()
			}
		case <-ctx.Done():
		}
	}
	return err
}

func (w *walker) flush(idle bool) error {
	if w.visitor.flush == nil {
		return nil
	}
	return w.visitor.flush(idle)
}

// add takes a list of entries.
func (w *walker) add(list *entry) error {
	if w.held == 0 {
		w.oldest = list
	} else {
		w.newest.next = list
	}
	for list != nil {
		e := list
		list, w.newest = e.next, e
		w.held++
		w.offset = e.offset + int64(len(e.frame.data)+len(e.frame.options))
		if e.content == contentFragment {
			w.fragments.add(e)
		}
		if err := w.checkTimes(e.offset, w.sorter.Add(e.frame.time, e)); err != nil {
			return err
		}
		w.holdAtMost(maxHeldFrames - 1)
	}
	return nil
}

func (w *walker) checkTimes(offset int64, err error) error {
	if err == nil || w.visitor.anyTimes {
		return nil
	}
	return &ReadError{offset, err}
}

func (w *walker) arrive(at time.Time, e *entry) {
	w.summary.Frames++
	e.turn, e.jumped = uint64(w.summary.Frames), w.summary.JumpsBack > 0
	switch e.content {
	case contentUnopened:
		w.summary.Unopened++
	case contentDatagram:
		w.fragments.arrived(e)
		w.selectDatagram(e)
	}
	w.visitor.arrive(orEpoch(at), e)
}

// selectDatagram counts a datagram, and hides it if it is not selected.
func (w *walker) selectDatagram(e *entry) {
	d, v := &e.datagram, &w.visitor
	if v.port != 0 && d.To.Port() != v.port {
		w.summary.OtherPorts++
		e.content = contentOther
		return
	}
	if v.markReplies || v.skipReplies {
		e.flow = link.FlowOf(d.From, d.To)
		e.isReply = w.conversations.isReply(e.flow, d.From, d.To)
	}
	if e.isReply && v.skipReplies {
		w.summary.Replies++
		e.content = contentOther
		return
	}
	w.summary.Datagrams++
	if d.Snapped() {
		w.summary.Snapped++
	}
}

// holdAtMost retires the frames that are ready, and hurries others while too many are held.
func (w *walker) holdAtMost(frames int) {
	for w.held > 0 {
		e := w.oldest
		switch a := e.assembly; {
		case e.turn > 0 && (a == nil || a.abandoned || a.last != nil && a.last.turn > 0):
			if w.visitor.retire != nil {
				w.visitor.retire(e)
			}
			w.held--
			w.inUse.moveTo(e.blocks)
			w.oldest, e.next, e.blocks = e.next, nil, blocks{}
		case w.held <= frames && w.offset-e.offset <= maxHeldBytes:
			return
		case e.turn > 0 && a.last == nil:
			w.fragments.abandon(a)
		default:
			w.sorter.Release()
		}
	}
}
