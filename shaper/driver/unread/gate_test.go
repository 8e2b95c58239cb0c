package unread_test

import (
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/throttle/throttle/shaper"
	"github.com/throttle/throttle/shaper/driver"
	"github.com/throttle/throttle/shaper/driver/unread"
	"github.com/throttle/throttle/shaper/store/filestore"
)

const (
	ms = time.Millisecond
	// leeway is what the ceiling allows: a reader that is behind, and a late wake-up.
	leeway  = unread.Time + 10*ms
	runTime = 8 * time.Second
)

type unit struct {
	key  byte
	cost shaper.Cost
	read time.Duration // when the reader took it
}

// A pipe is the output of a Driver under a Gate. Its positions are in units.
type pipe struct {
	driver  *driver.Driver[unit]
	gate    *unread.Gate
	began   time.Time
	redates atomic.Int64

	mu    sync.Mutex
	units []unit
	taken int
}

func newPipe(t *testing.T, config shaper.Config, keyed bool, gate unread.Config) *pipe {
	p := &pipe{began: time.Now()}
	var charge driver.Charge
	var gathered []unit
	written := int64(0)
	hooks := shaper.Hooks[unit]{
		Cost: func(u unit) shaper.Cost { return u.cost },
		Forward: func(u unit) {
			gathered, written = append(gathered, u), written+1
			p.gate.Add(written, charge)
			p.driver.Sent(u.cost)
		},
		Flush: func() {
			p.gate.Commit()
			p.mu.Lock()
			defer p.mu.Unlock()
			p.units, gathered = append(p.units, gathered...), nil
		},
	}
	if keyed {
		hooks.Key = func(u unit) []byte { return []byte{u.key} }
	}
	config.Block = true
	var err error
	if p.driver, err = driver.New(config, hooks, driver.Options[unit]{InSteps: true, Charged: func(c driver.Charge) { charge = c }}); err != nil {
		t.Fatal(err)
	}
	gate.Limits, gate.Taken = p, func() int64 { return int64(p.take(0)) }
	p.gate = unread.NewGate(gate)
	return p
}

func (p *pipe) PassUpTo(n int64) { p.driver.PassUpTo(n) }

func (p *pipe) Redate(charges []driver.Charge) {
	p.redates.Add(1)
	p.driver.Redate(charges)
}

// take reads up to n units, and returns how many have been read in all.
func (p *pipe) take(n int) int {
	p.mu.Lock()
	defer p.mu.Unlock()
	for ; n > 0 && p.taken < len(p.units); n-- {
		p.units[p.taken].read = time.Since(p.began)
		p.taken++
	}
	return p.taken
}

const all = 1 << 30

// run offers units while read runs, and returns those that it has taken.
func (p *pipe) run(units []unit, read func()) []unit {
	var writer sync.WaitGroup
	writer.Go(func() { p.driver.HandleBatch(units) })
	read()
	p.gate.Stop()
	_ = p.driver.Close()
	writer.Wait()
	return p.units[:p.taken]
}

// A reader says how long it waits before its next read, and how many units it takes then.
type reader func(*rand.Rand) (wait time.Duration, units int)

func between(r *rand.Rand, least, most time.Duration) time.Duration {
	return least + time.Duration(r.Int64N(int64(most-least)))
}

func keepsUp(r *rand.Rand) (time.Duration, int) { return between(r, ms, unread.Time-ms), all }

func stalls(r *rand.Rand) (time.Duration, int) {
	if r.IntN(40) == 0 {
		return between(r, unread.Time, 2500*ms), all
	}
	return between(r, ms, 20*ms), all
}

// lags takes a few units at a time, and now and then hurries.
func lags() reader {
	hurries := 0
	return func(r *rand.Rand) (time.Duration, int) {
		if hurries--; hurries > 0 {
			return 5 * ms, all
		}
		if r.IntN(8) == 0 {
			hurries = 50
		}
		return between(r, 10*ms, 400*ms), 1 + r.IntN(3)
	}
}

