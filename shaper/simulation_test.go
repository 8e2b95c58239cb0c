package shaper_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/throttle/throttle/shaper"
)

var simulationSteps = flag.Int("steps", 100_000, "how many random steps TestSimulation takes")

const (
	episodeSteps = 1000
	simKeys      = 6
	maxSize      = 300
)

// TestSimulation drives random Shapers through random steps, on the caller's
// clock and on their own, and checks the four promises.
func TestSimulation(t *testing.T) {
	for seed := 0; seed < *simulationSteps/episodeSteps && !t.Failed(); seed++ {
		synctest.Test(t, func(t *testing.T) {
			s := newSimulation(t, seed)
			for range episodeSteps {
				s.step()
				s.checkAccount()
			}
			s.finish()
		})
	}
}

type simulation struct {
	*testing.T
	*shaper.Driver[packet]
	seed   int
	random *rand.Rand
	config shaper.Config
	keyed  bool
	sent   int

	mu       sync.Mutex
	stall    time.Duration // of the next Flush
	stalled  bool          // since the limits last changed
	pending  []packet
	ceilings map[string][]*ceiling
	limits   shaper.Stats
	lastID   map[string]int
	seen     map[int]bool
}

func randomLimits(random *rand.Rand) (list []shaper.Limit) {
	for range 1 + random.IntN(2) {
		l := shaper.Limit{
			Count:     1 + random.Int64N(100),
			Period:    time.Duration(1+random.IntN(20)) * 100 * ms,
			Algorithm: shaper.Algorithm(random.IntN(6)),
		}
		if random.IntN(3) == 0 {
			l.Measure, l.Count = shaper.Bytes, l.Count*50
		}
		if l.Algorithm == shaper.TokenBucket {
			l.Burst = random.Int64N(2 * l.Count)
		}
		list = append(list, l)
	}
	return list
}

func newSimulation(t *testing.T, seed int) *simulation {
	random := seeded(seed)
	often := func() bool { return random.IntN(2) == 0 }
	s := &simulation{T: t, seed: seed, random: random, keyed: often(), lastID: map[string]int{}, seen: map[int]bool{}}
	s.config = shaper.Config{Limits: randomLimits(random), StartEmpty: often(), CallerClock: often()}
	switch random.IntN(4) {
	case 0:
		s.config.Block = !s.config.CallerClock
	case 1:
		s.config.Queue, s.config.Policy = shaper.Cost{Units: 1 + random.Int64N(30)}, shaper.Policy(random.IntN(3))
	case 2:
		s.config.MaxDelay = time.Duration(1+random.IntN(2000)) * ms
	}
	hooks := shaper.Hooks[packet]{Forward: s.forward, Drop: s.drop, Flush: s.flush}
	hooks.Cost = func(p packet) shaper.Cost { return shaper.Cost{Units: 1, Bytes: p.size} }
	if s.keyed {
		if byKey(&hooks); often() {
			s.config.Total = randomLimits(random)
		}
	}
	s.Driver = must(shaper.NewDriver(s.config, hooks, shaper.DriverOptions[packet]{Async: often()}))
	s.Advance(epoch)
	s.newCeilings()
	return s
}

func (s *simulation) failf(format string, args ...any) {
	if !s.Failed() {
		s.Errorf("seed %d, %+v: %s", s.seed, s.config, fmt.Sprintf(format, args...))
	}
}

func (s *simulation) step() {
	switch roll := s.random.IntN(1000); {
	case roll < 600:
		batch := make([]packet, 1+s.random.IntN(1<<s.random.IntN(4)))
		for i := range batch {
			s.sent++
			batch[i] = packet{id: s.sent, key: strconv.Itoa(s.random.IntN(simKeys)), size: s.random.Int64N(maxSize)}
		}
		s.HandleBatch(batch)
	case roll < 980:
		s.wait(time.Duration(s.random.Int64N(int64(10*time.Second) >> s.random.IntN(20))))
	case roll < 985:
		s.Advance(s.Now().Add(-time.Hour)) // a clock step
	case roll < 992:
		s.mu.Lock()
		s.stall = time.Duration(20+s.random.IntN(5000)) * ms
		s.mu.Unlock()
	case roll < 994:
		s.Pause()
		s.wait(time.Second)
		s.Resume()
	case roll < 997:
		s.change(func() { equal(s.T, "error", s.Update(randomLimits(s.random)...), nil) })
	default:
		s.change(s.Reset)
	}
}

func (s *simulation) wait(d time.Duration) {
	if s.config.CallerClock {
		s.Advance(s.Now().Add(d))
	} else {
		time.Sleep(d)
	}
}

// change makes a change while nothing is on its way out, and checks the ceilings anew from then.
func (s *simulation) change(change func()) {
	s.Pause()
	s.wait(11 * time.Second)
	now := s.Now()
	change()
	s.Advance(now)
	s.newCeilings()
	s.Resume()
}

func (s *simulation) newCeilings() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ceilings, s.limits, s.stalled = map[string][]*ceiling{}, s.Stats(), false
}

