package linerate_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"runtime"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/throttle/throttle/linerate"
	"github.com/throttle/throttle/shaper"
)

func TestStories(t *testing.T) {
	for _, c := range []struct {
		name   string
		config linerate.Config
		input  []string // with a second between them
		want   string
	}{
		{"lines leave evenly", linerate.Config{Shaping: at("10/s")}, []string{"a\nb\r\nc"}, "0s:a| 100ms:b\r| 200ms:c"},
		{"a low byte rate makes small, even writes", linerate.Config{Shaping: at("20B/s")}, []string{"abcd\n"}, "0s:ab 100ms:cd 200ms:|"},
		{"a line costs its bytes", linerate.Config{Shaping: at("10B/s"), Unit: linerate.Lines}, []string{"abcd\ne\nf\n"}, "0s:abcd| 500ms:e| 700ms:f|"},
		{"a line above the burst leaves a debt", linerate.Config{Shaping: at("10B/s,burst=4"), Unit: linerate.Lines}, []string{"a\nbcdefgh\ni\n"}, "0s:a| 200ms:bcdefgh| 800ms:i|"},
		{"a quota pauses the pace", linerate.Config{Shaping: at("10/s", "2/min")}, []string{"a\nb\nc\n"}, "0s:a| 100ms:b| 1m0.1s:c|"},
		{"NUL ends a line", linerate.Config{Shaping: at("1/s"), Null: true}, []string{"a\nb\x00c\x00"}, "0s:a|b\x00 1s:c\x00"},
		{"a prompt shows, and counts once", linerate.Config{Shaping: at("1/min")}, []string{"a", "b\nc\n"}, "200ms:a 1s:b| 1m0.2s:c|"},
		{"the rest of a dropped line goes too", linerate.Config{Shaping: at("1/s"), Drop: true}, []string{"a\nb", "c\nd\n"}, "0s:a| 1s:d|"},
		{"a short line fits where a long one did not", linerate.Config{Shaping: at("6B/s"), Drop: true}, []string{"a\nlong\nb\n"}, "0s:a|b|"},
		{"raw bytes can queue", linerate.Config{Shaping: at("2B/s,leaky"), Drop: true, Unit: linerate.Bytes}, []string{"abcde"}, "0s:a 500ms:b 1s:c"},
		{"a quiet key leaves at once", linerate.Config{Shaping: at("1/h"), Key: firstField}, []string{"a 1\na 2\n", "b 3\n"}, "0s:a 1| 1s:b 3| 1h0m0s:a 2|"},
		{"an exempt line overtakes", linerate.Config{Shaping: at("1/h"), Pass: startsWith("!")}, []string{"a\nb\n", "!\n"}, "0s:a| 1s:!| 1h0m0s:b|"},
		{"a record stays whole, and ends in silence", linerate.Config{Shaping: at("10/s"), RecordStart: startsWith("E")}, []string{"E\n 1\nE\n 2\n", "E\n 3"}, "0s:E| 1| 200ms:E| 2| 1s:E| 3"},
	} {
		synctest.Test(t, func(t *testing.T) {
			equal(t, c.name, shape(t, c.config, withGaps(time.Second, c.input...)).log(), c.want)
		})
	}
}

func startsWith(prefix string) func([]byte) bool {
	return func(line []byte) bool { return strings.HasPrefix(string(line), prefix) }
}

func TestBulkTheRateIsReached(t *testing.T) {
	for _, c := range []struct {
		limit string
		lines int
		takes time.Duration
	}{
		{"1/year", 4, 3 * 365 * 24 * time.Hour},
		{"1500/s", 3000, 2 * time.Second},
		{"100000/s", 200_000, 2 * time.Second},
		{"100000/s,burst=1", 200_000, 2 * time.Second},
		{"10000/s,token", 30_000, 2 * time.Second},
		{"10000/s,fixed", 30_000, 2 * time.Second},
		{"10000/s,rolling", 30_000, 2 * time.Second},
		{"10000/s,sliding", 30_000, 3 * time.Second},
		{"3MB/s", 600_000, 2 * time.Second},
	} {
		for _, config := range []linerate.Config{{}, {Unit: linerate.Lines}, {RecordStart: startsWith("")}, {Key: firstField}} {
			synctest.Test(t, func(t *testing.T) {
				input := strings.Repeat("k 3456789\n", c.lines)
				config.Shaping = at(c.limit)
				out := shape(t, config, strings.NewReader(input))
				equal(t, c.limit+" output", out.String(), input)
				if ratio := float64(out.end()) / float64(c.takes); math.Abs(ratio-1) > 0.005 {
					t.Errorf("%s, %+v: took %v, want %v", c.limit, config, out.end(), c.takes)
				}
			})
		}
	}
}

func TestFastRatesLeaveInSmallSteps(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		out := shape(t, linerate.Config{Shaping: at("100000/s")}, strings.NewReader(numbered(100_000)))
		equal(t, "at most 11 ms worth in 10 ms", out.mostLines(10*ms) <= 1100, true)
		equal(t, "about a write a millisecond", len(out.writes) < 1100, true)
	})
}

func TestRawBytesLeaveInSteps(t *testing.T) {
	for limit, step := range map[string]int{"100B/s": 10, "10kB/s": 1000, "200kB/s": 16 << 10, "1MB/s": 16 << 10, "10kB/s,burst=4kB": 4000} {
		for _, unit := range []linerate.Unit{linerate.Auto, linerate.Bytes} {
			synctest.Test(t, func(t *testing.T) {
				out := shape(t, linerate.Config{Shaping: at(limit), Unit: unit}, io.LimitReader(zeros{}, int64(12*step)))
				for _, w := range out.writes {
					equal(t, limit+": the size of a write", len(w.text), step)
				}
			})
		}
	}
}

