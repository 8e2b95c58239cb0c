package pipeline

import (
	"context"
	"net/netip"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/throttle/throttle/shaper"
	"github.com/throttle/throttle/udp/internal/link"
	"github.com/throttle/throttle/udp/internal/rules"
)

// A fakePipe is an Output that holds so many payloads, and notes when each is read.
type fakePipe struct {
	ctx   context.Context
	lines chan struct{}

	mu    sync.Mutex
	reads []time.Time
}

func (p *fakePipe) Open(ctx context.Context, _ func(error)) error {
	p.ctx = ctx
	return nil
}

func (p *fakePipe) WriteSome([][]byte) (int, error) {
	select {
	case p.lines <- struct{}{}:
		return 1, nil
	case <-p.ctx.Done():
		return 0, p.ctx.Err()
	}
}

func (p *fakePipe) Taken() int64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	return int64(len(p.reads))
}

func (p *fakePipe) Close() error { return nil }

// read takes payloads until the Pipeline is closed. Before the nth it sleeps for pause(n).
func (p *fakePipe) read(pause func(n int) time.Duration) {
	for n := 0; ; n++ {
		time.Sleep(pause(n))
		select {
		case <-p.lines:
		case <-p.ctx.Done():
			return
		}
		p.mu.Lock()
		p.reads = append(p.reads, time.Now())
		p.mu.Unlock()
	}
}

// mostWithin is the largest number of reads in any span of d.
func (p *fakePipe) mostWithin(d time.Duration) (most int) {
	first := 0
	for last, at := range p.reads {
		for at.Sub(p.reads[first]) >= d {
			first++
		}
		most = max(most, last-first+1)
	}
	return most
}

// An outputTrial sends a datagram every gap for five seconds, from two clients by turns.
type outputTrial struct {
	rules    rules.Rules
	update   []shaper.Limit
	capacity int
	burst    int // sent first, all at once
	gap      time.Duration
	pause    func(n int) time.Duration
}

var clients = []netip.AddrPort{netip.MustParseAddrPort("10.0.0.1:1"), netip.MustParseAddrPort("10.0.0.2:1")}

func (c outputTrial) run(t *testing.T) (*fakePipe, shaper.Stats) {
	pipe := &fakePipe{lines: make(chan struct{}, c.capacity)}
	p, err := New(Config{Rules: c.rules, Output: pipe})
	if err != nil {
		t.Fatal(err)
	}
	var reading sync.WaitGroup
	reading.Go(func() { pipe.read(c.pause) })
	for i, start := 0, time.Now(); time.Since(start) < 5*time.Second; i++ {
		p.Handle([]Unit{{Datagram: rules.Datagram{From: clients[i%2], Payload: []byte("x")}, Size: 1}})
		if i >= c.burst {
			time.Sleep(c.gap)
		}
		if i == 0 && c.update != nil {
			if err := p.Update(c.update...); err != nil {
				t.Fatal(err)
			}
		}
	}
	p.Close()
	reading.Wait()
	stats := p.Stats()
	if stats.Queued.Units != 0 || stats.Forwarded.Units != int64(len(pipe.reads)+len(pipe.lines)) || p.memory.buffered.Load() != 0 {
		t.Errorf("%d were read and %d are in the pipe, but the counts are %+v", len(pipe.reads), len(pipe.lines), stats)
	}
	return pipe, stats
}

func limitedTo(text string, edit func(*rules.Rules)) (r rules.Rules) {
	limit, err := shaper.ParseLimit(text)
	if err != nil {
		panic(err)
	}
	r.Limits = []shaper.Limit{limit}
	if edit != nil {
		edit(&r)
	}
	return r
}

func byAddress(r *rules.Rules) {
	r.Key = func(scratch []byte, d rules.Datagram) []byte { return d.From.AppendTo(scratch) }
}

func overLink(r *rules.Rules) { r.Link = link.Config{Latency: 200 * ms} }

// stallAt makes a reader sleep for two seconds before one read.
func stallAt(read int) func(int) time.Duration {
	return func(n int) time.Duration {
		if n == read {
			return 2 * time.Second
		}
		return 0
	}
}