func (s *simulation) forward(p packet) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if p.id < s.lastID[p.key] {
		s.failf("unit %d overtook %d", s.lastID[p.key], p.id)
	}
	s.lastID[p.key], s.pending = p.id, append(s.pending, p)
	s.see(p)
	s.Sent(shaper.Cost{Units: 1, Bytes: p.size})
}

func (s *simulation) drop(p packet, why shaper.Reason) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.config.Block {
		s.failf("a blocking Shaper dropped a unit: %s", why)
	}
	s.see(p)
}

func (s *simulation) see(p packet) {
	if s.seen[p.id] {
		s.failf("unit %d reached two callbacks", p.id)
	}
	s.seen[p.id] = true
}

// flush is the write, at whose end the ceilings are measured.
func (s *simulation) flush() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if stall := s.stall; stall > 0 && !s.config.CallerClock {
		s.stall, s.stalled = 0, true
		s.mu.Unlock()
		time.Sleep(stall)
		s.mu.Lock()
	}
	for _, p := range s.pending {
		if s.keyed {
			s.checkCeilings(p.key, s.limits.Limits, p)
			s.checkCeilings("all", s.limits.Total, p)
		} else {
			s.checkCeilings("all", s.limits.Limits, p)
		}
	}
	s.pending = s.pending[:0]
}

func (s *simulation) checkCeilings(name string, list []shaper.Limit, p packet) {
	for i, l := range list {
		if i == len(s.ceilings[name]) {
			s.ceilings[name] = append(s.ceilings[name], &ceiling{Limit: l})
		}
		if !s.ceilings[name][i].holds(s.Now(), shaper.Cost{Units: 1, Bytes: p.size}.In(l.Measure), s.stalled) {
			s.failf("unit %d broke the ceiling %v of %s (stalled: %v)", p.id, l, name, s.stalled)
		}
	}
}

func (s *simulation) checkAccount() {
	synctest.Wait()
	stats := s.Stats()
	if stats.Received.Units != int64(s.sent) || stats.Queued.Units < 0 || stats.Queued.Bytes < 0 {
		s.failf("%d sent, but %+v", s.sent, stats)
	}
	if most := s.config.Queue.Units * simKeys; most > 0 && stats.Queued.Units > most && !s.hasStalled() || stats.Keys > simKeys {
		s.failf("holds too much: %+v", stats)
	}
}

// hasStalled reports whether units that have passed may be held up behind a write.
func (s *simulation) hasStalled() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.stalled
}

func (s *simulation) finish() {
	equal(s.T, "error", s.Drain(s.Context()), nil)
	stats := s.Stats()
	if len(s.seen) != s.sent || stats.Queued != (shaper.Cost{}) {
		s.failf("%d of %d units reached a callback; %+v", len(s.seen), s.sent, stats)
	}
	equal(s.T, "error", s.Close(), nil)
	s.checkRateIsReached(stats.Limits[0])
}

// checkRateIsReached keeps a backlog behind l for fifty periods.
func (s *simulation) checkRateIsReached(l shaper.Limit) {
	const periods = 50
	size, lossPerPeriod := int64(1), 0.005*float64(l.Count)
	if l.Measure == shaper.Bytes {
		size = 1 + l.Count/(1+s.random.Int64N(20))
	}
	switch l.Algorithm {
	case shaper.RollingWindow:
		lossPerPeriod += float64(size) + 0.05*float64(l.Count)
	case shaper.FixedWindow, shaper.SlidingWindow:
		lossPerPeriod += float64(size)
	}
	r := newRig(shaper.Config{Limits: []shaper.Limit{l}, MaxDelay: time.Hour, CallerClock: true})
	r.send(int((periods+3)*l.Count/size), packet{size: size})
	r.advance(periods * l.Period)
	if got := float64(int64(len(r.forwarded)) * size); got < periods*(float64(l.Count)-lossPerPeriod) {
		s.failf("%v passed %v in %d periods, in units of %d", l, got, periods, size)
	}
}

// A ceiling checks one limit by its promise, knowing nothing of its workings.
type ceiling struct {
	shaper.Limit
	largest int64
	last    time.Time
	excess  float64 // the most, over all intervals that end now, by which the rate was exceeded
	recent  history
}

func (c *ceiling) holds(now time.Time, cost int64, stalled bool) bool {
	c.largest = max(c.largest, cost)
	perSecond := float64(c.Count) / c.Period.Seconds()
	c.excess = max(0, c.excess-perSecond*now.Sub(c.last).Seconds()) + float64(cost)
	c.last = now
	at := time.Duration(now.UnixNano())
	for c.recent = append(c.recent, passed{at, cost}); c.recent[0].at <= at-c.Period; {
		c.recent = c.recent[1:]
	}
	switch most := max(c.Count, c.largest); {
	case c.Algorithm == shaper.TokenBucket, c.Algorithm == shaper.LeakyBucket:
		return c.excess <= float64(max(c.Burst, c.largest))+perSecond*0.010+1e-6
	case c.Algorithm == shaper.RollingWindow:
		return c.recent.between(0, at+1) <= most
	case stalled: // a write that is held up can land in the next window
		return c.recent.between(at.Truncate(c.Period), at+1) <= 2*most
	default:
		return c.recent.between(at.Truncate(c.Period), at+1) <= most
	}
}
