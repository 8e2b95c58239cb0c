package compare

import (
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/throttle/throttle/linerate"
	"github.com/throttle/throttle/shaper"
	"github.com/throttle/throttle/udp"
	"github.com/throttle/throttle/udp/capture"
)

// Log compares on lines or records, as a pipe with this configuration would judge them.
func Log(ctx context.Context, log io.Reader, config linerate.Config) (*Comparison, error) {
	c, err := start(config.Shaping, config.Key != nil, false)
	if err != nil {
		return nil, err
	}
	defer c.finish()
	return c, linerate.Scan(ctx, log, config, func(at time.Time, line []byte) {
		a := arrival{size: int64(len(line)), exempt: config.Pass != nil && config.Pass(line)}
		if c.keyed {
			a.key = config.Key(line)
		}
		c.offer(at, a)
	})
}

// Capture compares on the datagrams of a capture, as a relay with these rules would judge them.
func Capture(ctx context.Context, r *capture.Reader, rules udp.Rules) (*Comparison, capture.Summary, error) {
	rules, classOf, err := rules.ExpandNetworks()
	if err != nil {
		return nil, capture.Summary{}, err
	}
	c, err := start(rules.Config, rules.Key != nil, classOf != nil)
	if err != nil {
		return nil, capture.Summary{}, err
	}
	defer c.finish()
	scratch := make([]byte, 0, 256)
	summary, err := capture.Scan(ctx, r, func(at time.Time, d *capture.Datagram) {
		a := arrival{size: rules.Cost(d.Size).Bytes, exempt: rules.Pass != nil && rules.Pass(d.Payload)}
		if c.keyed {
			a.key = rules.Key(scratch, d.Datagram)
		}
		if classOf != nil {
			a.class = classOf(d.Datagram)
		}
		c.offer(at, a)
	})
	return c, summary, err
}

// A phase is a stretch of even traffic. Its times are in periods, and its size
// is in multiples of what the limit allows in one.
type phase struct {
	from, length float64
	size         int64
}

var patterns = map[string][]phase{
	"steady": {{0, 5, 10}},
	"bursts": {{0.2, 0.2, 2}, {2.2, 0.2, 2}, {4.2, 0.2, 2}},
	"edge":   {{0.75, 0.5, 2}},
}

const (
	maxPatternCount = 1_000_000
	patternUnitSize = 100 // bytes, under a count rate
	unitsPerPeriod  = 100 // under a byte rate
)

// Pattern compares on one of the built-in traces, scaled to the limit.
func Pattern(name string, config shaper.Config) (*Comparison, error) {
	phases, known := patterns[strings.ToLower(name)]
	if !known {
		return nil, fmt.Errorf("there is no pattern %q: choose steady, bursts or edge", name)
	}
	c, err := start(config, false, false)
	if err != nil {
		return nil, err
	}
	defer c.finish()
	count, size := c.limit.Count, int64(patternUnitSize)
	if c.limit.Measure == shaper.Bytes {
		size = max(1, count/unitsPerPeriod)
		count /= size
	}
	if count > maxPatternCount {
		return nil, fmt.Errorf("a pattern takes a count of up to %d a period: write the rate over a shorter period", maxPatternCount)
	}
	for _, s := range phases {
		n := s.size * count
		for i := range n {
			periods := s.from + s.length*(float64(i)+0.5)/float64(n)
			c.offer(unixEpoch.Add(time.Duration(periods*float64(c.limit.Period)+0.5)), arrival{size: size})
		}
	}
	return c, nil
}
