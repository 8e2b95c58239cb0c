package linerate

import (
	"context"

	"github.com/throttle/throttle/shaper"
	"github.com/throttle/throttle/shaper/driver/unread"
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
	if full := b.push(data, u.start, u.tokens, units); full {
		b.handOver()
	}
	return nil
}

// addLines is add for the lines between ends, which count from base. It spares
// each line three calls, which is a tenth of its time.
func (b *batcher) addLines(base int64, ends []int32) {
	data, start := b.in.Bytes(base, b.in.End), ends[0]
	for _, end := range ends[1:] {
		if full := b.push(data[start:end], base+int64(start), 0, 1); full {
			b.handOver()
		}
		start = end
	}
}

// push fills a span in place: building one and then copying it is much slower.
func (b *batcher) push(data []byte, offset, tokens int64, units int32) (full bool) {
	place := len(b.batch)
	b.batch = b.batch[:place+1]
	s := &b.batch[place]
	s.data = data
	s.offset, s.tokens, s.units, s.class = offset, tokens, units, unread.Class(place)
	return place+1 == batchSize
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
