package linerate

import "github.com/throttle/throttle/shaper"

// forwardUnit writes a whole unit, unless the Pipe has stopped. Many may have
// passed at once, and a slow reader would take longer than a signal allows.
func (p *Pipe) forwardUnit(s span) {
	if p.out.err != nil || p.stopped.Load() {
		p.shaper.Lost(s.cost(), shaper.ReasonClosed)
		p.recordDrop(s.data, shaper.ReasonClosed)
		return
	}
	p.out.write(s.data)
	p.countUnflushed(s)
}

func (p *Pipe) countUnflushed(s span) {
	p.unflushed.Units += int64(s.units)
	p.unflushed.Bytes += int64(len(s.data))
}

func (p *Pipe) flush() {
	if p.out.flush(); p.out.err != nil && p.unflushed.Bytes > 0 {
		p.shaper.Lost(p.unflushed, shaper.ReasonSend)
	}
	p.unflushed = shaper.Cost{}
}

func (p *Pipe) recordDrop(units []byte, why shaper.Reason) {
	p.dropped.write(units)
	if p.config.OnDrop != nil {
		p.config.OnDrop(units, why)
	}
}
