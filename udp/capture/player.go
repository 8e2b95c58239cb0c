package capture

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/throttle/throttle/shaper"
)

const (
	// maxLateness is how far behind its schedule a player still catches up.
	// After a longer stall, the rest of the schedule moves.
	maxLateness = 100 * time.Millisecond
	maxBatch    = 64

	maxRemembered      = 64 << 20
	rememberedOverhead = 128
)

// A player offers datagrams to a Shaper when they are due. Each is due by its
// distance from the very first, so lateness never adds up.
type player struct {
	ctx    context.Context
	shaper *shaper.Shaper[Datagram]
	speed  float64

	start    time.Time    // real
	position float64      // in nanoseconds of the capture's time, over all loops
	previous time.Time    // in the capture; zero after a restart
	pending  []Datagram   // due, and not yet offered
	payloads []byte       // theirs
	memory   []remembered // the capture, while it fits
	room     int          // left in memory
}

type remembered struct {
	gap time.Duration
	Datagram
}

// playLoops plays a small capture from memory after the first time, so that a
// loop costs nothing however short it is.
func (p *player) playLoops(capture io.Reader, loops int) (Summary, error) {
	if loops > 1 {
		p.room = maxRemembered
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
		if p.room > 0 {
			for _, r := range p.memory {
				p.play(r.gap, r.Datagram)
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
		return fmt.Errorf("a capture of over %d MiB can be looped only from a file: %w", maxRemembered>>20, err)
	}
	return nil
}

func (p *player) playFile(capture io.Reader) (Summary, error) {
	r, err := NewReader(capture)
	if err != nil {
		return Summary{}, err
	}
	p.restart()
	return walk(p.ctx, r, p)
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
	if p.room -= len(e.datagram.Payload) + rememberedOverhead; p.room > 0 {
		p.memory = append(p.memory, remembered{gap, e.datagram.clone()})
	} else {
		p.memory, p.room = nil, 0
	}
	p.play(gap, e.datagram)
}

func (p *player) play(gap time.Duration, d Datagram) {
	p.position += float64(gap)
	p.awaitPosition()
	switch {
	case p.ctx.Err() != nil:
	case d.Snapped():
		p.shaper.Discard(d, ReasonSnapped)
	default:
		start := len(p.payloads)
		p.payloads = append(p.payloads, d.Payload...)
		d.Payload = p.payloads[start:]
		if p.pending = append(p.pending, d); len(p.pending) == maxBatch {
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
	if time.Until(due) > 0 {
		p.offer()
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
	p.shaper.HandleBatch(p.pending)
	p.pending, p.payloads = p.pending[:0], p.payloads[:0]
}

func (p *player) restart()    { p.previous = time.Time{} }
func (*player) retire(*entry) {}
func (*player) quiet() bool   { return true }

func (p *player) checkpoint() error {
	p.offer()
	return nil
}
