package meter

import (
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"unicode/utf8"
)

// steady reads as a pipe that forwards a 100-byte line at once and then every gap.
func steady(gap time.Duration) func() Reading {
	start := time.Now()
	return func() Reading {
		n := int64((time.Since(start) + gap - 1) / gap)
		return Reading{Units: n, Bytes: 100 * n, Done: 100 * n}
	}
}

// run returns what a meter writes in that long.
func run(t *testing.T, d time.Duration, config func() Config) string {
	var out strings.Builder
	synctest.Test(t, func(*testing.T) {
		c := config()
		c.Out = &out
		m := Start(c)
		time.Sleep(d)
		synctest.Wait()
		m.Close()
	})
	return out.String()
}

func TestPlainLines(t *testing.T) {
	got := run(t, 2*time.Second, func() Config {
		return Config{Unit: "lines", Size: 1_000_000, Color: true, Read: steady(time.Millisecond)}
	})
	want := `throttle: 1,000 lines/s  98 KiB/s  1,000 lines  98 KiB  0:01  10%  ETA 0:09
throttle: 1,000 lines/s  98 KiB/s  2,000 lines  195 KiB  0:02  20%  ETA 0:08
throttle: 1,000 lines/s  98 KiB/s  2,000 lines  195 KiB  0:02  20%
`
	if got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
}

func TestASlowRateIsSteady(t *testing.T) {
	got := run(t, time.Minute, func() Config { return Config{Unit: "lines", Read: steady(3 * time.Second)} })
	for _, line := range strings.Split(strings.TrimSpace(got), "\n")[3:] {
		if !strings.Contains(line, " 20 lines/min") {
			t.Errorf("got %q, want 20 lines/min", line)
		}
	}
}

func TestAStallShowsAsZero(t *testing.T) {
	var h history
	start := time.Now()
	for tick := range int64(40) {
		h.add(start.Add(time.Duration(tick)*redrawEvery), Reading{Bytes: 1000 * min(tick, 25)})
	}
	if got, want := describe(Config{}, &h, false).fit(80, false), "0 B/s  24 KiB  0:08           █████  "; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestTheLineFitsEveryWidthAndKeepsWhatMatters(t *testing.T) {
	var h history
	h.add(time.Unix(1, 0), Reading{})
	h.add(time.Unix(2, 0), Reading{Units: 500, Bytes: 9000, Done: 9000, Queued: 7, Dropped: 1234})
	l := describe(Config{Unit: "lines", Size: 18000}, &h, false)
	for width := range 200 {
		if got := l.fit(width, false); utf8.RuneCountInString(got) > width || strings.Contains(got, "\x1b") {
			t.Errorf("width %d: %q", width, got)
		}
	}
	if got, want := l.fit(32, false), "500 lines/s  50%  dropped 1,234"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	if got, want := l.fit(12, true), "\x1b[1m500 lines/s\x1b[0m"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestOtherOutputScrollsAboveTheMeter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var screen strings.Builder
		m := Start(Config{Out: &screen, Width: func() int { return 6 }, Read: func() Reading { return Reading{} }})
		for _, text := range []string{"notice\n", "half a", " line"} {
			time.Sleep(redrawEvery)
			synctest.Wait()
			if _, err := io.WriteString(m.Above(&screen), text); err != nil {
				t.Fatal(err)
			}
		}
		m.Close()
		const drawn = erase + "0 B/s\r"
		if want := drawn + erase + "notice\n" + drawn + erase + "half a line\n" + erase + "0 B/s\n"; screen.String() != want {
			t.Errorf("got %q, want %q", screen.String(), want)
		}
	})
}

func TestARateTypedInBitsIsShownInBits(t *testing.T) {
	got := run(t, time.Second, func() Config {
		read := steady(time.Millisecond)
		return Config{Read: func() Reading {
			r := read()
			r.InBits = true
			return r
		}}
	})
	if want := "throttle: 800.0 kbit/s  98 KiB"; !strings.HasPrefix(got, want) {
		t.Errorf("got %q, want it to start with %q", got, want)
	}
}
