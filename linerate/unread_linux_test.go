package linerate_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/throttle/throttle/linerate"
	"github.com/throttle/throttle/shaper"
)

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !holds(); time.Sleep(ms) {
		if time.Now().After(deadline) {
			t.Fatal("never: " + what)
		}
	}
}

// start runs a Pipe until the test ends, and returns the end that reads from it.
func start(t *testing.T, kind string, config linerate.Config, src io.Reader) (*linerate.Pipe, *os.File) {
	reader, out := openEnds(t, kind)
	p := must(linerate.New(out, config))
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan struct{})
	go func() {
		defer close(done)
		_ = p.Run(ctx, src)
		_ = out.Close()
	}()
	t.Cleanup(func() {
		cancel()
		<-done
	})
	return p, reader
}

func TestAStalledReaderFindsOnlyWhatIsAllowed(t *testing.T) {
	var lines strings.Builder
	for i := range 3000 {
		fmt.Fprintf(&lines, "%d %d\n", i%10, i)
	}
	total := at("1000/s")
	total.Total = at("400/s").Limits
	for name, c := range map[string]struct {
		config linerate.Config
		want   int64
	}{
		"one line at a slow rate": {linerate.Config{Shaping: at("20/s")}, 1},
		"50 ms of a fast rate":    {linerate.Config{Shaping: at("2000/s")}, 100},
		"a burst":                 {linerate.Config{Shaping: at("100/s,burst=30")}, 30},
		"the strictest limit":     {linerate.Config{Shaping: at("2000/s", "7/10ms,rolling")}, 35},
		"as many as are asked":    {linerate.Config{Shaping: at("100000/s"), Unread: 7}, 7},
		"unlimited":               {linerate.Config{Shaping: at("50000/s"), Unread: linerate.UnreadUnlimited}, 3000},
		"bytes alone":             {linerate.Config{Shaping: at("1MB/s"), Unit: linerate.Lines}, 3000},
		"records":                 {linerate.Config{Shaping: at("200/s"), RecordStart: startsWith("0")}, 10},
		"each of ten keys":        {linerate.Config{Shaping: at("100/s"), Key: firstField, Unread: 1}, 10},
		"the total":               {linerate.Config{Shaping: total, Key: firstField}, 20},
		"no exempt line":          {linerate.Config{Shaping: at("20/s"), Pass: func(line []byte) bool { return len(line) > 4 }, Unread: 10}, 3000},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p, reader := start(t, "pipe", c.config, strings.NewReader(lines.String()))
			eventually(t, "enough is forwarded", func() bool { return p.Stats().Forwarded.Units >= c.want })
			time.Sleep(150 * ms)
			equal(t, "forwarded", p.Stats().Forwarded.Units, c.want)
			if c.want < 3000 {
				must(reader.Read(make([]byte, 1<<16)))
				eventually(t, "it goes on", func() bool { return p.Stats().Forwarded.Units > c.want })
			}
		})
	}
}

// Load can only make the reads later, so the least time is safe to test.
func TestTheLimitCountsFromTheRead(t *testing.T) {
	for _, kind := range []string{"pipe", "socket"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			p, reader := start(t, kind, linerate.Config{Shaping: at("5/s")}, strings.NewReader(numbered(10)))
			eventually(t, "a line is forwarded", func() bool { return p.Stats().Forwarded.Units > 0 })
			for range 50 { // in steps, so that the Pipe has seen the stall even if the machine pauses
				time.Sleep(10 * ms)
			}
			lines, began := bufio.NewReader(reader), time.Now()
			equal(t, "lines", must(lines.ReadString('\n'))+must(lines.ReadString('\n')), "0\n1\n")
			if gap := time.Since(began); gap < 190*ms {
				t.Errorf("the second line came %v after the first was read, want 200ms", gap)
			}
		})
	}
}

func TestTheLastLineDoesNotWaitToBeRead(t *testing.T) {
	_, out := openEnds(t, "pipe")
	equal(t, "error", linerate.Copy(t.Context(), out, strings.NewReader("only\n"), at("1/s").Limits...), nil)
}

func TestAReaderThatNeverReadsIsToldOf(t *testing.T) {
	t.Parallel()
	var told atomic.Int64
	p, _ := start(t, "pipe", linerate.Config{Shaping: at("100/s"), OnNoRead: func() { told.Add(1) }}, strings.NewReader(numbered(100)))
	eventually(t, "it is told", func() bool { return told.Load() == 1 })
	equal(t, "forwarded", p.Stats().Forwarded.Units, 5)
}

func TestWhatAnEndedReaderLeftUnreadIsTakenBack(t *testing.T) {
	input := numbered(2000)
	for name, config := range map[string]linerate.Config{
		"plain":   {Shaping: at("20/h,burst=20")},
		"keys":    {Shaping: at("20/h,burst=20"), Key: func([]byte) []byte { return nil }},
		"a queue": {Shaping: shaper.Config{Limits: at("20/h,burst=20").Limits, MaxDelay: 1000 * time.Hour}, Drop: true},
	} {
		for _, save := range []bool{false, true} {
			t.Run(fmt.Sprint(name, ", saving: ", save), func(t *testing.T) {
				var saved strings.Builder
				if config.Dropped = nil; save {
					config.Dropped = &saved
				}
				in := openInput(t, "file", []byte(input))
				reader, out := openEnds(t, "pipe")
				p := must(linerate.New(out, config))
				done := make(chan error)
				go func() { done <- p.Run(t.Context(), in) }()
				eventually(t, "the burst is forwarded", func() bool { return p.Stats().Forwarded.Units == 20 })
				must(io.ReadFull(reader, make([]byte, len(numbered(12))+1))) // into the 13th line
				_ = reader.Close()
				equal(t, "the pipe broke", errors.Is(<-done, unix.EPIPE), true)
				equal(t, "taken back", p.Remainder().TakenBack, 8)
				equal(t, "read, saved and left make the input", numbered(12)+saved.String()+string(must(io.ReadAll(in))) == input, true)
			})
		}
	}
}

func TestUnreadTakesEffectOrIsRefused(t *testing.T) {
	_, pipe := openEnds(t, "pipe")
	_, err := linerate.New(io.Discard, linerate.Config{Shaping: at("1/s"), Unread: 5})
	equal(t, "no pipe", err, linerate.ErrNotAPipe)
	for _, config := range []linerate.Config{{Shaping: at("1/s"), Drop: true, Unread: 5}, {Shaping: at("1kB/s"), Unread: 5}} {
		_, err = linerate.New(pipe, config)
		equal(t, "refused", err != nil, true)
	}
}
