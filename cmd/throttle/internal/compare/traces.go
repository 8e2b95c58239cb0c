package compare

import (
	"bytes"
	"context"
	"io"
	"time"

	"github.com/throttle/throttle/linerate"
	"github.com/throttle/throttle/shaper"
	"github.com/throttle/throttle/shaper/timeline"
	"github.com/throttle/throttle/udp"
	"github.com/throttle/throttle/udp/capture"
)

const (
	maxUnsorted = 1 << 19 // lines held for their turn; beyond it they go early
	timeTrial   = 1000    // lines that may come before the first time
)

// OfferLog offers lines or records as a pipe with this configuration would judge
// them. Blank ones, and those before the first time, are left out, as a pipe
// does not charge for them.
func (c *Comparison) OfferLog(ctx context.Context, log io.Reader, config linerate.Config) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	sorter := timeline.NewSorter(config.TimeSlack, c.Offer, config.OnTimeRestart)
	timed, untimed := false, 0
	visit := func(line []byte) {
		var at time.Time
		if nanos, ok := config.Time(line); ok {
			at, timed = time.Unix(0, nanos), true
		} else if len(bytes.Trim(line, " \t\r\n\x00")) == 0 {
			return
		} else if !timed {
			if untimed++; untimed == timeTrial {
				stop(linerate.ErrNoTimes)
			}
			return
		}
		u := Unit{Cost: shaper.Cost{Units: 1, Bytes: int64(len(line))}, Exempt: config.Pass != nil && config.Pass(line)}
		if config.Key != nil {
			u.Key = KeyOf(config.Key(line))
		}
		if sorter.Add(at, u); sorter.Len() > maxUnsorted {
			sorter.Release()
		}
	}
	err := eachUnit(ctx, log, config, visit)
	sorter.Flush()
	if err == nil && (untimed >= timeTrial || untimed > 0 && !timed) {
		return linerate.ErrNoTimes
	}
	return err
}

// eachUnit has a pipe with no limit cut the log into lines or records.
func eachUnit(ctx context.Context, log io.Reader, config linerate.Config, visit func(unit []byte)) error {
	pipe, err := linerate.New(io.Discard, linerate.Config{
		Shaping: shaper.Config{Limits: []shaper.Limit{shaper.Unlimited()}},
		Drop:    true, Null: config.Null, RecordStart: config.RecordStart, MaxLine: config.MaxLine,
		Pass: func(unit []byte) bool {
			visit(unit)
			return true
		},
	})
	if err != nil {
		return err
	}
	return pipe.Run(ctx, log)
}

// OfferCapture offers the datagrams of a capture, with the keys, exemptions and
// overhead of the rules.
func (c *Comparison) OfferCapture(ctx context.Context, file io.Reader, rules udp.Rules) (capture.Summary, error) {
	r, err := capture.NewReader(file)
	if err != nil {
		return capture.Summary{}, err
	}
	describe := func(d *capture.Datagram) (udp.Datagram, int) { return d.Datagram, d.Size }
	hooks := udp.WithRules(rules, describe, shaper.Hooks[*capture.Datagram]{})
	return capture.Scan(ctx, r, func(at time.Time, d *capture.Datagram) {
		u := Unit{Cost: hooks.Cost(d), Exempt: hooks.Pass != nil && hooks.Pass(d)}
		if hooks.Key != nil {
			u.Key = KeyOf(hooks.Key(d))
		}
		c.Offer(at, u)
	}, c.Restart)
}
