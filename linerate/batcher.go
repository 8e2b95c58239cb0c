package linerate

import (
	"context"

	"github.com/throttle/throttle/shaper"
	"github.com/throttle/throttle/shaper/unread"
)

// batchSize is how many units are judged on one clock reading.
const batchSize = 512

// A batcher is the stage that has units judged as they come.
type batcher struct {
	*Pipe
	batch []span

	reorders bool // a unit may overtake one that waits
	queues   bool // a unit may still wait when the Shaper has taken its batch
}

func newBatcher(p *Pipe, hooks *shaper.Hooks[span]) *batcher {
	p.connectQueue(hooks)
	if p.summary != nil {
		p.summary.watch(hooks)
	}
	if p.unread != nil {
		p.unread.classes.attach(hooks)
	}
	c := &p.config
	b := &batcher{Pipe: p, batch: make([]span, 0, batchSize)}
	b.reorders = (c.Key != nil || c.Pass != nil) && (!c.Drop || c.Shaping.Waits())
	b.queues = b.reorders || c.queues()
	return b
}

func (b *batcher) add(u unit) error {
	data, units := b.in.Bytes(u.start, u.end), int32(1)
	switch {
	case b.fitsNoDatagram(data): // dropped here, it costs no credit
		b.handOver()
		b.shaper.Discard(span{data: data, offset: u.start, tokens: u.tokens, units: 1}, ReasonTooLong)
		b.in.Start = u.end
		return nil
	case b.config.Unit == Bytes:
		units = int32(len(data))
	case u.free:
		units = 0
		// Behind a queue, a free unit has to take its turn.
		if (!b.queues || u.start == 0) && !b.stopped.Load() {
			b.handOver()
			b.shaper.Bypass(span{data: data, offset: u.start})
			b.in.Start = u.end
			return nil
		}
	case b.reorders && data[len(data)-1] != b.delimiter:
		// It must leave last, or the next unit would run on from it.
		b.handOver()
		_ = b.shaper.Drain(context.Background()) // a stop empties the queue
	}
	// Filled in place: building a span and then copying it is much slower.
	place := len(b.batch)
	b.batch = b.batch[:place+1]
	s := &b.batch[place]
	s.data = data
	s.offset, s.tokens, s.units, s.class = u.start, u.tokens, units, unread.Class(place)
	if len(b.batch) == batchSize {
		b.handOver()
	}
	return nil
}

func (b *batcher) catchUp(event) error {
	b.handOver()
	return nil
}

func (b *batcher) holding() bool { return false }

func (b *batcher) handOver() {
	if len(b.batch) > 0 {
		b.shaper.HandleBatch(b.batch)
		b.in.Start = b.batch[len(b.batch)-1].end()
		b.batch = b.batch[:0]
	}
}
