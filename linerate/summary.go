package linerate

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"hash/maphash"
	"maps"
	"slices"
	"strconv"
	"sync"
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
// the first. The methods that a stage calls for each unit do nothing if it is nil.
type summarizer struct {
	config    *Config
	engine    *engine
	out       *writer
	ownPeriod time.Duration // the shortest in LimitsFor, used if nothing else is limited

	// output is held while writing, since the timer has a goroutine of its own.
	// It is taken before mu.
	output  sync.Mutex
	midUnit bool // the output ends without a delimiter
	ended   bool

	mu     sync.Mutex
	seed   maphash.Seed
	counts map[uint64]int64 // by the hash of the key, which is how the limits know it too
	keys   []string         // in the order of their first drops
	bytes  int
	timer  *time.Timer

	// Under event time, the log's clock ends a period too.
	logTime, due int64
}

func newSummarizer(p *Pipe) *summarizer {
	if p.config.Summary == NoSummary {
		return nil
	}
	own := slices.Concat(slices.Collect(maps.Values(p.config.Shaping.LimitsFor))...)
	return &summarizer{
		config: &p.config, engine: p.engine, out: p.writer,
		ownPeriod: shortestPeriod(own), seed: maphash.MakeSeed(), counts: map[uint64]int64{},
	}
}

// watch extends the callbacks of a stage that writes from inside them.
func (m *summarizer) watch(hooks *shaper.Hooks[span]) {
	forward, drop, flush := hooks.Forward, hooks.Drop, hooks.Flush
	hooks.Forward = func(s span) {
		m.output.Lock()
		defer m.output.Unlock()
		m.noteForwarded(s)
		forward(s)
	}
	hooks.Flush = func() {
		m.output.Lock()
		defer m.output.Unlock()
		flush()
	}
	hooks.Drop = func(s span, why shaper.Reason) {
		full := m.count(s, why)
		drop(s, why)
		if full {
			m.output.Lock()
			defer m.output.Unlock()
			m.write()
		}
	}
}

// noteForwarded sees whether a unit lacks its delimiter. The caller has locked the output.
func (m *summarizer) noteForwarded(s span) {
	if m != nil {
		m.midUnit = s.data[len(s.data)-1] != m.config.delimiter()
	}
}

func (m *summarizer) lockOutput() {
	if m != nil {
		m.output.Lock()
	}
}

func (m *summarizer) unlockOutput() {
	if m != nil {
		m.output.Unlock()
	}
}

// count records a drop. It reports whether the caller must now write the summary.
func (m *summarizer) count(s span, why shaper.Reason) (full bool) {
	if m == nil || s.units == 0 {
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
		m.startPeriod()
	}
	m.keys = append(m.keys, string(key))
	m.bytes += len(key) + summaryOverhead
	return m.bytes > maxSummaryBytes && why != shaper.ReasonClosed // a stop must not wait for the output
}

// startPeriod uses the shortest period of the limits in force, but at least a
// second, so that summaries cannot become a flood themselves.
func (m *summarizer) startPeriod() {
	period := max(time.Second, cmp.Or(shortestPeriod(slices.Concat(m.engine.Stats().Limits, m.config.Shaping.Total)), m.ownPeriod))
	m.due = m.logTime + int64(period)
	var timer *time.Timer
	timer = time.AfterFunc(period, func() {
		m.output.Lock()
		defer m.output.Unlock()
		m.mu.Lock()
		current := m.timer == timer
		m.mu.Unlock()
		if current {
			m.write()
		}
	})
	m.timer = timer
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

// advance moves the log's clock on. The caller has locked the output.
func (m *summarizer) advance(unixNanos int64) {
	if m == nil || unixNanos <= m.logTime {
		return
	}
	m.logTime = unixNanos
	if m.due != 0 && unixNanos >= m.due {
		m.write()
	}
}

// write reports all the counts, and forgets them. The caller has locked the output.
func (m *summarizer) write() {
	if m.midUnit && !m.ended {
		return // only the input's last unit can lack its delimiter
	}
	m.mu.Lock()
	keys, counts := m.keys, m.counts
	m.keys, m.counts = nil, map[uint64]int64{}
	m.bytes, m.due = 0, 0
	if m.timer != nil {
		m.timer.Stop()
		m.timer = nil
	}
	m.mu.Unlock()

	var line []byte
	for _, key := range keys {
		line = line[:0]
		if m.midUnit {
			line, m.midUnit = append(line, m.config.delimiter()), false
		}
		line = append(m.appendCount(line, key, counts[maphash.String(m.seed, key)]), m.config.delimiter())
		m.out.insert(line)
	}
	m.out.flush()
}

// end writes the last summary.
func (m *summarizer) end() {
	if m == nil {
		return
	}
	m.output.Lock()
	defer m.output.Unlock()
	m.ended = true
	m.write()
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
