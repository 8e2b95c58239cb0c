package compare

import (
	"bytes"
	"cmp"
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
	sorter := timeline.NewSorter(config.TimeSlack, c.Offer, config.OnTimeJump)
	sorter.SharedClock = len(config.Shaping.Total) > 0 || config.Shaping.Waits()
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
		var err error
		if config.Key != nil {
			key := config.Key(line)
			u.Key = KeyOf(key)
			err = sorter.AddKeyed(key, at, u)
		} else {
			err = sorter.Add(at, u)
		}
		if err != nil {
			stop(err)
		}
		if sorter.Len() > maxUnsorted {
			sorter.Release()
		}
	}
	err := eachUnit(ctx, log, config, visit)
	sorter.Flush()
	if err == nil && (untimed >= timeTrial || untimed > 0 && !timed) {
		return linerate.ErrNoTimes
	}
	return cmp.Or(sorter.Err(), err)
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
	scratch := make([]byte, 0, 256)
	return capture.Scan(ctx, r, func(at time.Time, d *capture.Datagram) {
		u := Unit{Cost: rules.Cost(d.Size), Exempt: rules.Pass != nil && rules.Pass(d.Payload)}
		if rules.Key != nil {
			u.Key = KeyOf(rules.Key(scratch, d.Datagram))
		}
		c.Offer(at, u)
	})
}