func TestCeilingHoldsAtAReaderThatFallsBehind(t *testing.T) {
	slowThenFast := func(n int) time.Duration {
		if n < 60 {
			return 40 * ms
		}
		return 0
	}
	hundred := limitedTo("100/s", nil)
	networks := limitedTo("unlimited", byAddress)
	networks.BySender, networks.LimitsFor = true, map[string][]shaper.Limit{"10.0.0.0/8": hundred.Limits}
	total := limitedTo("unlimited", byAddress)
	total.Total = hundred.Limits
	for name, c := range map[string]struct {
		outputTrial
		atOnce, inASecond int
	}{
		"token bucket":         {outputTrial{rules: hundred, pause: stallAt(150)}, 100, 200},
		"stall from start":     {outputTrial{rules: hundred, pause: stallAt(0)}, 100, 200},
		"slow, then fast":      {outputTrial{rules: hundred, pause: slowThenFast}, 100, 200},
		"pipe fills first":     {outputTrial{rules: hundred, pause: slowThenFast, capacity: 10}, 100, 200},
		"stall at a full pipe": {outputTrial{rules: hundred, pause: stallAt(150), capacity: 10}, 100, 200},
		"leaky bucket":         {outputTrial{rules: limitedTo("100/s,leaky", nil), pause: stallAt(50)}, 5, 105},
		"leaky, slow reader":   {outputTrial{rules: limitedTo("100/s,leaky", nil), pause: slowThenFast}, 5, 105},
		"token with a queue":   {outputTrial{rules: limitedTo("100/s,token,burst=50", func(r *rules.Rules) { r.Queue.Units = 500 }), pause: stallAt(80)}, 50, 150},
		"over a link":          {outputTrial{rules: limitedTo("100/s,leaky", overLink), pause: stallAt(50)}, 5, 105},
		"token, over a link":   {outputTrial{rules: limitedTo("100/s", overLink), pause: stallAt(150)}, 80, 180}, // the rest of the burst is on the link
		"each key":             {outputTrial{rules: limitedTo("100/s", byAddress), pause: stallAt(300)}, 200, 400},
		"each key in network":  {outputTrial{rules: networks, pause: stallAt(300)}, 200, 400},
		"total":                {outputTrial{rules: total, pause: stallAt(150)}, 100, 200},
		"updated":              {outputTrial{rules: limitedTo("unlimited", nil), update: hundred.Limits, pause: stallAt(150)}, 100, 200},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				c.gap = ms
				if c.capacity == 0 {
					c.capacity = 10_000
				}
				pipe, _ := c.run(t)
				const slack = 2 // a unit of each key may fall due as the reader wakes
				atOnce, inASecond := pipe.mostWithin(time.Nanosecond), pipe.mostWithin(time.Second)
				if atOnce > c.atOnce+slack || inASecond > c.inASecond+slack || inASecond < c.inASecond*9/10 {
					t.Errorf("the reader got %d at once and %d in a second, want %d and %d", atOnce, inASecond, c.atOnce, c.inASecond)
				}
			})
		})
	}
}

func TestByteLimitSavesUpNoBacklogForASlowReader(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		slowThenFast := func(n int) time.Duration {
			if n < 100 {
				return 40 * ms
			}
			return 0
		}
		pipe, _ := outputTrial{rules: limitedTo("100B/s", nil), gap: ms, capacity: 10, pause: slowThenFast}.run(t)
		// The pipe, the burst, and what passes in the 250 ms before a backlog is seen.
		if got := pipe.mostWithin(time.Nanosecond); got > 10+100+25 {
			t.Errorf("the reader got %d bytes at once", got)
		}
	})
}

func TestKeysOwnByteLimitSavesUpNoBacklogInAStall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := limitedTo("1000/s", byAddress)
		r.BySender, r.LimitsFor = true, map[string][]shaper.Limit{"10.0.0.0/8": limitedTo("100B/s,burst=5B", nil).Limits}
		pipe, _ := outputTrial{rules: r, gap: ms, capacity: 10, pause: stallAt(50)}.run(t)
		// The pipe, and for each client a burst and what passes in 250 ms.
		if got := pipe.mostWithin(time.Nanosecond); got > 10+2*(5+25) {
			t.Errorf("the reader got %d bytes at once", got)
		}
	})
}

