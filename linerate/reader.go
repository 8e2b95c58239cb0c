package linerate

import (
	"math"
	"sync/atomic"

	"github.com/throttle/throttle/linerate/internal/stream"
	"github.com/throttle/throttle/shaper"
	"github.com/throttle/throttle/shaper/driver"
	"github.com/throttle/throttle/shaper/driver/unread"
)

// UnreadUnlimited, as [Config.Unread], lets the pipe to the reader fill up.
const UnreadUnlimited = math.MaxInt64

// runParts is how many parts of a run of lines the gate is told of. A part counts
// from when its last line is read, which costs a slow reader that share of a burst.
const runParts = 32

// A readerWatch tells an [unread.Gate] what is written, so that the limits hold at the reader.
type readerWatch struct {
	config *Config
	engine *engine
	gate   *unread.Gate

	ownLimitsApply atomic.Bool // to the reader, for some key that has limits of its own

	charged bool // the next span was charged to key
	key     uint64
	told    bool // Config.OnNoRead has been called
}

// start may be called once the engine has its Driver.
func (r *readerWatch) start(out *stream.Output) {
	r.gate = unread.NewGate(unread.Config{
		Limits: r.engine, Most: r.config.Unread, Applies: r.applies, OnNoRead: r.onNoRead, Calm: out.Calm,
		Taken: func() int64 {
			_, taken := out.Progress()
			return taken
		},
	})
}

// holdAtReader reports whether any limit counts units or tokens. Byte rates fill the pipe.
func holdAtReader(limits []shaper.Limit) bool {
	return counts(limits, shaper.Units) || counts(limits, shaper.Tokens)
}

func (r *readerWatch) applies() bool {
	stats := r.engine.Stats()
	return holdAtReader(stats.Limits) || holdAtReader(stats.Total) || r.ownLimitsApply.Load()
}

func (r *readerWatch) onNoRead() {
	if !r.told && r.config.OnNoRead != nil && r.engine.Stats().Queued.Units > 0 {
		r.told = true
		r.config.OnNoRead()
	}
}

func (r *readerWatch) noteCharge(c driver.Charge) { r.charged, r.key = true, c.Key }

// add notes a span that will start at a position in the output. A run that is
// whole is not searched for its lines.
func (r *readerWatch) add(s span, position int64, whole bool) {
	if !r.charged {
		return
	}
	r.charged = false
	if s.kind == lineRun && !whole {
		for lines := (s.units + runParts - 1) / runParts; s.units > lines; {
			var head span
			head, s = s.cutAt(firstLines(s.data, int64(lines), r.config.delimiter()))
			position += int64(len(head.data))
			r.gate.Add(position, driver.Charge{Key: r.key, Cost: head.cost()})
		}
	}
	if s.kind != byteRun {
		r.gate.Add(position+int64(len(s.data)), driver.Charge{Key: r.key, Cost: s.cost()})
	}
}

// commit comes before each write.
func (r *readerWatch) commit() {
	if r != nil {
		r.gate.Commit()
	}
}
