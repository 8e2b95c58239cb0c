package compare

import (
	"bytes"
	"encoding/xml"
	"errors"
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
	one   = Unit{Cost: shaper.Cost{Units: 1, Bytes: 10}}
	today = time.Date(2026, 3, 14, 9, 0, 0, 0, time.UTC)
)

func comparison(t *testing.T, rate string) *Comparison {
	t.Helper()
	limit, err := shaper.ParseLimit(rate)
	if err != nil {
		t.Fatal(err)
	}
	c, err := New(shaper.Config{Limits: []shaper.Limit{limit}}, false)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(c.Close)
	return c
}

func finish(t *testing.T, c *Comparison) *Result {
	t.Helper()
	r, err := c.Finish()
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func pattern(t *testing.T, rate, name string) *Result {
	t.Helper()
	c := comparison(t, rate)
	if err := c.OfferPattern(name); err != nil {
		t.Fatal(err)
	}
	return finish(t, c)
}

func sum(series []int64) (total int64) {
	for _, n := range series {
		total += n
	}
	return total
}

func TestAFixedWindowLetsTwiceItsLimitAcrossAnEdge(t *testing.T) {
	for _, rate := range []string{"1/s", "10/s", "7/13s", "5000/day", "1MB/s"} {
		r := pattern(t, rate, "edge")
		most := func(i int) int64 { return r.outcomes[i].forwarded.most }
		if n := r.limit.Count; most(fixed) != 2*n || most(rolling) != n || most(leaky) != n {
			t.Errorf("%s: fixed %d, rolling %d, leaky %d", rate, most(fixed), most(rolling), most(leaky))
		}
	}
}

func TestABurstIsForTheTokenBucketAlone(t *testing.T) {
	c := comparison(t, "10/s,burst=3")
	for range 20 {
		c.Offer(today, one)
	}
	var got []int64
	r := finish(t, c)
	for _, o := range r.outcomes {
		got = append(got, o.stats.Forwarded.Units)
	}
	if want := []int64{token: 3, leaky: 11, fixed: 10, sliding: 10, rolling: 10}; !slices.Equal(got, want) {
		t.Errorf("forwarded %v, want %v", got, want)
	}
	if d := r.outcomes[leaky]; d.medianDelay != 500*time.Millisecond || d.worstDelay != time.Second {
		t.Errorf("the leaky bucket delays by %v, at worst %v", d.medianDelay, d.worstDelay)
	}
}

func TestTheBusiestPeriodIsThatOfANaiveSearch(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 100 {
		w, at := window{period: 50}, time.Duration(0)
		var samples []sample
		var want int64
		for range 200 {
			at += time.Duration(random.IntN(10))
			samples = append(samples, sample{at, random.Int64N(100)})
			w.add(samples[len(samples)-1])
			var recent int64
			for _, s := range samples {
				if at-s.at < w.period {
					recent += s.amount
				}
			}
			want = max(want, recent)
		}
		if w.most != want {
			t.Fatalf("got %d, want %d", w.most, want)
		}
	}
}

func TestChartsFitAndAddUpAtAnyScale(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for _, rate := range []string{"1/1ns", "3/7ms", "10/s", "5/min", "100/366d"} {
		for _, gap := range []time.Duration{0, time.Microsecond, time.Second, 24 * time.Hour} {
			c, at := comparison(t, rate), today
			const units = maxSteps + 100
			for range units {
				at = at.Add(gap/2 + time.Duration(random.Int64N(int64(gap)+1)))
				c.Offer(at, one)
			}
			r := finish(t, c)
			chart := r.wholeChart(60)
			if chart.columns() > 60 || sum(chart.offered.amounts) != units || sum(chart.forwarded[leaky].amounts) != r.outcomes[leaky].stats.Forwarded.Units {
				t.Errorf("%s, every %v: %d in %d columns", rate, gap, sum(chart.offered.amounts), chart.columns())
			}
			if main, _ := r.charts(60); main.columns() > 60 || slices.Max(main.offered.levels) != r.offered.most {
				t.Errorf("%s, every %v: the chart shows %v, and the most is %d", rate, gap, main.offered.levels, r.offered.most)
			}
			if steps := len(r.offered.whole.steps); steps > maxSteps {
				t.Errorf("%s, every %v: %d steps are kept", rate, gap, steps)
			}
		}
	}
}

func TestWildEndsDoNotSqueezeTheChart(t *testing.T) {
	c := comparison(t, "10/s")
	c.Offer(today.AddDate(-100, 0, 0), one)
	for i := range 100 {
		c.Offer(today.Add(time.Duration(i)*time.Second), one)
	}
	c.Offer(today.AddDate(80, 0, 0), one)
	if chart := finish(t, c).wholeChart(100); !chart.strays || chart.step != time.Second || sum(chart.forwarded[token].amounts) != 100 {
		t.Errorf("got %+v", chart)
	}
}

func TestALongQuietTraceShowsItsBusiestStretch(t *testing.T) {
	c := comparison(t, "10/s")
	for second := range 3600 {
		for range map[bool]int{false: 1, true: 25}[second == 1800] {
			c.Offer(today.Add(time.Duration(second)*time.Second), one)
		}
	}
	r := finish(t, c)
	main, overview := r.charts(60)
	if overview == nil || slices.Max(overview.offered.levels) != 25 || slices.Min(overview.offered.levels) != 1 {
		t.Fatalf("the overview is %+v", overview)
	}
	for i, o := range r.outcomes {
		if got := slices.Max(main.forwarded[i].levels); got != o.forwarded.most {
			t.Errorf("%v: the chart reaches %d, and the table %d", o.algorithm, got, o.forwarded.most)
		}
	}
	var text strings.Builder
	if err := r.WriteText(&text, 80); err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{"5s from 2026-03-14 09:29:59 UTC", "1h from 2026-03-14 09:00:00 UTC"} {
		if !strings.Contains(text.String(), want) || !bytes.Contains(r.SVG("log"), []byte(want)) {
			t.Errorf("no %q in the picture, or in\n%s", want, &text)
		}
	}
	if n := strings.Count(text.String(), " 10 ┤"); n != 6 {
		t.Errorf("the limit is marked %d times in\n%s", n, &text)
	}
}

func TestALongTraceIsStoredInAFileAndReadBackWhole(t *testing.T) {
	t.Setenv("TMPDIR", t.TempDir())
	unit := func(i int64) Unit { // large numbers fill the memory soon
		return Unit{Cost: shaper.Cost{Units: 1, Bytes: i << 40}, Key: ^Key(i << 40), Class: int32(i), Exempt: i%3 == 0, arrived: time.Duration(i % 7 << 58)}
	}
	var s spool
	defer s.close()
	var added, read int64
	for ; s.file == nil || len(s.buffer) < 100; added++ {
		s.add(unit(added))
	}
	err := s.each(func(u Unit) {
		if u != unit(read) {
			t.Fatalf("unit %d is %+v", read, u)
		}
		read++
	})
	if err != nil || read != added {
		t.Errorf("%d of %d units, %v", read, added, err)
	}
}

func TestTheChartFitsTheTerminal(t *testing.T) {
	r := pattern(t, "10/s", "bursts")
	for _, width := range []int{40, 80, 200} {
		var out strings.Builder
		if err := r.WriteText(&out, width); err != nil {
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
