package linerate_test

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/throttle/throttle/linerate"
	"github.com/throttle/throttle/linerate/timestamp"
	"github.com/throttle/throttle/shaper"
	"github.com/throttle/throttle/shaper/driver/timeline"
)

var morning = time.Date(2026, 3, 14, 9, 0, 0, 0, time.UTC)

const klog = "I0102 15:04:05.000000"

// stamp spells the time so many seconds after morning.
func stamp(layout string, seconds int) string {
	return morning.Add(time.Duration(seconds) * time.Second).Format(layout)
}

func logOf(lines int, line func(i int) string) string {
	var b strings.Builder
	for i := range lines {
		b.WriteString(line(i) + "\n")
	}
	return b.String()
}

// byAutoTime drops from a log as --time auto does.
func byAutoTime(t *testing.T, shaping shaper.Config, key func([]byte) []byte, log string) (string, error) {
	parser := must(timestamp.NewParser(nil, ""))
	var out bytes.Buffer
	config := linerate.Config{Shaping: shaping, Drop: true, Key: key, Time: parser.Time, TimeSample: parser.Sample}
	err := must(linerate.New(&out, config)).Run(t.Context(), strings.NewReader(log))
	return out.String(), err
}

func either(first bool, a, b string) string {
	if first {
		return a
	}
	return b
}

