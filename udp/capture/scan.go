package capture

import (
	"context"
	"time"

	"github.com/throttle/throttle/udp"
)

// A Datagram is a UDP datagram found in a capture.
type Datagram struct {
	udp.Datagram
	Size int // of the payload on the wire
}

// Snapped reports whether the capture has only the start of the payload.
func (d *Datagram) Snapped() bool { return len(d.Payload) < d.Size }

// Scan passes each datagram of a capture to visit, in time order, with its
// fragments joined. The datagram is valid only during the call. Times never
// decrease: after a jump back in the file's, they run on from where they were.
func Scan(ctx context.Context, r *Reader, visit func(time.Time, *Datagram)) (Summary, error) {
	return walk(ctx, r, scanner(visit), walkOptions{})
}

type scanner func(time.Time, *Datagram)

func (visit scanner) arrive(at time.Time, e *entry) {
	if e.content == contentDatagram {
		visit(at, &e.datagram)
	}
}

func (scanner) retire(*entry)     {}
func (scanner) idle() bool        { return false }
func (scanner) checkpoint() error { return nil }
