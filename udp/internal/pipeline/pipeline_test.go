package pipeline

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/throttle/throttle/shaper"
	"github.com/throttle/throttle/udp/internal/link"
	"github.com/throttle/throttle/udp/internal/rules"
	"github.com/throttle/throttle/udp/internal/socket"
)

const ms = time.Millisecond

// A trial is a Pipeline whose Send notes each payload and its time.
type trial struct {
	*Pipeline
	t     *testing.T
	start time.Time

	mu      sync.Mutex
	sent    []string
	blocked chan struct{} // if not nil, Send first waits for it
}

func newTrial(t *testing.T, config Config) *trial {
	tr := &trial{t: t, start: time.Now()}
	config.Send = func(batch []socket.Message) {
		tr.mu.Lock()
		blocked := tr.blocked
		tr.mu.Unlock()
		if blocked != nil {
			<-blocked
		}
		tr.mu.Lock()
		defer tr.mu.Unlock()
		for _, m := range batch {
			tr.sent = append(tr.sent, fmt.Sprintf("%.5s@%d", m.Payload, time.Since(tr.start)/ms))
		}
	}
	var err error
	if tr.Pipeline, err = New(config); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(tr.Close)
	return tr
}

func (tr *trial) block() (unblock func()) {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	blocked := make(chan struct{})
	tr.blocked = blocked
	return func() { close(blocked) }
}

// offer hands over each payload from a buffer that is then overwritten, gap apart.
func (tr *trial) offer(gap time.Duration, payloads ...string) {
	for _, payload := range payloads {
		buffer := []byte(payload)
		tr.Handle([]Unit{{Datagram: rules.Datagram{Payload: buffer}, Size: len(buffer)}})
		clear(buffer)
		time.Sleep(gap)
	}
}

func (tr *trial) expect(want ...string) {
	tr.t.Helper()
	if err := tr.Drain(tr.t.Context()); err != nil {
		tr.t.Fatal(err)
	}
	tr.mu.Lock()
	defer tr.mu.Unlock()
	if !slices.Equal(tr.sent, want) {
		tr.t.Errorf("sent %q, want %q", tr.sent, want)
	}
}

func (tr *trial) expectCounts(forwarded int64, dropped map[shaper.Reason]int64) {
	tr.t.Helper()
	if s := tr.Stats(); s.Forwarded.Units != forwarded || s.Queued.Units != 0 || !maps.Equal(s.DroppedBy, dropped) {
		tr.t.Errorf("the counts are %+v", s)
	}
}

func delayed(latency time.Duration) Config {
	return Config{Rules: rules.Rules{Link: link.Config{Latency: latency}}}
}

func TestLatencyFollowsTheLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		config := delayed(50 * ms)
		config.Rules.Limits = []shaper.Limit{{Count: 100, Period: time.Second, Algorithm: shaper.LeakyBucket}}
		tr := newTrial(t, config)
		tr.offer(0, "a", "b", "c")
		tr.expect("a@50", "b@60", "c@70")
		tr.expectCounts(3, nil)
	})
}

func TestLinkChangesWhileUnitsAreInFlight(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tr := newTrial(t, Config{})
		for _, step := range []struct {
			link    link.Config
			payload string
		}{
			{link.Config{}, "a"}, {link.Config{Latency: 35 * ms}, "b"}, {link.Config{Loss: 1}, "lost"},
			{link.Config{Latency: time.Hour, Reorder: 1}, "early"}, {link.Config{}, "c"}, {link.Config{}, "d"},
		} {
			if err := tr.SetLink(step.link); err != nil {
				t.Fatal(err)
			}
			tr.offer(10*ms, step.payload)
		}
		tr.expect("a@0", "early@30", "b@45", "c@45", "d@50")
		tr.expectCounts(5, map[shaper.Reason]int64{link.ReasonLoss: 1})
		if tr.SetLink(link.Config{Loss: 2}) == nil {
			t.Error("a loss of 200% is accepted")
		}
	})
}

