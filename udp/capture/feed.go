package capture

import (
	"context"
	"errors"
	"io"
)

// An entry is a frame on its way through a walk.
type entry struct {
	frame    Frame
	datagram Datagram  // if content is contentDatagram
	assembly *assembly // if the frame is a fragment
	turn     uint64    // its place in time order, from 1; 0 until it has arrived
	content  content
	passed   bool // it was forwarded on arrival
}

// footprint is roughly the memory that e takes.
func (e *entry) footprint() int {
	const fields = 256
	return fields + len(e.frame.Data) + len(e.frame.options)
}

// A batch is the frames that one read of the input brought.
type batch struct {
	entries []entry
	bytes   []byte
}

func (b *batch) keep(data []byte) []byte {
	start := len(b.bytes)
	b.bytes = append(b.bytes, data...)
	return b.bytes[start:len(b.bytes):len(b.bytes)]
}

// A feed reads and decodes frames on a goroutine of its own, which spreads the
// work and lets its consumer stop while the input is silent.
type feed struct {
	batches chan *batch // closed at the end of the input
	err     error       // which it explains
	spare   chan *batch
	filling *batch
}

func startFeed(ctx context.Context, r *Reader) *feed {
	f := &feed{batches: make(chan *batch, 4), spare: make(chan *batch, 8), filling: &batch{}}
	r.input.beforeRead = func() error { return f.send(ctx) }
	go func() {
		defer close(f.batches)
		if err := f.fill(r); !errors.Is(err, io.EOF) {
			f.err = err
		}
		_ = f.send(ctx) // it fails only if nobody is listening
	}()
	return f
}

func (f *feed) fill(r *Reader) error {
	var (
		d     decoder
		frame Frame
		p     packet
	)
	for {
		if err := r.Read(&frame); err != nil {
			return err
		}
		b := f.filling
		b.entries = append(b.entries, entry{frame: frame})
		e := &b.entries[len(b.entries)-1]
		e.frame.Data, e.frame.options = b.keep(frame.Data), b.keep(frame.options)
		if e.content = d.frame(&e.frame, &p); e.content == contentDatagram && !d.datagram(&p, &e.datagram) {
			e.content = contentOther
		}
	}
}

func (f *feed) send(ctx context.Context) error {
	entries, bytes := len(f.filling.entries), len(f.filling.bytes)
	if entries == 0 {
		return ctx.Err()
	}
	select {
	case f.batches <- f.filling:
	case <-ctx.Done():
		return ctx.Err()
	}
	select {
	case f.filling = <-f.spare:
	default:
		f.filling = &batch{make([]entry, 0, entries+entries/8), make([]byte, 0, bytes+bytes/8)}
	}
	return ctx.Err()
}

// recycle takes back a batch, unless it is far larger than the input now needs.
func (f *feed) recycle(b *batch) {
	if len(b.entries) < cap(b.entries)/4 || len(b.bytes) < cap(b.bytes)/4 {
		return
	}
	b.entries, b.bytes = b.entries[:0], b.bytes[:0]
	select {
	case f.spare <- b:
	default:
	}
}
