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
	return c
}

func pattern(t *testing.T, rate, name string) *Result {
	t.Helper()
	c := comparison(t, rate)
	if err := c.OfferPattern(name); err != nil {
		t.Fatal(err)
	}
	return c.Finish()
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
		most := func(i int) int64 { return r.outcomes[i].forwarded.window.most }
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
	r := c.Finish()
	for _, o := range r.outcomes {
		got = append(got, o.Forwarded.Units)
	}
	if want := []int64{token: 3, leaky: 11, fixed: 10, sliding: 10, rolling: 10}; !slices.Equal(got, want) {
		t.Errorf("forwarded %v, want %v", got, want)
	}
	if d := &r.outcomes[leaky].delays; d.median() != 500*time.Millisecond || d.worst != time.Second {
		t.Errorf("the leaky bucket delays by %v, at worst %v", d.median(), d.worst)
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
			const units = maxSteps + 1000
			for range units {
				at = at.Add(gap/2 + time.Duration(random.Int64N(int64(gap)+1)))
				c.Offer(at, one)
			}
			r := c.Finish()
			chart := r.chart(60)
			if len(chart.offered) > 60 || sum(chart.offered) != units || sum(chart.forwarded[leaky]) != r.outcomes[leaky].Forwarded.Units {
				t.Errorf("%s, every %v: %d in %d columns", rate, gap, sum(chart.offered), len(chart.offered))
			}
			if steps := len(r.offered.history.steps); steps > maxSteps {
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
	if chart := c.Finish().chart(100); !chart.strays || chart.step != time.Second || sum(chart.forwarded[token]) != 100 {
		t.Errorf("got %+v", chart)
	}
}

func TestPartsThatStartAgainAreLaidEndToEnd(t *testing.T) {
	c := comparison(t, "10/s")
	for part := range 3 {
		for range 15 {
			c.Offer(today.AddDate(-part, 0, 0), one)
		}
		c.Restart()
	}
	r := c.Finish()
	chart, o := r.chart(60), r.outcomes[rolling]
	if o.Forwarded.Units != 30 || o.forwarded.window.most != 10 || sum(chart.offered) != 45 || chart.span() > 10*time.Second {
		t.Errorf("%d forwarded, %d in a period, over %v", o.Forwarded.Units, o.forwarded.window.most, chart.span())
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