// A trial is one limit, and the units that are offered to it.
type trial struct {
	limit         shaper.Limit
	keys, maxKeys int
	shared        bool
	units         []unit
	redates       int64 // in the latest run
}

const heaviest = 4 // the greatest cost of a unit

func (c *trial) offer(r *rand.Rand) {
	for i := range 2500 {
		c.units = append(c.units, unit{key: byte(i % max(1, c.keys)), cost: shaper.Cost{Units: 1, Bytes: 1 + r.Int64N(heaviest), Tokens: 1 + r.Int64N(heaviest)}})
	}
}

// readBy returns what a reader takes. Without watched, it takes everything at once, and there is no rule.
func (c *trial) readBy(t *testing.T, r *rand.Rand, read reader, watched bool) (taken []unit) {
	config := shaper.Config{Limits: []shaper.Limit{c.limit}, MaxKeys: c.maxKeys}
	path := filepath.Join(t.TempDir(), "store")
	synctest.Test(t, func(t *testing.T) {
		if c.shared {
			config.Sharing.Store = filestore.New(path)
			defer config.Sharing.Store.Close()
		}
		p := newPipe(t, config, c.keys > 0, unread.Config{Applies: func() bool { return watched }})
		taken = p.run(c.units, func() {
			for time.Since(p.began) < runTime {
				wait, n := read(r)
				time.Sleep(min(wait, runTime-time.Since(p.began)))
				p.take(n)
			}
		})
		c.redates = p.redates.Load()
	})
	return taken
}

// ceiling is the most that a limit may let out in some time.
func ceiling(l shaper.Limit, d time.Duration) int64 {
	switch l.Algorithm {
	case shaper.RollingWindow:
		return l.Count * int64(d/l.Period+1)
	case shaper.FixedWindow: // as below, and a stall may begin with the counts of two windows unread
		return l.Count * int64(d/l.Period+3)
	case shaper.SlidingWindow: // it may lie across the ends of windows
		return l.Count * int64(d/l.Period+2)
	}
	return max(l.Burst, heaviest) + l.Count*int64(d)/int64(l.Period) + 1
}

func (c *trial) checkCeiling(t *testing.T, taken []unit) {
	for i, first := range taken {
		spent := int64(0)
		for _, u := range taken[i:] {
			if u.key != first.key {
				continue
			}
			spent += u.cost.In(c.limit.Measure)
			if most := ceiling(c.limit, u.read-first.read+leeway); spent > most {
				t.Fatalf("key %d got %d from %v to %v, want at most %d", u.key, spent, first.read, u.read, most)
			}
		}
	}
}

func TestBulkTheLimitsHoldAtTheReader(t *testing.T) {
	seed := uint64(0)
	for _, algorithm := range []string{"token,burst=15", "leaky", "fixed", "sliding", "rolling"} {
		for _, measure := range []string{"", " tokens", "B"} {
			for _, keys := range [][2]int{{0, 0}, {3, 0}, {5, 2}} {
				for _, shared := range []bool{false, true} {
					seed++
					r := rand.New(rand.NewPCG(seed, 0))
					text := fmt.Sprintf("%d%s/%dms,%s", 10+r.IntN(20), measure, 500+r.IntN(1000), algorithm)
					limit, err := shaper.ParseLimit(text)
					if err != nil {
						t.Fatal(err)
					}
					c := trial{limit: limit, keys: keys[0], maxKeys: keys[1], shared: shared}
					c.offer(r)
					t.Run(fmt.Sprintf("%s, %d keys of at most %d, shared %v", text, c.keys, c.maxKeys, shared), func(t *testing.T) { c.check(t, r) })
				}
			}
		}
	}
}

