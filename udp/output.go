package udp

import "context"

// An Output is a stream that takes a relay's requests in place of a server. The
// LineWriter of package linerate is one, and writes each as a line.
//
// The limits hold at the Output's reader. While it is over 50 ms behind, requests
// stay in their queue. With no queue, it finds no more waiting than the limits
// let out at once or, with no limit either, than came in 250 ms. Under a limit,
// a [Link] stands still meanwhile. What finds no room is dropped with [shaper.ReasonSend].
type Output interface {
	// Open comes first. Once ctx ends, writes should no longer wait for the
	// reader: the relay's Close waits for one that is under way. Fail ends Serve.
	Open(ctx context.Context, fail func(error)) error
	// WriteSome writes the first n payloads, and keeps none. If n is 0, err is not nil.
	WriteSome(payloads [][]byte) (n int, err error)
	// Taken is how many payloads the reader has taken. It runs beside WriteSome.
	Taken() int64
	// Close comes last.
	Close() error
}
