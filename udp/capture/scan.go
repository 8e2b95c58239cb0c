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
// fragments joined. The datagram is valid only during the call. Times decrease
// only after a call to restart, which marks a lasting jump back.
func Scan(ctx context.Context, r *Reader, visit func(time.Time, *Datagram), restart func()) (Summary, error) {
	return walk(ctx, r, scanner{visit, restart})
}

type scanner struct {
	visit     func(time.Time, *Datagram)
	restarted func()
}

func (s scanner) arrive(at time.Time, e *entry) {
	if e.content == contentDatagram {
		s.visit(at, &e.datagram)
	}
}

func (s scanner) restart()        { s.restarted() }
func (scanner) retire(*entry)     {}
func (scanner) idle() bool        { return false }
func (scanner) checkpoint() error { return nil }
