package linerate

import (
	"bytes"
	"encoding/json"
	"fmt"
	"hash/maphash"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"
	"unicode/utf8"

	"github.com/throttle/throttle/shaper"
)

// Summary is how a [Pipe] reports its drops in its output.
type Summary uint8

const (
	// NoSummary leaves the output to the input's units.
	NoSummary Summary = iota
	// TextSummary writes lines such as: throttle: dropped 512 lines of key "web-1"
	TextSummary
	// JSONSummary writes lines such as: {"throttle":"dropped","key":"web-1","count":512}
	JSONSummary
)

const (
	// maxSummaryBytes bounds the keys that wait to be reported, counting
	// summaryOverhead for each. Beyond it they are reported early.
	maxSummaryBytes = 16 << 20
	summaryOverhead = 128
)

// A summarizer counts each key's drops, and writes them out one period after
// the first. Its advance and end do nothing if it is nil.
type summarizer struct {
	config *Config
	engine *engine
	out    *writer // its lock is taken before mu

	mu     sync.Mutex
	seed   maphash.Seed
	counts map[uint64]int64 // by the hash of the key, which is how the limits know it too
	keys   []string         // in the order of their first drops
	bytes  int
	timer  *time.Timer

	// Under event time, the log's clock ends a period too.
	logTime int64
	due     atomic.Int64 // zero between periods
}

func newSummarizer(w *writer) *summarizer {
	if w.config.Summary == NoSummary {
		return nil
	}
	return &summarizer{config: w.config, engine: w.engine, out: w, seed: maphash.MakeSeed(), counts: map[uint64]int64{}}
}

// count records a drop. It reports whether the caller must now write the summary.
func (m *summarizer) count(s span) (full bool) {
	if s.units == 0 {
		return false
	}
	var key []byte
	if m.config.Key != nil {
		key = m.config.Key(s.data)
	}
	hash := maphash.Bytes(m.seed, key)
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.counts[hash]++; len(m.counts) == len(m.keys) {
		return false
	}
	if len(m.keys) == 0 {
		period := m.period()
		m.due.Store(m.logTime + int64(period))
		m.timer = time.AfterFunc(period, func() { m.write(false) })
	}
	m.keys = append(m.keys, string(key))
	m.bytes += len(key) + summaryOverhead
	return m.bytes > maxSummaryBytes
}

// period is the shortest of the limits in force, or else of the keys' own. It is
// at least a second, so that summaries cannot become a flood themselves.
func (m *summarizer) period() time.Duration {
	period := shortestPeriod(slices.Concat(m.engine.Stats().Limits, m.config.Shaping.Total))
	if period == 0 {
		period = shortestPeriod(allOf(m.config.Shaping.LimitsFor))
	}
	return max(period, time.Second)
}

// shortestPeriod is zero if nothing is limited.
func shortestPeriod(limits []shaper.Limit) (period time.Duration) {
	for _, l := range limits {
		if !l.IsUnlimited() && (period == 0 || l.Period < period) {
			period = l.Period
		}
	}
	return period
}

// advance moves the log's clock on.
func (m *summarizer) advance(unixNanos int64) {
	if m == nil || unixNanos <= m.logTime {
		return
	}
	m.logTime = unixNanos
	if due := m.due.Load(); due != 0 && unixNanos >= due {
		m.write(false)
	}
}

// end writes the last summary.
func (m *summarizer) end() {
	if m != nil {
		m.write(true)
	}
}

// write reports all the counts, and forgets them.
func (m *summarizer) write(isLast bool) {
	m.out.mu.Lock()
	defer m.out.mu.Unlock()
	if m.out.midLine && !isLast {
		return // only the input's last unit can lack its delimiter
	}
	keys, counts := m.takeCounts()
	var line []byte
	for _, key := range keys {
		line = m.appendCount(line[:0], key, counts[maphash.String(m.seed, key)])
		m.out.insertLine(line)
	}
	m.out.writeGathered()
}

// takeCounts ends the period.
func (m *summarizer) takeCounts() (keys []string, counts map[uint64]int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.timer != nil {
		m.timer.Stop()
	}
	keys, counts = m.keys, m.counts
	m.keys, m.counts, m.bytes = nil, map[uint64]int64{}, 0
	m.due.Store(0)
	return keys, counts
}

func (m *summarizer) appendCount(line []byte, key string, count int64) []byte {
	if m.config.Summary == JSONSummary {
		quoted, _ := json.Marshal(escapeInvalid(key)) // a string never fails
		return fmt.Appendf(line, `{"throttle":"dropped","key":%s,"count":%d}`, quoted, count)
	}
	line = fmt.Appendf(line, "throttle: dropped %d %s", count, m.config.noun())
	if count != 1 {
		line = append(line, 's')
	}
	if m.config.Key == nil {
		return line
	}
	return strconv.AppendQuote(append(line, " of key "...), key)
}

// escapeInvalid spells bytes that are not UTF-8 as \xNN. JSON has no way to
// hold them, and package json would make them all alike.
func escapeInvalid(text string) string {
	if utf8.ValidString(text) {
		return text
	}
	var escaped bytes.Buffer
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		if r == utf8.RuneError && size == 1 {
			fmt.Fprintf(&escaped, `\x%02x`, text[0])
		} else {
			escaped.WriteString(text[:size])
		}
		text = text[size:]
	}
	return escaped.String()
}
