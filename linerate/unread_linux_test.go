package linerate_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"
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
	twenty := func([]byte) (int64, error) { return 20, nil }
	total := at("1000/s")
	total.Total = at("4/s,burst=6").Limits
	// The rates are low, so that only a long pause of the machine lets a line slip.
	for name, c := range map[string]struct {
		config linerate.Config
		want   int64
	}{
		"one line at a slow rate": {linerate.Config{Shaping: at("4/s")}, 1},
		"a burst":                 {linerate.Config{Shaping: at("4/s,burst=30")}, 30},
		"a window":                {linerate.Config{Shaping: at("70/250ms,rolling")}, 70},
		"tokens":                  {linerate.Config{Shaping: at("100 tokens/250ms,rolling"), Cost: twenty}, 5},
		"as many as are asked":    {linerate.Config{Shaping: at("100000/s"), Unread: 7}, 7},
		"as many, however late":   {linerate.Config{Shaping: at("50/s"), Key: firstField, Unread: 77}, 77},
		"unlimited":               {linerate.Config{Shaping: at("20000/s"), Unread: linerate.UnreadUnlimited}, 3000},
		"bytes alone":             {linerate.Config{Shaping: at("100kB/s"), Unit: linerate.Lines}, 3000},
		"records":                 {linerate.Config{Shaping: at("4/s,burst=3"), RecordStart: startsWith("0")}, 3},
		"each of ten keys":        {linerate.Config{Shaping: at("4/s"), Key: firstField}, 10},
		"the total":               {linerate.Config{Shaping: total, Key: firstField}, 6},
		"no exempt line":          {linerate.Config{Shaping: at("50/s"), Pass: func(line []byte) bool { return len(line) > 4 }, Unread: 10}, 3000},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p, reader := start(t, "pipe", c.config, strings.NewReader(lines.String()))
			eventually(t, "enough is forwarded", func() bool { return p.Stats().Forwarded.Units >= c.want })
			time.Sleep(400 * ms)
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

// Lines are read one by one here, from a burst that was written as one run.
func TestABurstCountsFromWhenEachLineIsRead(t *testing.T) {
	t.Parallel()
	p, reader := start(t, "pipe", linerate.Config{Shaping: at("20/s,rolling")}, strings.NewReader(strings.Repeat("x\n", 100)))
	must(io.ReadFull(reader, make([]byte, 2*5)))
	time.Sleep(1200 * ms)
	must(io.ReadFull(reader, make([]byte, 2*15)))
	eventually(t, "more is forwarded", func() bool { return p.Stats().Forwarded.Units > 20 })
	equal(t, "forwarded", p.Stats().Forwarded.Units, 25)
}

func TestAKeysOwnLimitHoldsAtTheReaderOnceItIsSet(t *testing.T) {
	t.Parallel()
	src, feed := io.Pipe()
	defer feed.Close()
	p, _ := start(t, "pipe", linerate.Config{Shaping: at("1GB/s"), Key: firstField}, src)
	equal(t, "tokens with no cost", p.UpdateLimitsFor(map[string][]shaper.Limit{"a": at("4 tokens/s").Limits}), linerate.ErrNoCost)
	equal(t, "error", p.UpdateLimitsFor(map[string][]shaper.Limit{"a": at("4/s").Limits}), nil)
	must(io.WriteString(feed, "a 1\na 2\na 3\n"))
	eventually(t, "a line is forwarded", func() bool { return p.Stats().Forwarded.Units > 0 })
	time.Sleep(400 * ms)
	equal(t, "forwarded", p.Stats().Forwarded.Units, 1)
}

func TestAnotherWriterDoesNotStarveUs(t *testing.T) {
	t.Parallel()
	reader, out := openEnds(t, "pipe")
	flood := make(chan struct{})
	go func() {
		defer close(flood)
		_, _ = io.Copy(out, zeros{}) // until the reader is closed
	}()
	go func() {
		for buf := make([]byte, 16<<10); ; time.Sleep(5 * ms) {
			if _, err := reader.Read(buf); err != nil {
				return
			}
		}
	}()
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	equal(t, "error", linerate.Copy(ctx, out, strings.NewReader(numbered(40)), at("100/s").Limits...), nil)
	_ = reader.Close()
	<-flood
}

func TestAWaitForTheReaderLeavesThePipeItsSize(t *testing.T) {
	t.Parallel()
	_, unused := osPipe(t, true)
	_, reader := start(t, "pipe", linerate.Config{Shaping: at("10/s")}, strings.NewReader(numbered(10)))
	time.Sleep(300 * ms)
	equal(t, "size", pipeSize(reader), pipeSize(unused))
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

func TestTheRestOfAnEarlierWriteIsTakenBackToo(t *testing.T) {
	reader, out := openEnds(t, "pipe")
	p := must(linerate.New(out, linerate.Config{Shaping: at("10/h,burst=10"), Unread: linerate.UnreadUnlimited}))
	in, done := openInput(t, "file", []byte(numbered(100))), make(chan error)
	go func() { done <- p.Run(t.Context(), in) }()
	must(io.ReadFull(reader, make([]byte, len(numbered(4)))))
	p.Reset()
	eventually(t, "a second burst is forwarded", func() bool { return p.Stats().Forwarded.Units == 20 })
	_ = reader.Close()
	equal(t, "the reader is gone", errors.Is(<-done, syscall.EPIPE), true)
	equal(t, "offset", p.Remainder().Offset, int64(len(numbered(4))))
}

// Raw bytes and spliced lines are written without a copy being kept.
func TestBulkNoSpeedSkipsWhatAnEndedReaderLeftUnread(t *testing.T) {
	const line = "a line of some thirty-odd bytes.\n"
	input := []byte(strings.Repeat(line, 1<<20))
	for _, c := range []struct {
		limit string
		read  int
	}{{"1MB/s", 1001}, {"50MB/s", 1<<20 + 1}, {"100GB/s", 20<<20 + 1}, {"1000000000/s", 20<<20 + 1}} {
		t.Run(c.limit, func(t *testing.T) {
			in, done := openInput(t, "file", input), make(chan error)
			reader, out := openEnds(t, "pipe")
			p := must(linerate.New(out, linerate.Config{Shaping: at(c.limit)}))
			go func() { done <- p.Run(t.Context(), in) }()
			must(io.CopyN(io.Discard, reader, int64(c.read)))
			eventually(t, "more is in the pipe", func() bool {
				return must(unix.IoctlGetInt(int(reader.Fd()), unix.TIOCINQ)) > 0
			})
			_ = reader.Close()
			equal(t, "the pipe broke", errors.Is(<-done, unix.EPIPE), true)
			r, sent := p.Remainder(), p.Stats().Forwarded.Units
			offset := int(r.Offset)
			equal(t, "left to read", len(must(io.ReadAll(in))), len(input)-offset)
			if p.Unit() == linerate.Bytes {
				equal(t, "offset", offset, c.read)
				equal(t, "bytes not taken back", sent-r.TakenBack, r.Offset)
				return
			}
			equal(t, "nothing is skipped", offset <= c.read, true)
			equal(t, "the rest starts with a line", offset%len(line), 0)
			equal(t, "lines not taken back", int(sent-r.TakenBack), offset/len(line))
			equal(t, "repeats are announced", r.Repeats || c.read-offset < len(line), true)
		})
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