func TestDrainWaitsOnlyForWhatIsDueByItsDeadline(t *testing.T) {
	for name, c := range map[string]struct {
		limit         string
		latency, took time.Duration
		sent          int64
	}{
		"all":           {"2/s,leaky", time.Second, 2 * time.Second, 3},
		"some":          {"1/3s,leaky", time.Second, 4 * time.Second, 2},
		"a slow queue":  {"1/h,leaky", 0, 0, 1},
		"a long link":   {"unlimited", time.Hour, 0, 0},
		"just too slow": {"unlimited", 5001 * ms, 0, 0},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				tr := newTrial(t, Config{Rules: limitedTo(c.limit, func(r *rules.Rules) { r.Link.Latency, r.Queue.Units = c.latency, 5 })})
				tr.offer(0, "a", "b", "c")
				ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
				defer cancel()
				err := tr.Drain(ctx)
				took, sent := time.Since(tr.start).Round(100*ms), tr.Stats().Forwarded.Units
				if took != c.took || sent != c.sent || (err == nil) != (sent == 3) {
					t.Errorf("sent %d in %v, and returned %v", sent, took, err)
				}
			})
		})
	}
}

func TestStallIsNotFollowedByABurst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tr := newTrial(t, delayed(time.Second))
		unblock := tr.block()
		tr.offer(100*ms, "a", "b", "c", "d")
		time.Sleep(2600 * ms)
		unblock()
		tr.expect("a@3000", "b@3000", "c@3090", "d@3190")
		time.Sleep(time.Until(tr.start.Add(4 * time.Second)))
		tr.offer(0, "e")
		tr.expect("a@3000", "b@3000", "c@3090", "d@3190", "e@5000")
	})
}

func TestWhatIsInFlightIsBoundedAndDroppedAtClose(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tr := newTrial(t, delayed(time.Hour))
		tr.offer(0, slices.Repeat([]string{string(make([]byte, 1<<16-256))}, 1100)...)
		inFlight := tr.Stats().Queued.Units
		if inFlight < 700 || inFlight > link.MaxMemory>>16 {
			t.Errorf("%d are in flight", inFlight)
		}
		tr.Close()
		tr.expectCounts(0, map[shaper.Reason]int64{shaper.ReasonClosed: inFlight, shaper.ReasonQueue: 1100 - inFlight})
	})
}

func TestQueueAndLinkShareOneBound(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		config := delayed(time.Hour)
		config.Rules.Limits = []shaper.Limit{{Count: 700, Period: time.Hour, Algorithm: shaper.TokenBucket}}
		config.Rules.MaxDelay = time.Hour
		tr := newTrial(t, config)
		tr.offer(0, slices.Repeat([]string{string(make([]byte, 1<<16-256))}, 1400)...)
		if held := tr.Stats().Queued; held.Units < 900 || held.Bytes > 64<<20 {
			t.Errorf("the queue and the link hold %+v", held)
		}
	})
}

// A wait for a lock would stop a fake clock, so this runs on the real one.
func TestUnitDoesNotOvertakeTheLastOneOffTheLink(t *testing.T) {
	sending, sent := make(chan struct{}), make(chan int, 2)
	config := delayed(ms)
	config.Send = func(batch []socket.Message) {
		size := len(batch[0].Payload)
		if size == 0 {
			close(sending)
			time.Sleep(50 * ms)
		}
		sent <- size
	}
	p, err := New(config)
	if err != nil {
		t.Fatal(err)
	}
	defer p.Close()
	p.Handle([]Unit{{}})
	<-sending
	if err := p.SetLink(link.Config{}); err != nil {
		t.Fatal(err)
	}
	p.Handle([]Unit{{Datagram: rules.Datagram{Payload: []byte("x")}, Size: 1}})
	if <-sent != 0 {
		t.Error("the second unit left first")
	}
}
