package linerate_test

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/throttle/throttle/linerate"
	"github.com/throttle/throttle/shaper"
)

const ms = time.Millisecond

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func at(texts ...string) (c shaper.Config) {
	for _, text := range texts {
		c.Limits = append(c.Limits, must(shaper.ParseLimit(text)))
	}
	return c
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s = %.200q, want %.200q", what, fmt.Sprint(got), fmt.Sprint(want))
	}
}

func firstField(line []byte) []byte {
	key, _, _ := bytes.Cut(line, []byte(" "))
	return key
}

// recorder notes when each write ends. Its first takes as long as stall.
type recorder struct {
	start  time.Time
	stall  time.Duration
	mu     sync.Mutex
	writes []write
}

type write struct {
	at   time.Duration
	text string
}

func (r *recorder) Write(data []byte) (int, error) {
	time.Sleep(r.stall)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.stall, r.writes = 0, append(r.writes, write{time.Since(r.start), string(data)})
	return len(data), nil
}

func (r *recorder) String() string {
	var all strings.Builder
	for _, w := range r.writes {
		all.WriteString(w.text)
	}
	return all.String()
}

// log shows the writes as "0s:a 1s:b", with | for a line's end.
func (r *recorder) log() string {
	var parts []string
	for _, w := range r.writes {
		parts = append(parts, fmt.Sprintf("%v:%s", w.at, strings.ReplaceAll(w.text, "\n", "|")))
	}
	return strings.Join(parts, " ")
}

func (r *recorder) end() time.Duration { return r.writes[len(r.writes)-1].at }

// mostLines is the most written in any half-open interval of span.
func (r *recorder) mostLines(span time.Duration) (most int) {
	first, lines := 0, 0
	for _, w := range r.writes {
		for lines += strings.Count(w.text, "\n"); w.at-r.writes[first].at >= span; first++ {
			lines -= strings.Count(r.writes[first].text, "\n")
		}
		most = max(most, lines)
	}
	return most
}

func shape(t *testing.T, config linerate.Config, src io.Reader) *recorder {
	t.Helper()
	out := &recorder{start: time.Now()}
	equal(t, "error", must(linerate.New(out, config)).Run(t.Context(), src), nil)
	return out
}

// pause is a reader that is silent for a while, and then ends.
type pause time.Duration

func (p pause) Read([]byte) (int, error) {
	time.Sleep(time.Duration(p))
	return 0, io.EOF
}

// withGaps reads each text in turn, with a pause between them.
func withGaps(gap time.Duration, texts ...string) io.Reader {
	readers := []io.Reader{strings.NewReader(texts[0])}
	for _, text := range texts[1:] {
		readers = append(readers, pause(gap), strings.NewReader(text))
	}
	return io.MultiReader(readers...)
}

func numbered(n int) string {
	var b strings.Builder
	for i := range n {
		fmt.Fprintln(&b, i)
	}
	return b.String()
}

// messy is numbered lines of every awkward kind, the last without a newline.
func messy(seed, size int) []byte {
	random := rand.New(rand.NewPCG(uint64(seed), 0))
	var b bytes.Buffer
	for i := 0; b.Len() < size; i++ {
		length := random.IntN(200)
		if random.IntN(4000) == 0 {
			length = 260<<10 + random.IntN(1<<20)
		}
		fmt.Fprintf(&b, "%d %d \x00\xff%s%s", i%7, i, strings.Repeat("x", length), []string{"\n", "\r\n"}[i%2])
	}
	return append(b.Bytes(), "7 last"...)
}

// interleaves reports whether the lines of whole are those of a and b, each in order.
func interleaves(whole, a, b []byte) bool {
	for line := range bytes.Lines(whole) {
		var found bool
		if a, found = bytes.CutPrefix(a, line); !found {
			if b, found = bytes.CutPrefix(b, line); !found {
				return false
			}
		}
	}
	return len(a)+len(b) == 0
}
