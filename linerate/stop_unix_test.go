//go:build unix

package linerate_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/throttle/throttle/linerate"
	"github.com/throttle/throttle/shaper"
)

// stopInput is lines of "key number padding", of which some are long and some are marked with "!".
func stopInput(random *rand.Rand, size int) []byte {
	var b bytes.Buffer
	for i := 0; b.Len() < size; i++ {
		length, mark := random.IntN(300), ""
		if random.IntN(500) == 0 {
			length = random.IntN(100_000)
		}
		if random.IntN(5) == 0 {
			mark = "!"
		}
		fmt.Fprintf(&b, "%d %d %s%s\n", i%3, i, strings.Repeat("x", length), mark)
	}
	return b.Bytes()
}

func lineNumber(line []byte) (int64, bool) {
	_, rest, _ := bytes.Cut(line, []byte(" "))
	n, err := strconv.ParseInt(string(firstField(rest)), 10, 64)
	return n, err == nil
}

func isMarked(line []byte) bool { return bytes.HasSuffix(line, []byte("!\n")) }

func stopModes() map[string]linerate.Config {
	queue := at("20000/s")
	queue.Queue = shaper.Cost{Units: 2000}
	millisecondApart := func(line []byte) (int64, bool) {
		n, ok := lineNumber(line)
		return 1e18 + n*1e6, ok
	}
	return map[string]linerate.Config{
		"plain":                    {Shaping: at("50000/s")},
		"unlimited":                {Shaping: at("unlimited")},
		"bytes":                    {Shaping: at("2GB/s")},
		"dropping":                 {Shaping: at("3000/s"), Drop: true},
		"keys":                     {Shaping: at("20000/s"), Key: firstField, Unread: linerate.UnreadUnlimited},
		"pass":                     {Shaping: at("2000/s"), Pass: isMarked},
		"queue":                    {Shaping: queue, Drop: true},
		"records":                  {Shaping: at("50000/s"), RecordStart: startsWith("0")},
		"keys at a watched reader": {Shaping: at("20000/s"), Key: firstField},
		"event time":               {Shaping: at("500/s"), Drop: true, Time: millisecondApart},
	}
}

// A stop is one run that is cut short, and what can be found of its input afterwards.
type stop struct {
	input, output, saved, unread []byte
	stats                        shaper.Stats
	remainder                    linerate.Remainder
}

// stopAtRandom lets the reader take a random amount. It then stalls or reads on,
// and the stop comes a moment later.
func stopAtRandom(t *testing.T, random *rand.Rand, config linerate.Config, input []byte, from, to string, save bool) stop {
	var saved, output bytes.Buffer
	if save {
		config.Dropped = &saved
	}
	in := openInput(t, from, input)
	reader, out := openEnds(t, to)
	p := must(linerate.New(out, config))

	ctx, cancel := context.WithCancel(t.Context())
	taken, stalls, delay := random.Int64N(1<<random.IntN(22)), random.IntN(2) == 0, time.Duration(random.Int64N(int64(20*ms)))
	ran, read := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(read)
		late := time.AfterFunc(100*ms, cancel) // the limit may never let that much out
		defer late.Stop()
		_, _ = io.CopyN(&output, reader, taken)
		late.Reset(delay)
		if stalls || to == "file" {
			<-ran
		}
		_, _ = output.ReadFrom(reader) // a terminal ends with an error
	}()
	if err := p.Run(ctx, in); err != nil {
		equal(t, "error", err, context.Canceled)
	}
	cancel()
	_ = out.Close()
	close(ran)
	<-read
	return stop{input, output.Bytes(), saved.Bytes(), must(io.ReadAll(in)), p.Stats(), p.Remainder()}
}

func TestAStopLosesNothing(t *testing.T) {
	input := stopInput(rand.New(rand.NewPCG(1, 0)), 3<<20)
	for mode, config := range stopModes() {
		for _, to := range []string{"file", "pipe", "socket", "terminal"} {
			for round := range *stopRounds {
				name := fmt.Sprintf("%s to a %s, seed %d", mode, to, round)
				t.Run(name, func(t *testing.T) {
					if to == "terminal" && !countsTerminalExactly {
						t.Skip("needs a terminal that can be reopened without blocking")
					}
					t.Parallel()
					var seed [32]byte
					copy(seed[:], fmt.Sprint(round, to, mode))
					random := rand.New(rand.NewChaCha8(seed))
					from, save := []string{"file", "pipe"}[random.IntN(2)], round%2 == 0
					s := stopAtRandom(t, random, config, input, from, to, save)
					s.checkCounts(t, mode)
					switch {
					case save:
						s.checkSaved(t, config)
					case from == "file":
						s.checkRewound(t, config)
					default:
						equal(t, "bytes sent, counted as lost, or unread", int64(len(s.output)+len(s.unread))+s.stats.Dropped.Bytes, int64(len(input)))
					}
				})
			}
		}
	}
}