func TestSilenceOrAStallEarnsOneBurst(t *testing.T) {
	for limit, most := range map[string]int{"100/s": 102, "100/s,token": 201, "100/s,rolling": 100} {
		for _, config := range []linerate.Config{{}, {Key: func([]byte) []byte { return nil }}} {
			synctest.Test(t, func(t *testing.T) {
				config.Shaping = at(limit)
				out := &recorder{start: time.Now(), stall: 4 * time.Second}
				equal(t, "error", must(linerate.New(out, config)).Run(t.Context(), withGaps(20*time.Second, numbered(500), numbered(500))), nil)
				if got := out.mostLines(time.Second); got > most {
					t.Errorf("%s: %d lines in a second, want at most %d", limit, got, most)
				}
			})
		}
	}
}

func TestAStalledReaderDoesNotBlockTheWriter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		config := linerate.Config{Shaping: at("1000/s"), Drop: true}
		config.Shaping.Queue, config.Shaping.Policy = shaper.Cost{Units: 2}, shaper.Oldest
		out := &recorder{start: time.Now(), stall: time.Hour}
		p := must(linerate.New(out, config))
		time.AfterFunc(time.Minute, func() { equal(t, "received in the stall", p.Stats().Received.Units, 1001) })
		equal(t, "error", p.Run(t.Context(), withGaps(time.Second, "first\n", numbered(1000))), nil)
		equal(t, "output", out.String(), "first\n998\n999\n")
	})
}

func TestCancelSavesWhatIsHeld(t *testing.T) {
	for _, config := range []linerate.Config{{}, {Key: firstField}, {RecordStart: startsWith("k")}} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), 1500*ms)
			defer cancel()
			var out, saved strings.Builder
			config.Shaping, config.Dropped = at("1/s"), &saved
			err := must(linerate.New(&out, config)).Run(ctx, strings.NewReader("k 1\nk 2\nk 3\nk 4"))
			equal(t, "error", err, context.DeadlineExceeded)
			equal(t, "output and saved", out.String()+"/"+saved.String(), "k 1\nk 2\n/k 3\nk 4")
		})
	}
}

func TestCancelFinishesALongLine(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 50*ms)
		defer cancel()
		long := strings.Repeat("x", 1<<20)
		var out strings.Builder
		equal(t, "error", linerate.Copy(ctx, &out, withGaps(100*ms, long, "\nnext\n"), at("9/s").Limits...), context.DeadlineExceeded)
		equal(t, "output", out.String(), long+"\n")
	})
}

func TestErrorsLoseNothingBeforeThem(t *testing.T) {
	broken := errors.New("broken")
	for _, config := range []linerate.Config{{}, {Key: firstField}} {
		synctest.Test(t, func(t *testing.T) {
			var out strings.Builder
			config.Shaping = at("1/s", "1kB/s")
			err := must(linerate.New(&out, config)).Run(t.Context(), io.MultiReader(strings.NewReader("k 1\nk 2"), iotest.ErrReader(broken)))
			equal(t, "error", err, broken)

			config.MaxLine = 6
			err = must(linerate.New(&out, config)).Run(t.Context(), strings.NewReader("\nk 3\nk 4\ntoo long\nk 5\n"))
			equal(t, "error", err.Error(), "line 4 is longer than 6 bytes")
			equal(t, "output", strings.ReplaceAll(out.String(), "\n", ""), "k 1k 2k 3k 4")
		})
	}
}

type zeros struct{}

func (zeros) Read(buf []byte) (int, error) { return len(buf), nil }

func TestCountingALongLineTakesLittleMemory(t *testing.T) {
	for _, drop := range []bool{false, true} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		p := must(linerate.New(io.Discard, linerate.Config{Shaping: at("1/h"), Drop: drop}))
		equal(t, "error", p.Run(t.Context(), io.LimitReader(zeros{}, 100<<20)), nil)
		runtime.ReadMemStats(&after)
		equal(t, "forwarded", p.Stats().Forwarded, shaper.Cost{Units: 1, Bytes: 100 << 20})
		equal(t, "under 8 MiB allocated", after.TotalAlloc-before.TotalAlloc < 8<<20, true)
	}
}

type slowWriter struct{ strings.Builder }

func (w *slowWriter) Write(data []byte) (int, error) {
	time.Sleep(time.Second)
	return w.Builder.Write(data)
}

func TestCancelDoesNotWaitForAllThatPassed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 500*ms)
		defer cancel()
		var out slowWriter
		var saved strings.Builder
		input := strings.Repeat("1\n", 350_000)
		p := must(linerate.New(&out, linerate.Config{Shaping: at("unlimited"), Drop: true, Time: seconds, Dropped: &saved}))
		equal(t, "error", p.Run(ctx, strings.NewReader(input)), context.DeadlineExceeded)
		equal(t, "written and saved", out.Len()+saved.Len(), len(input))
		equal(t, "forwarded", p.Stats().Forwarded.Bytes, int64(out.Len()))
		equal(t, "most is saved", saved.Len() > out.Len()/2, true)
	})
}

func TestALineThatCostsItsBytesMayNotBeTooLong(t *testing.T) {
	for input, want := range map[string]string{
		"a\nbcd\ne\nf\nghij": "a\nbcd\ne\nf\nghij <nil>",
		"a\nb\nc\ndefg\nh\n": "a\nb\nc\n line 4 is longer than 4 bytes",
		"a\nbcdef":           "a\n line 2 is longer than 4 bytes",
	} {
		var out strings.Builder
		err := must(linerate.New(&out, linerate.Config{Shaping: at("1GB/s"), MaxLine: 4})).Run(t.Context(), strings.NewReader(input))
		equal(t, "output and error", fmt.Sprint(out.String(), " ", err), want)
	}
}
