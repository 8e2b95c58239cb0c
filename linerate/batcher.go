package linerate

import "github.com/throttle/throttle/shaper"

// batchSize is how many units are judged on one clock reading.
const batchSize = 512

// A batcher is the stage that has units judged as they come.
type batcher struct {
	*Pipe
	batch []span
}

func newBatcher(p *Pipe, hooks *shaper.Hooks[span]) *batcher {
	hooks.Keep, hooks.Size = span.keep, span.size
	hooks.Forward = func(s span) {
		p.forward(s)
		s.release()
	}
	hooks.Drop = func(s span, why shaper.Reason) {
		p.drop(s, why)
		s.release()
	}
	return &batcher{Pipe: p}
}

func (b *batcher) add(start, end int64) {
	s := b.span(start, end)
	if b.config.Unit == Bytes {
		s.units = int32(end - start)
	}
	if b.batch = append(b.batch, s); len(b.batch) == batchSize {
		b.handOver()
	}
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