func (s stop) checkCounts(t *testing.T, mode string) {
	equal(t, "queued", s.stats.Queued, shaper.Cost{})
	equal(t, "bytes forwarded", s.stats.Forwarded.Bytes, int64(len(s.output)))
	equal(t, "the unread input is its end", bytes.HasSuffix(s.input, s.unread), true)
	if mode == "bytes" || mode == "records" || s.remainder.CutShort {
		return
	}
	equal(t, "the output ends in a whole line", len(s.output) == 0 || s.output[len(s.output)-1] == '\n', true)
	equal(t, "lines forwarded", s.stats.Forwarded.Units, int64(bytes.Count(s.output, []byte("\n"))))
}

// checkSaved finds each byte of the input in exactly one place.
func (s stop) checkSaved(t *testing.T, config linerate.Config) {
	equal(t, "bytes saved", s.stats.Dropped.Bytes, int64(len(s.saved)))
	if !config.Drop && config.Key == nil && config.Pass == nil {
		equal(t, "output, saved and unread are the input", bytes.Equal(bytes.Join([][]byte{s.output, s.saved, s.unread}, nil), s.input), true)
		return
	}
	// The output may end in the start of a line whose rest is saved.
	whole := bytes.LastIndexByte(s.output, '\n') + 1
	start, lines := s.output[whole:], bytes.Split(s.input, []byte("\n"))
	found, latest := 0, map[string]int64{}
	for line := range bytes.Lines(bytes.Join([][]byte{s.output[:whole], s.saved, s.unread}, nil)) {
		isNew := func(line []byte) bool {
			n, ok := lineNumber(line)
			return ok && n < int64(len(lines)) && lines[n] != nil && bytes.Equal(lines[n], line[:len(line)-1])
		}
		if !isNew(line) {
			line, start = append(bytes.Clone(start), line...), nil
		}
		if !isNew(line) {
			t.Fatalf("%.60q is no line of the input, or comes twice", line)
		}
		n, _ := lineNumber(line)
		lines[n] = nil
		found += len(line)
		key := fmt.Sprint(config.Pass != nil && isMarked(line), config.Key != nil && n%3 == 0, config.Key != nil && n%3 == 1)
		if !config.Drop && n < latest[key] {
			t.Fatalf("line %d comes after line %d of its key", n, latest[key])
		}
		latest[key] = n
	}
	equal(t, "bytes found", found, len(s.input))
}

// checkRewound finds in the output each line that is not left to read, unless the limit dropped it.
func (s stop) checkRewound(t *testing.T, config linerate.Config) {
	done := s.input[:len(s.input)-len(s.unread)]
	equal(t, "offset", s.remainder.Offset, int64(len(done)))
	if !config.Drop && !s.remainder.Repeats {
		equal(t, "the output has all that was read", len(s.output), len(done))
	}
	sent := map[string]bool{}
	for line := range bytes.Lines(s.output) {
		sent[string(line)] = true
	}
	missing := s.stats.DroppedBy[shaper.ReasonClosed] - s.stats.Dropped.Units
	for line := range bytes.Lines(done) {
		if !sent[string(line)] {
			missing++
		}
	}
	if missing > 0 {
		t.Errorf("%d lines are neither sent, dropped by the limit, nor left to read", missing)
	}
}

func TestAStopBetweenFilesNamesTheFirstThatIsNotDone(t *testing.T) {
	first, second := openInput(t, "file", []byte("a 1\na 2\n")), openInput(t, "file", []byte("a 3\n"))
	ctx, cancel := context.WithCancel(t.Context())
	p := must(linerate.New(io.Discard, linerate.Config{Shaping: at("1/h"), Key: firstField}))
	err := p.RunAll(ctx, func(yield func(io.Reader, error) bool) {
		_ = yield(first, nil) && yield(second, nil)
		cancel()
	})
	equal(t, "error", err, context.Canceled)
	equal(t, "remainder", p.Remainder(), linerate.Remainder{ReadAll: true, Rewound: true, Offset: 4})
	for file, want := range map[*os.File]string{first: "a 2\n", second: "a 3\n"} {
		equal(t, "left to read", string(must(io.ReadAll(file))), want)
	}
}

func TestAStalledTerminalDoesNotHoldUpAStop(t *testing.T) {
	if !countsTerminalExactly {
		t.Skip("needs a terminal that can be reopened without blocking")
	}
	_, out := openEnds(t, "terminal")
	ctx, cancel := context.WithTimeout(t.Context(), 100*ms)
	defer cancel()
	equal(t, "error", linerate.Copy(ctx, out, zeros{}, at("1GB/s").Limits...), context.DeadlineExceeded)
}
