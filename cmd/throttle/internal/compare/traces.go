package compare

import (
	"context"
	"io"
	"time"

	"github.com/throttle/throttle/linerate"
	"github.com/throttle/throttle/shaper"
	"github.com/throttle/throttle/udp"
	"github.com/throttle/throttle/udp/capture"
)

// OfferLog offers lines or records as a pipe with this configuration would judge them.
func (c *Comparison) OfferLog(ctx context.Context, log io.Reader, config linerate.Config) error {
	return linerate.Scan(ctx, log, config, func(at time.Time, line []byte) {
		u := Unit{Cost: shaper.Cost{Units: 1, Bytes: int64(len(line))}, Exempt: config.Pass != nil && config.Pass(line)}
		if config.Key != nil {
			key := config.Key(line)
			u.Key = KeyOf(key)
			u.Class = c.classes[string(key)]
		}
		c.Offer(at, u)
	})
}

// OfferCapture offers the datagrams of a capture, with the keys, networks,
// exemptions and overhead of the rules.
func (c *Comparison) OfferCapture(ctx context.Context, file io.Reader, rules udp.Rules) (capture.Summary, error) {
	r, err := capture.NewReader(file)
	if err != nil {
		return capture.Summary{}, err
	}
	rules, classOf, err := rules.ExpandNetworks()
	if err != nil {
		return capture.Summary{}, err
	}
	c.setClasses(rules.LimitsFor)
	scratch := make([]byte, 0, 256)
	return capture.Scan(ctx, r, func(at time.Time, d *capture.Datagram) {
		u := Unit{Cost: rules.Cost(d.Size), Exempt: rules.Pass != nil && rules.Pass(d.Payload)}
		if rules.Key != nil {
			key := rules.Key(scratch, d.Datagram)
			u.Key = KeyOf(key)
			u.Class = c.classes[string(key)]
		}
		if classOf != nil {
			u.Class = c.classes[classOf(d.Datagram)]
		}
		c.Offer(at, u)
	})
}