func TestReaderThatKeepsUpLosesNothing(t *testing.T) {
	napping := func(nap time.Duration) func(int) time.Duration {
		return func(n int) time.Duration {
			if n%1000 == 0 {
				return nap
			}
			return 0
		}
	}
	exempt := func(r *rules.Rules) { r.Pass = func([]byte) bool { return true } }
	for name, c := range map[string]outputTrial{
		"steady":              {rules: limitedTo("1000/s", nil), pause: napping(500 * ms)},
		"just after a burst":  {rules: limitedTo("1000/s", nil), burst: 999, pause: napping(40 * ms)},
		"small burst":         {rules: limitedTo("1000/s,burst=1", nil), pause: napping(40 * ms)},
		"in a queue":          {rules: limitedTo("2000/s,leaky", nil), pause: napping(300 * ms)},
		"over a link":         {rules: limitedTo("1000/s,leaky", overLink), pause: napping(40 * ms)},
		"stalled over a link": {rules: limitedTo("2000/s,leaky", overLink), pause: napping(300 * ms)},
		"link with no queue":  {rules: limitedTo("2000/s", overLink), pause: napping(100 * ms)},
		"exempt":              {rules: limitedTo("1/s", exempt), pause: napping(500 * ms)},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				c.gap, c.capacity = ms, 10_000
				if _, stats := c.run(t); stats.Dropped.Units > stats.DroppedBy[shaper.ReasonClosed] || stats.Forwarded.Units < 4500 {
					t.Errorf("the counts are %+v", stats)
				}
			})
		})
	}
}

func TestFullPipeDropsNothingWithinTheAllowance(t *testing.T) {
	exempting := func(r *rules.Rules) { r.Pass = func([]byte) bool { return true } }
	for name, r := range map[string]rules.Rules{
		"one limit":   limitedTo("100/s", nil),
		"each key":    limitedTo("50/s", byAddress),
		"exempt":      limitedTo("100/s", exempting),
		"over a link": limitedTo("100/s", overLink),
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				// 80 datagrams come during the stall, and the pipe holds 10 of them.
				_, stats := outputTrial{rules: r, gap: 25 * ms, capacity: 10, pause: stallAt(5)}.run(t)
				if stats.Dropped.Units > stats.DroppedBy[shaper.ReasonClosed] || stats.Forwarded.Units < 190 {
					t.Errorf("the counts are %+v", stats)
				}
			})
		})
	}
}

func TestQueueAloneServesASlowReader(t *testing.T) {
	for room, loses := range map[int64]bool{2500: false, 1000: true} {
		synctest.Test(t, func(t *testing.T) {
			r := limitedTo("unlimited", func(r *rules.Rules) { r.Queue.Units = room })
			_, stats := outputTrial{rules: r, gap: ms, capacity: 10, pause: stallAt(5)}.run(t)
			if lost := stats.Dropped.Units - stats.DroppedBy[shaper.ReasonClosed]; (lost > 0) != loses || lost != stats.DroppedBy[shaper.ReasonQueue] || lost > 1000 {
				t.Errorf("with room for %d, the counts are %+v", room, stats)
			}
		})
	}
}

func TestBlockedWriteDropsAndResumes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		// Those at 0 and 200 ms wait, and those from 400 ms to 2 s find the write stalled.
		_, stats := outputTrial{gap: 200*ms - 1, pause: stallAt(0)}.run(t)
		if stats.Dropped.Units != 9 || stats.DroppedBy[shaper.ReasonSend] != 9 {
			t.Errorf("the counts are %+v", stats)
		}
	})
}

func TestCloseEndsAWaitForTheReader(t *testing.T) {
	for name, r := range map[string]rules.Rules{"in a write": {}, "in a queue": limitedTo("100/s,leaky", nil)} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				_, stats := outputTrial{rules: r, gap: ms, capacity: 10, pause: func(int) time.Duration { return time.Hour }}.run(t)
				if stats.Forwarded.Units > 10 || stats.DroppedBy[shaper.ReasonClosed] == 0 {
					t.Errorf("the counts are %+v", stats)
				}
			})
		})
	}
}

func TestPipeFillsBeforeAQueueWithNoLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := limitedTo("unlimited", func(r *rules.Rules) { r.Queue.Units = 1 })
		if _, stats := (outputTrial{rules: r, gap: ms, capacity: 10_000, pause: stallAt(5)}).run(t); stats.Dropped.Units > 0 {
			t.Errorf("the counts are %+v", stats)
		}
	})
}

func TestBacklogForAReaderIsBoundedAndDrained(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pipe := &fakePipe{lines: make(chan struct{})}
		tr := newTrial(t, Config{Output: pipe})
		tr.offer(0, slices.Repeat([]string{string(make([]byte, 1<<16-256))}, 1100)...)
		held := tr.Stats().Queued.Units
		if held < 700 || held > link.MaxMemory>>16 {
			t.Errorf("%d wait for the reader", held)
		}
		var reading sync.WaitGroup
		reading.Go(func() { pipe.read(func(int) time.Duration { return ms }) })
		ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
		defer cancel()
		if err := tr.Drain(ctx); err != nil {
			t.Error(err)
		}
		tr.Close()
		reading.Wait()
		tr.expectCounts(held, map[shaper.Reason]int64{shaper.ReasonSend: 1100 - held})
	})
}
