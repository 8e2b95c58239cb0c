package capture

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/throttle/throttle/udp/internal/pipeline"
)

const (
	// maxLateness is how far behind its schedule a player still catches up.
	// After a longer stall, the rest of the schedule moves.
	maxLateness = 100 * time.Millisecond
	maxBatch    = 1024
	longGap     = 10 * time.Minute
	// loopCacheSize holds a small capture, so that a loop costs nothing however short it is.
	loopCacheSize = 96 << 20
)

// A player offers datagrams to a pipeline when they are due. Each is due by its
// distance from the very first, so lateness never adds up.
type player struct {
	ctx      context.Context
	pipeline *pipeline.Pipeline
	visitor  visitor // says which datagrams are wanted
	speed    float64

	onStart   func() error // nil once called
	onLongGap func(time.Duration)

	start    time.Time       // real
	position float64         // in nanoseconds of the capture's time, over all loops
	previous time.Time       // in the capture; zero at the start of a loop
	pending  []pipeline.Unit // due, and not yet offered
	payloads []byte          // theirs
	cache    *packed         // of the first loop, while it fits
}

func (p *player) playLoops(capture io.Reader, loops int) (Summary, error) {
	if loops > 1 {
		p.cache = &packed{data: make([]byte, 0, loopCacheSize)}
	}
	summary, err := p.playFile(capture)
	if summary.Datagrams == summary.Snapped {
		return summary, err
	}
	pause := time.Millisecond // between loops: the mean gap, if there is one
	if p.position > 0 {
		pause = time.Duration(p.position / float64(summary.Datagrams-1))
	}
	for ; loops > 1 && err == nil; loops-- {
		p.position += float64(pause)
		if p.cache != nil {
			for gap, d := range p.cache.all() {
				p.play(gap, d)
			}
			err = p.ctx.Err()
		} else if err = rewind(capture); err == nil {
			_, err = p.playFile(capture)
		}
	}
	p.offer()
	return summary, err
}

func rewind(capture io.Reader) error {
	err := errors.ErrUnsupported
	if file, ok := capture.(io.Seeker); ok {
		_, err = file.Seek(0, io.SeekStart)
	}
	if err != nil {
		return fmt.Errorf("a capture of over %d MiB can be looped only from a file: %w", loopCacheSize>>20, err)
	}
	return nil
}

func (p *player) playFile(capture io.Reader) (Summary, error) {
	r, err := NewReader(capture)
	if err == nil && p.onStart != nil {
		err = p.onStart()
		p.onStart = nil
	}
	if err != nil {
		return Summary{}, err
	}
	p.previous = time.Time{}
	v := p.visitor
	v.arrive, v.realTime = p.arrive, true
	v.flush = func(bool) error { p.offer(); return nil }
	return walk(p.ctx, r, v)
}

func (p *player) arrive(at time.Time, e *entry) {
	if e.content != contentDatagram {
		return
	}
	var gap time.Duration
	if !p.previous.IsZero() {
		gap = at.Sub(p.previous)
	}
	p.previous = at
	if p.cache != nil && !p.cache.add(gap, &e.datagram) {
		p.cache = nil
	}
	p.play(gap, e.datagram)
}

func (p *player) play(gap time.Duration, d Datagram) {
	p.position += float64(gap)
	p.awaitPosition()
	unit := pipeline.Unit{Datagram: d.Datagram, Size: d.Size}
	switch {
	case p.ctx.Err() != nil:
	case d.Snapped():
		p.pipeline.Discard(unit, ReasonSnapped)
	default:
		start := len(p.payloads)
		p.payloads = append(p.payloads, d.Payload...)
		unit.Payload = p.payloads[start:]
		if p.pending = append(p.pending, unit); len(p.pending) == maxBatch || len(p.payloads) >= bufferSize {
			p.offer()
		}
	}
}

func (p *player) awaitPosition() {
	const century = 100 * 365 * 24 * time.Hour
	if p.start.IsZero() {
		p.start = time.Now()
	}
	due := p.start.Add(time.Duration(min(p.position/p.speed, float64(century))))
	if wait := time.Until(due); wait > 0 {
		p.offer()
		if wait > longGap && p.onLongGap != nil && p.ctx.Err() == nil {
			p.onLongGap(wait)
		}
		select {
		case <-time.After(time.Until(due)):
		case <-p.ctx.Done():
		}
	}
	if late := time.Since(due); late > maxLateness {
		p.start = p.start.Add(late)
	}
}

func (p *player) offer() {
	p.pipeline.Handle(p.pending)
	p.pending = p.pending[:0]
	p.payloads = p.payloads[:0]
}
