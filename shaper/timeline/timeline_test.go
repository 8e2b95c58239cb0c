package timeline

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

const base = 1_700_000_000

// play feeds a script of times in seconds ("-" has none, "flush" flushes) to a
// Sorter, naming the items a, b, c, and returns what comes out.
func play(script string) string {
	var out []string
	s := NewSorter(time.Minute, func(at time.Time, name rune) {
		if at.IsZero() {
			out = append(out, string(name))
		} else {
			out = append(out, fmt.Sprintf("%c@%d", name, at.Unix()-base))
		}
	}, func(_, _ time.Time) { out = append(out, "restart") })
	name := 'a'
	for word := range strings.FieldsSeq(script) {
		if word == "flush" {
			s.Flush()
			continue
		}
		var at time.Time
		if seconds, err := strconv.ParseInt(word, 10, 64); err == nil {
			at = time.Unix(base+seconds, 0)
		}
		s.Add(at, name)
		name++
	}
	s.Flush()
	return strings.Join(out, " ")
}

func TestStories(t *testing.T) {
	for _, c := range []struct{ name, script, want string }{
		{"out of order", "30 10 20 10", "b@10 d@10 c@20 a@30"},
		{"untimed", "- 5 - 3 -", "a d@3 e@3 b@5 c@5"},
		{"sparse", "0 1000 2000 3000", "a@0 b@1000 c@2000 d@3000"},
		{"wild future", "1 2 9999999 - 3", "a@1 b@2 c@2 d@2 e@3"},
		{"wild beyond int64 nanoseconds", "1 200000000000 2 -60000000000 3", "a@1 b@1 c@2 d@2 e@3"},
		{"wild past", "1 2 -9999999 3", "a@1 b@2 c@2 d@3"},
		{"wild, then a pause", "1 9999999 500 501", "a@1 b@1 c@500 d@501"},
		{"a pause, then wild", "1 500 -9999999 501", "a@1 b@500 c@500 d@501"},
		{"wild past at the end", "1 2 -9999999", "a@1 b@2 c@2"},
		{"lasting jump back", "1000 1001 5 4 6", "a@1000 b@1001 restart d@4 c@5 e@6"},
		{"late after a flush", "10 flush 5 11", "a@10 b@10 c@11"},
		{"jump back in slow input", "1000 flush 5 flush 6 flush 7", "a@1000 b@1000 restart c@6 d@7"},
		{"wild past in slow input", "1000 flush 5 flush 1001", "a@1000 b@1000 c@1001"},
	} {
		if got := play(c.script); got != c.want {
			t.Errorf("%s: got %s, want %s", c.name, got, c.want)
		}
	}
}

func TestDisorderWithinTheSlackIsAStableSort(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var times []int64
	var got, want []int
	s := NewSorter(time.Minute, func(_ time.Time, i int) { got = append(got, i) }, nil)
	for i := range 50_000 {
		times, want = append(times, base+int64(i/20)+random.Int64N(60)), append(want, i)
		s.Add(time.Unix(times[i], 0), i)
		if s.Len() > 20*120 {
			t.Fatalf("%d items held", s.Len())
		}
	}
	s.Flush()
	slices.SortStableFunc(want, func(a, b int) int { return cmp.Compare(times[a], times[b]) })
	if !slices.Equal(got, want) {
		t.Error("the order differs from a stable sort's")
	}
}
