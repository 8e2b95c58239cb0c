// Package meter draws the live line of --progress.
package meter

import (
	"io"
	"sync"
	"time"
)

// A Reading is the totals at one moment.
type Reading struct {
	Units, Bytes    int64 // forwarded
	Queued, Dropped int64
	Done            int64         // how much of Config.Size is dealt with
	LeastLeft       time.Duration // what the limits will take for the rest; 0 if unknown
	State           string        // why nothing moves, such as "paused"; usually empty
	InBits          bool          // the limit was typed in bits, so the rate is shown in them
}

// Config says what to show, and where.
type Config struct {
	Out     io.Writer
	Width   func() int // of the terminal, asked at every redraw; nil for plain lines
	Color   bool
	Unit    string // "lines" or "datagrams"; empty for raw bytes
	NoBytes bool   // the units have no size worth showing
	Size    int64  // 0 if unknown
	Read    func() Reading
}

const (
	redrawEvery = 200 * time.Millisecond
	printEvery  = time.Second

	// The cursor rests at the start of the meter, so that erasing from there
	// down also clears the rows that a narrowed terminal has wrapped it onto.
	erase = "\r\x1b[J"
)

// A Meter shows progress until it is closed.
type Meter struct {
	config  Config
	history history
	stop    chan struct{}
	running sync.WaitGroup

	mu      sync.Mutex
	drawn   bool
	midLine bool // other output has not ended its line, so there is no room
}

// Start begins to show progress.
func Start(config Config) *Meter {
	m := &Meter{config: config, stop: make(chan struct{})}
	m.history.add(time.Now(), config.Read())
	every := printEvery
	if config.Width != nil {
		every = redrawEvery
	}
	m.running.Go(func() {
		ticker := time.NewTicker(every)
		defer ticker.Stop()
		for {
			select {
			case <-ticker.C:
				m.show(false)
			case <-m.stop:
				m.show(true)
				return
			}
		}
	})
	return m
}

// Close leaves a last line, with the average rate.
func (m *Meter) Close() {
	close(m.stop)
	m.running.Wait()
}

func (m *Meter) show(last bool) {
	m.history.add(time.Now(), m.config.Read())
	line := describe(m.config, &m.history, last)

	m.mu.Lock()
	defer m.mu.Unlock()
	var text string
	switch {
	case m.config.Width == nil:
		text = line.plain() + "\n"
	case m.midLine && !last:
		return
	default:
		// A character in the last column would wrap on some terminals.
		text = erase + line.fit(m.config.Width()-1, m.config.Color)
		if m.midLine {
			text = "\n" + text
		}
		if m.drawn = !last; m.drawn {
			text += "\r"
		} else {
			text += "\n"
		}
	}
	_, _ = io.WriteString(m.config.Out, text) // a broken stderr must not stop the data
}

// Above wraps a writer to the meter's terminal, so that what is written there
// scrolls past above the meter.
func (m *Meter) Above(w io.Writer) io.Writer { return above{m, w} }

type above struct {
	*Meter
	w io.Writer
}

func (a above) Write(p []byte) (int, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.drawn {
		_, _ = io.WriteString(a.config.Out, erase)
		a.drawn = false
	}
	if len(p) > 0 {
		a.midLine = p[len(p)-1] != '\n'
	}
	return a.w.Write(p)
}