func TestRealLogsAreReadRight(t *testing.T) {
	const iso = time.RFC3339
	spelt := func(layout string) func(int) string {
		return func(i int) string { return stamp(layout, 30*i) + " INFO a" }
	}
	for _, c := range []struct {
		name, limit string
		keyed       bool
		lines       int
		line        func(i int) string
		passed      int
		err         string
	}{
		{name: "a date in a message", limit: "5/s", lines: 5000, passed: 5000, line: func(i int) string {
			return stamp(klog, i) + " 1 a.go:1] " + either(i == 3, "expires 2027-01-01 00:00:00", "ok")
		}},
		{name: "dates in messages, and a time that we cannot read", limit: "5/s", lines: 5000, passed: 0, err: "no timestamp", line: func(i int) string {
			return stamp("060102 150405", i) + either(i%3 == 0, " expires 2027-01-01 00:00:00", " ok")
		}},
		{name: "a record's own time", limit: "1/s", lines: 500, passed: 500, line: func(i int) string {
			return `{"log":"at 2020-01-01 00:00:00 it broke","time":"` + stamp(iso, i) + `"}`
		}},
		{name: "a new spelling", limit: "1/s", lines: 600, passed: 600, line: func(i int) string {
			return stamp(either(i < 300, iso, klog), i) + " a"
		}},
		{name: "a new spelling, days later", limit: "1/s", lines: 600, passed: 600, line: func(i int) string {
			return either(i < 300, stamp(iso, i), "1:M "+stamp("02 Jan 2006 15:04:05", 500_000+i))
		}},
		{name: "a spelling that we cannot read", limit: "1/s", lines: 5000, passed: 300, err: "too many lines have no time", line: func(i int) string {
			return stamp(either(i < 300, iso, "2.1.2006 15h04m05"), i)
		}},
		{name: "the same near the end", limit: "1/s", lines: 400, passed: 300, err: "too many lines have no time", line: func(i int) string {
			return stamp(either(i < 300, iso, "2.1.2006 15h04m05"), i)
		}},
		{name: "few times", limit: "1/s", lines: 5000, passed: 11, err: "too many lines have no time", line: func(i int) string {
			return either(i%100 == 0, stamp(iso, i), "text")
		}},
		{name: "few times, and no loss", limit: "100/s", lines: 5000, passed: 5000, line: func(i int) string {
			return either(i%100 == 0, stamp(iso, i), "text")
		}},
		{name: "long stack traces", limit: "1/s", lines: 5000, passed: 10, line: func(i int) string {
			return either(i%500 == 0, stamp(iso, i), either(i%2 == 0, "\t/src/a.go:7", "main.f()"))
		}},
		{name: "chained exceptions", limit: "1/s", lines: 700, passed: 100, line: func(i int) string {
			return []string{stamp(iso, i), "Traceback:", "  File a", "ValueError", "During handling:", "Traceback:", "  File b"}[i%7]
		}},
		{name: "two lines to an entry", limit: "1/s", lines: 100, passed: 50, err: "too many lines have no time", line: func(i int) string {
			return either(i%2 == 0, stamp(iso, i), "INFO: hello")
		}},
		{name: "a late first time", limit: "1/s", lines: 2000, passed: 0, err: "no timestamp", line: func(i int) string {
			return either(i < 500, "text", stamp(iso, i))
		}},
		{name: "two hosts 90 s apart", limit: "10/day", keyed: true, lines: 6000, passed: 20, line: func(i int) string {
			return fmt.Sprintf("host%d %s", i%2, stamp(iso, i/2-i%2*90))
		}},
		{name: "two hosts, neither limited", limit: "1/s", keyed: true, lines: 6000, passed: 6000, line: func(i int) string {
			return fmt.Sprintf("host%d %s", i%2, stamp(iso, i/2+i%2*7200))
		}},
		{name: "two sources and no key", limit: "1/s", lines: 600, passed: 300, err: "two clocks (300 of the last 600)", line: func(i int) string {
			return stamp(iso, i/2*60-i%2*7200)
		}},
		{name: "summer time ends", limit: "10/day", lines: 7200, passed: 10, line: func(i int) string { return stamp(iso, i%3600) }},
		{name: "and the limit carries on", limit: "2/s", lines: 7200, passed: 7200, line: func(i int) string { return stamp(iso, i%3600) }},
		{name: "newest first", limit: "1/s", lines: 600, passed: 61, err: "backwards", line: func(i int) string { return stamp(iso, -i) }},
		{name: "after 2116", limit: "1/s", lines: 3, passed: 3, err: "the times are outside", line: func(i int) string {
			return "2200" + stamp(iso, i)[4:]
		}},
		{name: "directives", limit: "1/s", lines: 500, passed: 500, line: func(i int) string {
			return either(i%100 < 3, either(i == 0, "\uFEFF", "")+"#Date: "+stamp(time.DateTime, i+3), stamp(time.DateTime, i))
		}},
		{name: "nothing but directives", limit: "1/s", lines: 8, passed: 8, line: func(int) string { return "#fields ts" }},
		{name: "entries that look like directives", limit: "1/s", lines: 500, err: "no timestamp", line: func(i int) string {
			return "#channel " + stamp(iso, i)
		}},
		{name: "ctime, over a leap day", limit: "1/day", lines: 3, passed: 3, line: func(i int) string {
			return time.Date(2024, 2, 27+3*i/2, 0, 0, 0, 0, time.UTC).Format("[" + time.ANSIC + "] [error]")
		}},
		{name: "klog", limit: "1/min", lines: 4000, passed: 2000, line: spelt(klog)},
		{name: "Android", limit: "1/min", lines: 4000, passed: 2000, line: spelt("01-02 15:04:05.000")},
		{name: "Spark", limit: "1/min", lines: 4000, passed: 2000, line: spelt("06/01/02 15:04:05")},
		{name: "Redis", limit: "1/min", lines: 4000, passed: 2000, line: spelt("02 Jan 2006 15:04:05.000")},
	} {
		var key func([]byte) []byte
		if c.keyed {
			key = firstField
		}
		out, err := byAutoTime(t, at(c.limit), key, logOf(c.lines, c.line))
		equal(t, c.name+": lines", strings.Count(out, "\n"), c.passed)
		if (err == nil) != (c.err == "") || err != nil && !strings.Contains(err.Error(), c.err) {
			t.Errorf("%s: error %v, want %q", c.name, err, c.err)
		}
	}
}

func TestTotalCarriesOnWhenNewKeysFollowAJumpBack(t *testing.T) {
	shaping := at("1/s")
	shaping.Total = at("2/s").Limits
	log := logOf(1200, func(i int) string { return fmt.Sprintf("client%d %s", i, stamp(time.RFC3339, i%600)) })
	out, err := byAutoTime(t, shaping, firstField, log)
	equal(t, "error", err, nil)
	equal(t, "output", out, log)
}

