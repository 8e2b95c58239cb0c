package shaper

import (
	"context"
	"io"

	"github.com/throttle/throttle/shaper/internal/algorithm"
	"github.com/throttle/throttle/shaper/internal/limit"
)

// NewWriter returns a writer that holds dst to the limiter's rate, charging one
// for each byte. It cuts a large write into steps of 16 KiB, but of no less than 10 ms
// of the rate and no more than 100 ms. Several readers and writers may share one limiter.
//
// A limit that names no algorithm gives an even flow from the first byte, as in
// a pipe. To allow a burst, name one: "1MB/s,burst=64kB". That is then the step,
// unless it is a second's worth or more.
//
// A write that is cut short returns the error of dst or ctx, or [ErrClosed].
func NewWriter(ctx context.Context, dst io.Writer, limiter *Limiter) io.Writer {
	return &writer{ctx, dst, limiter}
}

// NewReader is [NewWriter] for reading. Each Read returns one step
// at most, or what is left of a burst.
func NewReader(ctx context.Context, src io.Reader, limiter *Limiter) io.Reader {
	return &reader{ctx: ctx, src: src, limiter: limiter}
}

type writer struct {
	ctx     context.Context
	dst     io.Writer
	limiter *Limiter
}

func (w *writer) Write(p []byte) (written int, err error) {
	for written < len(p) {
		step, since, err := w.limiter.takeStep(w.ctx, len(p)-written)
		if err != nil {
			return written, err
		}
		n, err := w.dst.Write(p[written : written+step])
		written += n
		w.limiter.redate(n, since)
		if err != nil {
			return written, err
		}
		if n < step {
			return written, io.ErrShortWrite
		}
	}
	return written, nil
}

type reader struct {
	ctx     context.Context
	src     io.Reader
	limiter *Limiter
}

// Read charges after reading, because only then is the size known.
func (r *reader) Read(p []byte) (int, error) {
	step, err := r.limiter.stepSize(r.ctx, len(p))
	if err != nil {
		return 0, err
	}
	n, err := r.src.Read(p[:step])
	for unpaid := n; unpaid > 0; {
		paid, _, waitErr := r.limiter.takeStep(r.ctx, unpaid)
		if waitErr != nil {
			return n, waitErr // the bytes have left src, so the caller must have them
		}
		unpaid -= paid
	}
	return n, err
}

// paceStreams sets the limits that readers and writers obey on top of the
// Limiter's. The Limiter's default is a token bucket, which would let a period's
// worth out at once; a stream can wait, so its default is a leaky bucket.
func (l *Limiter) paceStreams(given Limits) {
	var pace Limits
	for _, m := range limit.Measures {
		if i := given.Shortest(m); i >= 0 && limit.Named(given[i]) == 0 {
			pace = append(pace, given[i])
			pace[len(pace)-1].Algorithm = LeakyBucket
		}
	}
	l.streamPace.Update(algorithm.NewRules(pace, false), l.clock.now())
}

func (l *Limiter) streamLimits() *algorithm.Pair {
	l.pair = algorithm.Pair{First: &l.streamPace, Second: l.source.All.Limits()}
	return &l.pair
}

// stepSize is how many of most bytes a stream should move next.
func (l *Limiter) stepSize(ctx context.Context, most int) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.waiters.closed {
		return 0, ErrClosed
	}
	// Ask a copy: moving the limits on to now would forfeit a late wake-up.
	now := l.clock.now()
	copied := algorithm.Pair{First: l.streamPace.Clone(), Second: l.source.All.Estimate(now)}
	return stepOf(&copied, most, now, now), ctx.Err()
}

// stepOf is as many of most bytes as fit, and at least one.
func stepOf(limits algorithm.Limits, most int, from, now instant) int {
	room := limit.Least(limits.Room(algorithm.WaitInChunks, from, now))
	return int(min(int64(most), max(1, room)))
}

// takeStep waits until some of most bytes fit, and charges as many as do.
func (l *Limiter) takeStep(ctx context.Context, most int) (step int, at instant, err error) {
	if l.textbook {
		return 0, 0, errTextbookWaits
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	err = l.waiters.wait(ctx, func(from, now instant) instant {
		limits := l.streamLimits()
		step = stepOf(limits, most, from, now)
		return algorithm.Admit(limits, limit.InAll(int64(step)), algorithm.WaitInChunks, from, now)
	})
	return step, l.waiters.left, err
}

// redate makes n bytes that were charged at since count from the end of their write.
func (l *Limiter) redate(n int, since instant) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.streamLimits().Redate(limit.InAll(int64(n)), since, l.clock.now())
}
