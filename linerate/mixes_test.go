package linerate_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/throttle/throttle/linerate"
	"github.com/throttle/throttle/shaper"
)

// randomMix returns a Config with some of the features that look into lines, and their names.
func randomMix(r *rand.Rand) (c linerate.Config, names []string) {
	has := func(name string) bool {
		if r.IntN(2) == 0 {
			return false
		}
		names = append(names, name)
		return true
	}
	c.Shaping = at("1/3s")
	if has("bytes") {
		c.Shaping = at("1/3s", "100B/10s")
	}
	if c.Drop = has("drop"); c.Drop && has("queue") {
		c.Shaping.Queue.Units = 2
		if has("oldest") {
			c.Shaping.Policy = shaper.Oldest
		}
	}
	if c.Drop && has("summary") {
		c.Summary = linerate.TextSummary
	}
	if has("key") {
		c.Key = func(unit []byte) []byte { return unit[len(unit)/2:][:1] }
	}
	if has("pass") {
		c.Pass = func(unit []byte) bool { return bytes.Contains(unit, []byte("7")) }
	}
	if has("records") {
		c.RecordStart = func(line []byte) bool { return line[0] != ' ' }
	}
	if has("time") {
		c.Time = func(unit []byte) (int64, bool) { return seconds(firstField(unit)) }
		if !c.Drop {
			c.Speed = 2
		}
	}
	return c, names
}

func TestBulkEveryMixOfFeaturesAccountsForEveryLine(t *testing.T) {
	for seed := range uint64(1000) {
		synctest.Test(t, func(t *testing.T) {
			r := rand.New(rand.NewPCG(seed, 0))
			config, names := randomMix(r)
			parts := []string{"100 first\n"}
			for i := range 30 {
				entry := fmt.Sprintf("%d entry\n", 100+i-r.IntN(3))
				parts[len(parts)-1] += []string{entry, entry, entry, fmt.Sprintf(" trace %d\n", i), "\n", "#Fields: a\n"}[r.IntN(6)]
				if r.IntN(4) == 0 {
					parts = append(parts, "")
				}
			}
			var out, dropped strings.Builder
			config.Dropped = &dropped
			p, name := must(linerate.New(&out, config)), fmt.Sprint("seed ", seed, names)
			equal(t, name+": error", p.Run(t.Context(), withGaps(time.Second, parts...)), nil)

			kept := slices.DeleteFunc(slices.Collect(strings.Lines(out.String())), func(l string) bool { return strings.HasPrefix(l, "throttle:") })
			got := slices.Sorted(strings.Lines(strings.Join(kept, "") + dropped.String()))
			equal(t, name+": lines", fmt.Sprint(got), fmt.Sprint(slices.Sorted(strings.Lines(strings.Join(parts, "")))))
			stats := p.Stats()
			equal(t, name+": forwarded", stats.Forwarded.Bytes, int64(len(strings.Join(kept, ""))))
			equal(t, name+": dropped", stats.Dropped.Bytes, int64(dropped.Len()))
			equal(t, name+": queued", stats.Queued, shaper.Cost{})
		})
	}
}
