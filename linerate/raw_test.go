package linerate_test

import (
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/throttle/throttle/linerate"
	"github.com/throttle/throttle/shaper"
)

func TestTheUnitFollowsTheLimits(t *testing.T) {
	for _, c := range []struct {
		name, from, to string
		input          []string // the limit changes in the second between them
		want           string
		units          int64
	}{
		{"to bytes", "unlimited", "10B/s", []string{"a\n", "bc\nd"}, "0s:a| 1s:b 1.1s:c 1.2s:| 1.3s:d", 3},
		{"to bytes inside a line", "unlimited", "10B/s", []string{"a", "b\nc"}, "200ms:a 1s:b 1.1s:| 1.2s:c", 2},
		{"to lines", "1kB/s", "10/s", []string{"\n", "ab\ncd\n"}, "0s:| 1s:ab| 1.1s:cd|", 7},
		{"to lines while bytes wait", "1B/min", "10/s", []string{"abc\nd\n"}, "0s:a 500ms:b 500ms:c| 600ms:d|", 6},
	} {
		synctest.Test(t, func(t *testing.T) {
			out := &recorder{start: time.Now()}
			p := must(linerate.New(out, linerate.Config{Shaping: at(c.from)}))
			time.AfterFunc(500*ms, func() { equal(t, "error", p.Update(at(c.to).Limits...), nil) })
			equal(t, "error", p.Run(t.Context(), withGaps(time.Second, c.input...)), nil)
			equal(t, c.name, out.log(), c.want)
			equal(t, c.name+": units", p.Stats().Forwarded.Units, c.units)
		})
	}
}

func TestAByteRateThatIsSetLaterKnowsNoLongestLine(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, start := must(linerate.New(io.Discard, linerate.Config{Shaping: at("unlimited")})), time.Now()
		time.AfterFunc(500*ms, func() { equal(t, "error", p.Update(at("50MB/s").Limits...), nil) })
		equal(t, "error", p.Run(t.Context(), io.MultiReader(strings.NewReader("a"), pause(time.Second), io.LimitReader(zeros{}, 100e6))), nil)
		equal(t, "time", time.Since(start).Round(50*ms), 3*time.Second)
		equal(t, "forwarded", p.Stats().Forwarded, shaper.Cost{Units: 1, Bytes: 100e6 + 1})
	})
}

func TestRawBytesThatWereAskedForRefuseACount(t *testing.T) {
	p := must(linerate.New(io.Discard, linerate.Config{Shaping: at("1kB/s"), Unit: linerate.Bytes}))
	equal(t, "refused", p.Update(at("10/s").Limits...) != nil, true)
}
