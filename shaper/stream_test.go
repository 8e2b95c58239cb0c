package shaper_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/throttle/throttle/shaper"
)

// A meter is a destination that notes how much arrives in each tenth of a second.
type meter struct {
	start  time.Time
	stall  time.Duration // of the first write
	mu     sync.Mutex
	data   []byte
	tenths map[time.Duration]int
}

func newMeter() *meter { return &meter{start: time.Now(), tenths: map[time.Duration]int{}} }

func (m *meter) Write(p []byte) (int, error) {
	if m.stall > 0 {
		time.Sleep(m.stall)
		m.stall = 0
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.data = append(m.data, p...)
	m.tenths[time.Since(m.start).Truncate(100*ms)] += len(p)
	return len(p), nil
}

func (m *meter) busiest() (most int) {
	for _, n := range m.tenths {
		most = max(most, n)
	}
	return most
}

var copiers = map[string]func(context.Context, io.Writer, []byte, *shaper.Limiter) (int64, error){
	"writer": func(ctx context.Context, dst io.Writer, data []byte, l *shaper.Limiter) (int64, error) {
		n, err := shaper.NewWriter(ctx, dst, l).Write(data)
		return int64(n), err
	},
	"reader": func(ctx context.Context, dst io.Writer, data []byte, l *shaper.Limiter) (int64, error) {
		return io.Copy(dst, shaper.NewReader(ctx, bytes.NewReader(data), l))
	},
}

func TestStreamsFlowEvenly(t *testing.T) {
	data := bytes.Repeat([]byte("0123456"), 1e6)[:5e6]
	for name, copier := range copiers {
		for _, c := range []struct {
			limit   string
			takes   time.Duration
			busiest int
		}{
			{"1MB/s", 4997120 * time.Microsecond, 7 * 16 << 10},
			{"60MB/min", 4997120 * time.Microsecond, 7 * 16 << 10},
			{"100kB/s", 49900 * ms, 10_000},
			{"10MB/s", 490 * ms, 1_100_000},
			{"1MB/s,burst=2MB", 3 * time.Second, 2_100_000},
			{"unlimited", 0, 5e6},
		} {
			synctest.Test(t, func(t *testing.T) {
				m := newMeter()
				n, err := copier(t.Context(), m, data, limiter(c.limit))
				if n != 5e6 || err != nil || !bytes.Equal(m.data, data) {
					t.Errorf("%s at %s: copied %d, %v", name, c.limit, n, err)
				}
				between(t, name+" at "+c.limit+", ms", int(time.Since(m.start)/ms), int(c.takes/ms), int(c.takes/ms)+20)
				between(t, name+" at "+c.limit+", busiest", m.busiest(), c.busiest*9/10, c.busiest)
			})
		}
	}
}

func TestStreamsShareALimiter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, m := limiter("1MB/s"), newMeter()
		var streams sync.WaitGroup
		for _, copier := range copiers {
			streams.Go(func() {
				must(copier(t.Context(), m, make([]byte, 1e6), l))
				equal(t, "each takes", time.Since(m.start).Round(100*ms), 2*time.Second)
			})
		}
		streams.Wait()
		equal(t, "busiest", m.busiest(), 7*16<<10)
	})
}

func TestAStalledWriteEarnsNoSecondBurst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newMeter()
		m.stall = 10 * time.Second
		must(copiers["writer"](t.Context(), m, make([]byte, 3e6), limiter("1MB/s,token")))
		equal(t, "busiest", m.busiest(), 1_000_000+6*16<<10)
	})
}

func TestACancelledStreamSaysHowFarItGot(t *testing.T) {
	for name, copier := range copiers {
		synctest.Test(t, func(t *testing.T) {
			m := newMeter()
			n, err := copier(cancelAfter(t, 2500*ms), m, make([]byte, 100), limiter("1B/s"))
			if err != context.Canceled || n != int64(len(m.data)) || n < 3 || n > 4 { //nolint:errorlint // it must be the context's own
				t.Errorf("%s: %d, %v; %d arrived", name, n, err, len(m.data))
			}
		})
	}
}

func TestNextIsNotZeroWhileAStreamWaits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := limiter("10B/s")
		go func() { _, _ = shaper.NewWriter(t.Context(), io.Discard, l).Write(make([]byte, 2)) }()
		synctest.Wait()
		equal(t, "allowed", l.Allow(), false)
		equal(t, "told to wait", l.Next(1) > 0, true)
	})
}

func TestAResetReachesStreams(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, start := limiter("1B/h"), time.Now()
		for range 2 {
			must(shaper.NewWriter(t.Context(), io.Discard, l).Write([]byte{0}))
			l.Reset()
		}
		equal(t, "time taken", time.Since(start), 0)
	})
}

type sizes []int

func (s *sizes) Write(p []byte) (int, error) {
	*s = append(*s, len(p))
	return len(p), nil
}

func TestTheStepsOfAStream(t *testing.T) {
	for limit, step := range map[string]int{
		"5B/s": 1, "10kB/s": 1000, "1MB/s": 16 << 10, "100MB/s": 1e6, "1MB/s,burst=2kB": 2000, "1MB/s,burst=200kB": 200_000,
	} {
		synctest.Test(t, func(t *testing.T) {
			var written sizes
			must(copiers["writer"](t.Context(), &written, make([]byte, 3*step), limiter(limit)))
			shows(t, limit, written, fmt.Sprint([]int{step, step, step}))
		})
	}
}
