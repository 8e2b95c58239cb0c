package matcher

import (
	"bytes"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
)

const logLine = `2026-03-14 09:00:01,250 INFO [worker-3] msg="cache miss, fetching from the origin" user=u1742 path="/api/v2/orders/81" took=12ms`

var everydayPatterns = []string{
	`ERROR`, `ERROR|FATAL`, `(?i)error`, `\bERROR\b`, `^\d{4}-\d\d-\d\d`, `^(\S+)`, `user=(\w+)`, `(\d+)ms$`, `(?i)timeout|refused`, `[A-Z]{5}`,
}

// agree checks that a pattern finds the very bytes that package regexp does.
func agree(t *testing.T, expr string, texts ...[]byte) {
	t.Helper()
	for _, wantKey := range []bool{false, true} {
		p, err := New(expr, wantKey)
		if err != nil {
			return
		}
		for _, text := range texts {
			got, ok := p.Find(text)
			at := p.regexp.FindSubmatchIndex(text)
			if len(at) > 2 && at[2] >= 0 {
				at = at[2:]
			}
			if ok != (at != nil) || ok && wantKey && !bytes.Equal(got, text[at[0]:at[1]]) {
				t.Fatalf("%#q on %q: got %q, %v; regexp finds %v", expr, text, got, ok, at)
			}
		}
	}
}

func randomText(r *rand.Rand, n int, pieces ...string) []byte {
	var text []byte
	for range n {
		text = append(text, pieces[r.IntN(len(pieces))]...)
	}
	return text
}

func TestBulkRandomPatternsAgreeWithRegexp(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	texts := make([][]byte, 20)
	for range 3000 {
		for i := range texts {
			texts[i] = randomText(r, r.IntN(8), "a", "a", "b", "k", "K", "\u212A", "é", "É", " ", "\n", "\xff")
		}
		agree(t, string(randomText(r, 1+r.IntN(7), strings.Fields(
			`a a b k é . \w \S [^a] [à-ü] \x{FFFD} ( ( ) ) (a) (a*) (a|ab) (|b) | * + ? *? {2} ^ $ \b \B (?i) (?m) (?s)`)...)), texts...)
	}
}

func TestBulkPatternsPastTheLimitsStillAgree(t *testing.T) {
	text := randomText(rand.New(rand.NewPCG(1, 1)), 20_000, "a", "b")
	for _, expr := range []string{`a[ab]{20}c|(b)$`, `(\w{50})`} {
		p, _ := New(expr, true)
		if _, result := p.dfa.run(text); result != gaveUp {
			t.Errorf("%s stayed within the limits", expr)
		}
		agree(t, expr, text, []byte("ab"), nil)
	}
}

func TestBulkWordsAreFoundAnywhereInLongLines(t *testing.T) {
	for n := range 600 {
		agree(t, `(?i)a long and rather wordy piece of text|oom`, []byte(strings.Repeat(".", n)+"A long and rather WORDY piece of text"))
	}
}

func TestConcurrentUse(t *testing.T) {
	m, _ := New(`user=(\w+)`, true)
	var wg sync.WaitGroup
	for range 4 {
		wg.Go(func() {
			if got, _ := m.Find([]byte(logLine)); string(got) != "u1742" {
				t.Errorf("got %q", got)
			}
		})
	}
	wg.Wait()
}

func FuzzPatternAgreesWithRegexp(f *testing.F) {
	for _, expr := range everydayPatterns {
		f.Add(expr, []byte(logLine))
	}
	f.Add(`(?i)(é|k)+?\B(?m:$)`, []byte("É\u212A\xff\n"))
	f.Fuzz(func(t *testing.T, expr string, text []byte) { agree(t, expr, text) })
}

func BenchmarkPattern(b *testing.B) {
	line := []byte(logLine)
	for _, expr := range everydayPatterns {
		p, _ := New(expr, false)
		s, _ := New(expr, true)
		for name, try := range map[string]func(){
			"match":  func() { p.Find(line) },
			"select": func() { s.Find(line) },
			"regexp": func() { p.regexp.Match(line) },
		} {
			b.Run(expr+"/"+name, func(b *testing.B) {
				for b.Loop() {
					try()
				}
			})
		}
	}
}