// An entry is a line of a generated log, and the truth about it.
type entry struct {
	text, host string
	second     int // on a clock that never jumps
}

// randomLog mixes other dates, untimed lines, disorder, strays and a jump back
// into the log of some hosts, whose clocks may differ.
func randomLog(r *rand.Rand, skews []int) (entries []entry) {
	layout := []string{time.RFC3339, klog, "[02/Jan/2006:15:04:05 -0700]", time.Stamp, "2006-01-02 15:04:05,000"}[r.IntN(5)]
	jumpAt, disorder, longestPause := r.IntN(1200), r.IntN(2)*40, []int{2, 10, 300}[r.IntN(3)]
	now, jump := 0, 0
	for i := range 600 {
		h := r.IntN(len(skews))
		e := entry{host: fmt.Sprint("host", h)}
		step, late := r.IntN(longestPause), r.IntN(disorder+1)
		if len(skews) > 1 && now < 200 {
			late = 0 // the first lines of a host are judged before its skew is known
		}
		written := 0
		switch kind := r.IntN(50); {
		case i > 0 && kind == 0:
			e = entries[i-1]
			e.text = e.host + " retry, as it failed on 2020-01-01 00:00:00 already"
			entries = append(entries, e)
			continue
		case disorder > 0 || len(skews) > 1 || i == 0:
		case i == jumpAt && entries[i-1].second == now && !strings.Contains(entries[i-1].text, "stray"):
			jump, step = 7200, 0 // what passed during the jump cannot be known
		case i%100 == 50 && i != jumpAt+1:
			written, step = (r.IntN(2)*2-1)*(20+r.IntN(100))*86400, 0
		}
		now += step
		e.second = now - late
		e.text = e.host + " " + stamp(layout, e.second+skews[h]-jump+written) + either(written != 0, " stray", " ok")
		if r.IntN(5) == 0 {
			e.text += " until 2027-01-01 00:00:00"
		}
		entries = append(entries, e)
	}
	return entries
}

// modelOutput is what a bucket of 3 that gains one each 10 s lets through.
func modelOutput(entries []entry, keyed bool) string {
	const interval, burst = 10, 3
	order := make([]int, len(entries))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(entries[a].second, entries[b].second) })
	fullAt, passed := map[string]int{}, make([]bool, len(entries))
	for _, i := range order {
		e, key := entries[i], either(keyed, entries[i].host, "")
		full, seen := fullAt[key]
		if !seen || full < e.second {
			full = e.second
		}
		if passed[i] = full+interval-e.second <= burst*interval; passed[i] {
			fullAt[key] = full + interval
		}
	}
	var out strings.Builder
	for i, e := range entries {
		if passed[i] {
			out.WriteString(e.text + "\n")
		}
	}
	return out.String()
}

func TestBulkRandomLogsMatchTheModelOrStop(t *testing.T) {
	for seed := range uint64(100) {
		r := rand.New(rand.NewPCG(seed, 0))
		skews := [][]int{{0}, {0}, {0, 0, 0}, {0, 7200}, {0, -7200, 3600}}[r.IntN(5)]
		entries, keyed := randomLog(r, skews), r.IntN(2) == 0
		var key func([]byte) []byte
		if keyed {
			key = firstField
		}
		out, err := byAutoTime(t, at("3/30s"), key, logOf(len(entries), func(i int) string { return entries[i].text }))
		if !keyed && slices.Max(skews) > 0 && errors.Is(err, timeline.ErrDisorder) {
			continue
		}
		if want := modelOutput(entries, keyed); err != nil || out != want {
			t.Errorf("seed %d, skews %v, keyed %v: %d lines and error %v, want %d lines", seed, skews, keyed, strings.Count(out, "\n"), err, strings.Count(want, "\n"))
		}
	}
}

