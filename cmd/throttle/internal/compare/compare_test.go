package compare

import (
	"bytes"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/throttle/throttle/shaper"
)

const token, leaky, fixed, sliding, rolling = 0, 1, 2, 3, 4

var (
	one   = arrival{size: 10}
	today = time.Date(2026, 3, 14, 9, 0, 0, 0, time.UTC)
)

func limitedTo(t *testing.T, rate string) shaper.Config {
	t.Helper()
	limit, err := shaper.ParseLimit(rate)
	if err != nil {
		t.Fatal(err)
	}
	return shaper.Config{Limits: []shaper.Limit{limit}}
}

func started(t *testing.T, config shaper.Config, keyed bool) *Comparison {
	t.Helper()
	c, err := start(config, keyed, false)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func pattern(t *testing.T, rate, name string) *Comparison {
	t.Helper()
	c, err := Pattern(name, limitedTo(t, rate))
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func sum(series []int64) (total int64) {
	for _, n := range series {
		total += n
	}
	return total
}

func TestAFixedWindowLetsTwiceItsLimitAcrossAnEdge(t *testing.T) {
	for _, rate := range []string{"1/s", "10/s", "7/13s", "5000/day", "1MB/s"} {
		c := pattern(t, rate, "edge")
		most := func(i int) int64 { return c.runs[i].forwarded.peak }
		if n := c.limit.Count; most(fixed) != 2*n || most(rolling) != n || most(leaky) != n {
			t.Errorf("%s: fixed %d, rolling %d, leaky %d", rate, most(fixed), most(rolling), most(leaky))
		}
	}
}

func TestABurstIsForTheTokenBucketAlone(t *testing.T) {
	c := started(t, limitedTo(t, "10/s,burst=3"), false)
	for range 20 {
		c.offer(today, one)
	}
	var got []int64
	c.finish()
	for _, o := range c.runs {
		got = append(got, o.driver.Stats().Forwarded.Units)
	}
	if want := []int64{token: 3, leaky: 11, fixed: 10, sliding: 10, rolling: 10}; !slices.Equal(got, want) {
		t.Errorf("forwarded %v, want %v", got, want)
	}
	if d := c.runs[leaky]; d.delays.median() != 500*time.Millisecond || d.delays.worst != time.Second {
		t.Errorf("the leaky bucket delays by %v, at worst %v", d.delays.median(), d.delays.worst)
	}
}

func TestBulkChartsFitAndAddUpAtAnyScale(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for _, rate := range []string{"1/1ns", "3/7ms", "10/s", "5/min", "100/366d"} {
		for _, gap := range []time.Duration{0, time.Microsecond, time.Second, 24 * time.Hour} {
			c, at := started(t, limitedTo(t, rate), false), today
			const units = maxSteps + 100
			for range units {
				at = at.Add(gap/2 + time.Duration(random.Int64N(int64(gap)+1)))
				c.offer(at, one)
			}
			c.finish()
			chart := c.wholeChart(60)
			if chart.columns() > 60 || sum(chart.offered.amounts) != units || sum(chart.plots[leaky].amounts) != c.runs[leaky].driver.Stats().Forwarded.Units {
				t.Errorf("%s, every %v: %d in %d columns", rate, gap, sum(chart.offered.amounts), chart.columns())
			}
			charts := c.layout(60)
			if main := charts[len(charts)-1]; main.columns() > 60 || slices.Max(main.offered.levels) != c.offered.peak {
				t.Errorf("%s, every %v: the chart shows %v, and the most is %d", rate, gap, main.offered.levels, c.offered.peak)
			}
			if steps := max(len(c.offered.whole.steps), len(c.offered.detail.steps)); steps > maxSteps {
				t.Errorf("%s, every %v: %d steps are kept", rate, gap, steps)
			}
		}
	}
}

func TestALongQuietTraceShowsItsBusiestStretch(t *testing.T) {
	c := started(t, limitedTo(t, "10/s"), false)
	for second := range 36_000 {
		for range map[bool]int{false: 1, true: 25}[second == 1800] {
			c.offer(today.Add(time.Duration(second)*time.Second), one)
		}
	}
	c.finish()
	charts := c.layout(60)
	overview, main := charts[0], charts[1]
	if slices.Max(overview.offered.levels) != 25 || slices.Min(overview.offered.levels) != 1 {
		t.Fatalf("the overview is %+v", overview)
	}
	for i, o := range c.runs {
		if got := slices.Max(main.plots[i].levels); got != o.forwarded.peak {
			t.Errorf("%v: the chart reaches %d, and the table %d", o.algorithm, got, o.forwarded.peak)
		}
	}
	var text strings.Builder
	if err := c.WriteText(&text, 80); err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{"5s from 2026-03-14 09:29:59 UTC", "10h from 2026-03-14 09:00:00 UTC"} {
		if !strings.Contains(text.String(), want) || !bytes.Contains(c.SVG("log"), []byte(want)) {
			t.Errorf("no %q in the picture, or in\n%s", want, &text)
		}
	}
	if n := strings.Count(text.String(), " 10 ┤"); n != 6 {
		t.Errorf("the limit is marked %d times in\n%s", n, &text)
	}
}

func TestBulkTheBusiestStretchIsWholeWhereverItFalls(t *testing.T) {
	for busy := 14; busy < 20; busy++ { // the detail is pruned during one of these seconds
		c := started(t, limitedTo(t, "1000/s"), false)
		for i := range 24_000 {
			at := today.Add(time.Duration(i) * time.Millisecond)
			if c.offer(at, one); i == busy*1000+500 {
				c.offer(at, one)
			}
		}
		c.finish()
		if offered := c.layout(60)[1].offered; sum(offered.amounts) != 5001 || slices.Min(offered.levels) < 1000 {
			t.Errorf("busiest in second %d: %v", busy, offered)
		}
	}
}

func TestALevelLastsForAPeriodAndIntoAChart(t *testing.T) {
	m := newMeter(shaper.Limit{Period: 10}, &interval{}, &keyIDs{byKey: map[uint64]int32{}})
	m.add(9, unit{})
	m.finish()
	ch := chart{interval: interval{17, 21}, step: 1}
	if got := ch.spread(m.detail, 10).levels; !slices.Equal(got, []int64{1, 1, 0, 0}) {
		t.Errorf("got %v", got)
	}
}

func TestTheChartFitsTheTerminal(t *testing.T) {
	c := pattern(t, "10/s", "bursts")
	for _, width := range []int{40, 80, 200} {
		var out strings.Builder
		if err := c.WriteText(&out, width); err != nil {
			t.Fatal(err)
		}
		for line := range strings.Lines(out.String()) {
			if strings.ContainsAny(line, "│┤└") && utf8.RuneCountInString(line) > width {
				t.Errorf("wider than %d: %s", width, line)
			}
		}
	}
}

func TestAFileNameStaysTextInThePicture(t *testing.T) {
	const name = `</title><script>&"`
	d := xml.NewDecoder(bytes.NewReader(pattern(t, "10/s", "steady").SVG(name)))
	var text []byte
	for {
		token, err := d.Token()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			t.Fatal(err)
		}
		data, _ := token.(xml.CharData)
		text = append(text, data...)
	}
	if !bytes.Contains(text, []byte(name+" at 10/s")) {
		t.Errorf("the text is %s", text)
	}
}

func TestLevelsAreThoseOfANaiveSearch(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for keys := range uint64(20) {
		m := newMeter(shaper.Limit{Period: 50, Measure: shaper.Bytes}, &interval{}, &keyIDs{byKey: map[uint64]int32{}})
		var units []unit
		var at time.Duration
		var peak int64
		for range 300 {
			at += time.Duration(random.IntN(10))
			u := unit{at, random.Int64N(100), random.Uint64N(keys + 1)}
			units = append(units, u)
			levels := make([]int64, keys+1)
			for _, earlier := range units {
				if at-earlier.arrived < 50 {
					levels[earlier.key] += earlier.size
				}
			}
			peak = max(peak, levels[u.key])
			if got := m.add(at, u); got != levels[u.key] || m.window.levels.highest() != slices.Max(levels) || m.peak != peak {
				t.Fatalf("got %d for key %d, %d for the highest and a peak of %d; want %v and %d", got, u.key, m.window.levels.highest(), m.peak, levels, peak)
			}
		}
	}
}

func TestBulkPeaksAreExactInACrowdedWindow(t *testing.T) {
	const perPeriod = 300_000
	for _, keys := range []int{1, perPeriod / 2, 2 * perPeriod} {
		ids := &keyIDs{byKey: map[uint64]int32{}}
		m := newMeter(shaper.Limit{Period: perPeriod}, &interval{}, ids)
		for i := range perPeriod * 4 / 3 {
			m.add(time.Duration(i), unit{key: uint64(i % keys)})
		}
		if want := int64(max(perPeriod/keys, 1)); m.peak != want {
			t.Errorf("the peak of %d keys is %d, not %d", keys, m.peak, want)
		}
		if size := m.window.later.Len(); size > 5*perPeriod || len(ids.keys) > perPeriod {
			t.Errorf("%d bytes and %d keys are held", size, len(ids.keys))
		}
	}
}

func TestKeysHaveTheirOwnPeaksAndTheBusiestAreNamed(t *testing.T) {
	const hostile = "</text>\x1b[2J\t"
	c := started(t, limitedTo(t, "10/min"), true)
	for name, n := range map[string]int{"ann": 25, hostile: 12, "c": 3, "d": 3, "e": 3, "quiet": 2} {
		for range n {
			c.offer(today, arrival{key: []byte(name)})
		}
	}
	c.finish()
	text := strings.Join(strings.Fields(c.tables()), " ")
	for _, want := range []string{"at most 25 from one key", "rolling-window 31 17 10 ", "25 25 15 14 15 15 15 ann 12 12 2 1 2 2 2 </text>\\x1b[2J\\t 3 3 0"} {
		if !strings.Contains(text, want) || strings.Contains(text, "quiet") {
			t.Errorf("no %q, or too many keys, in %q", want, text)
		}
	}
	if got := slices.Max(c.layout(60)[0].plots[rolling].levels); got != 10 {
		t.Errorf("the chart reaches %d under a limit of 10", got)
	}
	if err := xml.Unmarshal(c.SVG("log"), new(struct{})); err != nil {
		t.Error(err)
	}
}

func TestBulkTheBusiestKeyOutlivesAFloodOfOthers(t *testing.T) {
	table := keyTable{}
	table.offer(0, []byte("busy"), 2)
	for key := range uint64(maxKeys + 10) {
		table.offer(key+1, fmt.Append(nil, key), 1)
	}
	if got := table.busiest(1)[0]; got.name != "busy" || len(table) > maxKeys {
		t.Errorf("the busiest of %d is %+v", len(table), got)
	}
}

func TestBulkTheFiveQueuesShareOneBound(t *testing.T) {
	config := limitedTo(t, "1/s")
	config.Queue.Units = maxWaiting
	c := started(t, config, false)
	const offered = maxWaiting/len(algorithms) + 10
	for i := range offered {
		if c.offer(today, one); c.waiting > maxWaiting || c.Crowded() && i < offered-20 {
			t.Fatalf("%d wait after %d", c.waiting, i)
		}
	}
	c.finish()
	if s := c.runs[token].driver.Stats(); !c.Crowded() || c.waiting != 0 || s.Forwarded.Units+s.Dropped.Units != int64(offered) {
		t.Errorf("%d still wait; %+v", c.waiting, s)
	}
}
