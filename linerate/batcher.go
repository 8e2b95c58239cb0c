package linerate

import (
	"context"

	"github.com/throttle/throttle/linerate/internal/stream"
	"github.com/throttle/throttle/shaper"
)

// batchSize is how many units are judged on one clock reading.
const batchSize = 512

// A batcher is the stage that has units judged as they come.
type batcher struct {
	config    *Config
	in        *stream.Input
	engine    *engine
	datagrams *datagrams   // nil unless units are sent as such
	records   *openRecords // nil unless units are records
	batch     []span

	reorders bool // a unit may overtake one that waits
	queues   bool // a unit may still wait when the Shaper has taken its batch
}

func newBatcher(p *Pipe, hooks *shaper.Hooks[span]) *batcher {
	c := &p.config
	b := &batcher{config: c, in: p.in, engine: p.engine, datagrams: p.writer.datagrams, batch: make([]span, 0, batchSize)}
	b.reorders = (c.Key != nil || c.Pass != nil) && (!c.Drop || c.Shaping.Waits())
	b.queues = b.reorders || c.queues()
	p.writer.connect(hooks)
	if c.RecordStart != nil {
		b.records = newOpenRecords(c, p.engine, hooks)
	}
	return b
}

func (b *batcher) add(u *unit) error {
	data, units, kind := b.in.Bytes(u.start, u.end), int32(1), oneUnit
	if u.role == unfinished {
		b.handOver()
		b.records.open(data, u.start)
	}
	switch {
	case b.datagrams.refuses(data): // dropped here, it costs no credit
		b.skipPast(u)
		b.engine.Discard(span{data: data, offset: u.start, tokens: u.tokens, units: 1}, ReasonTooLong)
		return nil
	case b.config.Unit == Bytes:
		units, kind = int32(len(data)), byteRun
	case u.role == uncounted && (!b.queues || u.start == 0) && !b.engine.stopped.Load():
		b.skipPast(u)
		b.engine.Bypass(span{data: data, offset: u.start})
		return nil
	case b.reorders && data[len(data)-1] != b.config.delimiter():
		// It must leave last, or the next unit would run on from it.
		b.handOver()
		_ = b.engine.Drain(context.Background()) // a stop empties the queue
	}
	if u.role == continuing {
		b.skipPast(u)
		return b.records.add(span{data: data, offset: u.start, kind: recordRest}, u.line)
	}
	if u.role == uncounted { // behind a queue, it has to take its turn
		units = 0
	}
	// The span is filled in place: building one and then copying it is much slower.
	b.batch = b.batch[:len(b.batch)+1]
	s := &b.batch[len(b.batch)-1]
	s.data, s.offset, s.tokens, s.units, s.kind = data, u.start, u.tokens, units, kind
	if len(b.batch) == batchSize {
		b.handOver()
	}
	return nil
}

// skipPast makes way for a unit that is not judged with a batch.
func (b *batcher) skipPast(u *unit) {
	b.handOver()
	b.in.Start = u.end
}

func (b *batcher) catchUp(event) error {
	b.handOver()
	return nil
}

func (b *batcher) holding() bool { return false }

func (b *batcher) handOver() {
	if len(b.batch) > 0 {
		b.engine.HandleBatch(b.batch)
		b.in.Start = b.batch[len(b.batch)-1].end()
		b.batch = b.batch[:0]
	}
}