// A server stamps a request's start and logs it at its end.
func TestBulkSlowRequestsAndSummerTimeChangeLittle(t *testing.T) {
	type request struct{ logged, began, client int }
	for seed := range uint64(24) {
		r := rand.New(rand.NewPCG(seed, 9))
		late, change := []float64{.001, .01, .05, .05}[seed%4], []int{0, 3600, -3600}[seed%3]
		clients, limit := []int{1, 200, 3000}[r.IntN(3)], []string{"5/min", "1/10min", "20/min,rolling"}[r.IntN(3)]
		shaping := at(limit)
		if clients == 200 {
			shaping.Total = at("30/min").Limits
		}
		requests := make([]request, 10_000)
		for i := range requests {
			q := request{began: i * 3 / 4, client: r.IntN(clients)}
			if q.logged = q.began + r.IntN(3); r.Float64() < late {
				q.logged += r.IntN(900)
			}
			requests[i] = q
		}
		kept := func(change int) float64 {
			out, err := byAutoTime(t, shaping, map[bool]func([]byte) []byte{true: firstField}[clients > 1], logOf(len(requests), func(i int) string {
				q := requests[i]
				return fmt.Sprint("c", q.client, " ", stamp(time.DateTime, q.began+change*min(1, q.began/3000)))
			}))
			equal(t, "error", err, nil)
			return float64(strings.Count(out, "\n"))
		}
		sorted := kept(max(change, 0)) // nothing tells the start of summer time from a pause
		slices.SortStableFunc(requests, func(a, b request) int { return a.logged - b.logged })
		if got := kept(change); got < .97*sorted || got > 1.03*sorted {
			t.Errorf("seed %d, %s, %d clients, %g late, a change of %d s: kept %g, and sorted %g", seed, limit, clients, late, change, got, sorted)
		}
	}
}

func TestScanShowsUnitsInTimeOrder(t *testing.T) {
	var seen []string
	err := linerate.Scan(t.Context(), strings.NewReader("title\n2\n\n1\ntext\n"), linerate.Config{Shaping: at("1/h"), Time: seconds}, func(at time.Time, unit []byte) {
		seen = append(seen, fmt.Sprintf("%d:%s", at.Unix(), bytes.TrimSpace(unit)))
	})
	equal(t, "error", err, nil)
	equal(t, "units", strings.Join(seen, " "), "1:1 1:text 2:2")
}

func TestReplay(t *testing.T) {
	for _, c := range []struct {
		name, limit, input, want string
		speed                    float64
	}{
		{"its own pace", "unlimited", "100 101 101 103", "0s:100| 1s:101|101| 3s:103|", 1},
		{"ten times it", "unlimited", "100 101 1000", "0s:100| 100ms:101| 1m30s:1000|", 10},
		{"out of order, untimed", "unlimited", "title 100 99 105 102 text 106", "0s:title|100|99| 5s:105|102|text| 6s:106|", 1},
		{"a stray costs no wait", "unlimited", "100 999999 101", "0s:100|999999| 1s:101|", 1},
		{"a jump back keeps the pace", "unlimited", "4000 4001 400 402", "0s:4000| 1s:4001|400| 3s:402|", 1},
		{"two lines to an entry", "unlimited", "1 a 1 b 1 c 1 d 1 e 2 f", "0s:1|a|1|b|1|c|1|d|1|e| 1s:2|f|", 1},
		{"a second clock", "unlimited", "900 1 901 2 902 3 903 4 904 5", "0s:900|1| 1s:901|2| 2s:902|3| 3s:903|4| 4s:904|5|", 1},
		{"the cap's delay does not add up", "1/s", "100 100 100 110", "0s:100| 1s:100| 2s:100| 10s:110|", 1},
	} {
		synctest.Test(t, func(t *testing.T) {
			input := strings.NewReader(strings.ReplaceAll(c.input, " ", "\n") + "\n")
			equal(t, c.name, shape(t, linerate.Config{Shaping: at(c.limit), Time: seconds, Speed: c.speed}, input).log(), c.want)
		})
	}
}

func TestAStalledReaderDelaysNoLaterLineOfAReplay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		out := &recorder{start: time.Now(), stall: 2500 * ms}
		p := must(linerate.New(out, linerate.Config{Shaping: at("unlimited"), Time: seconds, Speed: 1}))
		equal(t, "error", p.Run(t.Context(), io.MultiReader(strings.NewReader("1\n2\n3\n5\n"))), nil)
		equal(t, "writes", out.log(), "2.5s:1| 2.5s:2|3| 4s:5|")
	})
}