func (c *trial) check(t *testing.T, r *rand.Rand) {
	unwatched := len(c.readBy(t, r, keepsUp, false))
	if got := len(c.readBy(t, r, keepsUp, true)); got < unwatched*97/100 || c.redates > 0 {
		t.Errorf("a reader that keeps up got %d units, and %d with no rule; %d redates", got, unwatched, c.redates)
	}
	for _, read := range []reader{stalls, lags()} {
		c.checkCeiling(t, c.readBy(t, r, read, true))
	}

	// After one stall, the reader is to get the rate again.
	reads := 0
	stallsOnce := func(r *rand.Rand) (time.Duration, int) {
		if reads++; reads == 1 {
			return runTime / 4, all
		}
		return keepsUp(r)
	}
	taken := c.readBy(t, r, stallsOnce, true)
	c.checkCeiling(t, taken)
	if len(taken) < unwatched*6/10 {
		t.Errorf("a reader that stalls for a quarter of the time got %d units of %d", len(taken), unwatched)
	}
}

func evenUnits(n int) []unit {
	units := make([]unit, n)
	for i := range units {
		units[i].cost.Units = 1
	}
	return units
}

func perSecond(n int64) shaper.Config {
	return shaper.Config{Limits: []shaper.Limit{{Count: n, Period: time.Second}}}
}

func TestMostBoundsWhatIsUnreadHoweverLongItWaits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPipe(t, perSecond(10), false, unread.Config{Most: 7})
		p.run(evenUnits(100), func() {
			time.Sleep(time.Minute)
			if got := p.take(3); got != 3 {
				t.Fatalf("read %d", got)
			}
			time.Sleep(time.Minute)
			if got := p.take(all); got != 10 {
				t.Errorf("%d were written, want 7 and then 3", got)
			}
		})
	})
}

func TestAReaderThatKeepsUpGetsTheRateOneUnitAtATime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPipe(t, perSecond(1000), false, unread.Config{Most: 1})
		taken := p.run(evenUnits(2000), func() {
			for time.Since(p.began) < time.Second {
				time.Sleep(ms / 5)
				p.take(1)
			}
		})
		if len(taken) < 995 {
			t.Errorf("read %d in a second, want 1000", len(taken))
		}
	})
}

func TestOnlyAReaderThatHasNeverReadIsToldOf(t *testing.T) {
	for _, reads := range []int{0, 1} {
		synctest.Test(t, func(t *testing.T) {
			var told atomic.Bool
			p := newPipe(t, perSecond(10), false, unread.Config{OnNoRead: func() { told.Store(true) }})
			p.run(evenUnits(100), func() {
				time.Sleep(unread.NoReadTime - time.Second)
				p.take(reads)
				early := told.Load()
				time.Sleep(time.Minute)
				if early || told.Load() != (reads == 0) {
					t.Errorf("after %d reads: told early %v, at all %v", reads, early, told.Load())
				}
			})
		})
	}
}

func TestAfterAStallReadsAreSeenBehindAFasterWriter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const stall = time.Minute
		began := time.Now()
		backlog := unread.Backlog{IsFull: func() bool { return false }}
		backlog.Observe(1, 1)
		var limits redates
		gate := unread.NewGate(unread.Config{Limits: &limits, Calm: backlog.Calm, Taken: func() int64 {
			elapsed := time.Since(began)
			backlog.Observe(0, int64(1+elapsed/(10*ms)-max(0, elapsed-stall)/(33*ms)))
			return backlog.Taken()
		}})
		gate.Add(1, driver.Charge{Cost: shaper.Cost{Units: 1}})
		gate.Commit()
		time.Sleep(stall)
		early := limits.Load()
		time.Sleep(100 * ms)
		gate.Stop()
		if early != 0 || limits.Load() != 1 {
			t.Errorf("%d reads were seen in the stall, and %d just after it", early, limits.Load())
		}
	})
}

// redates counts the calls of Redate.
type redates struct{ atomic.Int64 }

func (*redates) PassUpTo(int64)           {}
func (r *redates) Redate([]driver.Charge) { r.Add(1) }
