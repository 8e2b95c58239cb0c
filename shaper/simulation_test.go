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
	"github.com/throttle/throttle/shaper/driver"
)

var simulationSteps = flag.Int("steps", 50_000, "how many random steps TestSimulation takes")

const (
	episodeSteps = 500
	simKeys      = 6
	maxSize      = 300
)

// TestSimulation drives random Shapers through random steps and checks the four
// promises. It mixes keys, exemptions, runs, steps, both clocks, and two
// processes that share a store.
func TestSimulation(t *testing.T) {
	for seed := 0; seed < *simulationSteps/episodeSteps; seed++ {
		bubble(t, "seed "+strconv.Itoa(seed), func(t *testing.T) {
			s := newSimulation(t, seed)
			for range episodeSteps {
				s.step()
				s.checkAccount()
			}
			s.finish()
		})
	}
}

// A run is count packets that are alike but for their ids.
type run struct {
	packet
	count int
}

func (r run) cost() shaper.Cost {
	return shaper.Cost{Units: int64(r.count), Bytes: int64(r.count) * r.size}
}

func (r run) split(room shaper.Cost) (head, tail run) {
	head, tail = r, r
	head.count = int(max(1, min(room.Units, room.Bytes/max(1, r.size), int64(r.count))))
	tail.id, tail.count = r.id+head.count, r.count-head.count
	return head, tail
}

type simulation struct {
	*testing.T
	seed                 int
	random               *rand.Rand
	config               shaper.Config
	keyed, exempts, runs bool
	speed                int64 // multiplies the limits, so that a step is several units
	processes            []*process
	sent                 int

	mu       sync.Mutex
	stall    time.Duration // of the next Flush
	stalled  bool          // since the limits last changed
	ceilings map[string][]*ceiling
	limits   shaper.Stats
	seen     map[int]bool
}

// A process is one Shaper of a simulation.
type process struct {
	*driver.Driver[run]
	pending []run // forwarded, and not yet flushed
	lastID  map[string]int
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

func (s *simulation) randomLimits() []shaper.Limit {
	list := randomLimits(s.random)
	for i := range list {
		list[i].Count *= s.speed
	}
	return list
}

func newSimulation(t *testing.T, seed int) *simulation {
	random := seeded(seed)
	often := func() bool { return random.IntN(2) == 0 }
	s := &simulation{T: t, seed: seed, random: random, speed: 1, seen: map[int]bool{}}
	if s.runs = random.IntN(3) == 0; !s.runs {
		s.keyed, s.exempts = often(), often()
	}
	if random.IntN(3) == 0 {
		s.speed = 200
	}
	s.config = shaper.Config{Limits: s.randomLimits(), StartEmpty: often(), CallerClock: random.IntN(3) == 0}
	switch random.IntN(4) {
	case 0:
		s.config.Block = !s.config.CallerClock
	case 1:
		s.config.Queue, s.config.Policy = shaper.Cost{Units: 1 + random.Int64N(30)}, shaper.Policy(random.IntN(3))
	case 2:
		s.config.MaxDelay = time.Duration(1+random.IntN(2000)) * ms
	}
	if s.keyed && often() {
		s.config.Total = s.randomLimits()
	}
	options := driver.Options[run]{Async: often(), InSteps: often()}
	if !s.config.CallerClock && random.IntN(3) == 0 {
		s.config.Sharing.Store = &memory{roundTrip: ms / 5}
		s.start(options)
	}
	s.start(options)
	s.advance(epoch)
	s.newCeilings()
	return s
}

func (s *simulation) start(options driver.Options[run]) {
	p := &process{lastID: map[string]int{}}
	hooks := shaper.Hooks[run]{Forward: func(r run) { s.forward(p, r) }, Drop: s.drop, Flush: func() { s.flush(p) }, Cost: run.cost}
	if s.keyed {
		hooks.Key = func(r run) []byte { return []byte(r.key) }
	}
	if s.exempts {
		hooks.Pass = func(r run) bool { return r.urgent }
	}
	if s.runs {
		options.Split = run.split
	}
	p.Driver = must(driver.New(s.config, hooks, options))
	s.processes = append(s.processes, p)
}

func (s *simulation) failf(format string, args ...any) {
	if !s.Failed() {
		s.Errorf("seed %d: %s\nruns %v, %d processes, %+v", s.seed, fmt.Sprintf(format, args...), s.runs, len(s.processes), s.config)
	}
}

func (s *simulation) step() {
	p := s.processes[s.random.IntN(len(s.processes))]
	switch roll := s.random.IntN(1000); {
	case roll < 600:
		p.HandleBatch(s.randomBatch())
	case roll < 980:
		s.wait(time.Duration(s.random.Int64N(int64(10*time.Second) >> s.random.IntN(20))))
	case roll < 985:
		s.advance(p.Now().Add(-time.Hour)) // a clock step
	case roll < 992:
		s.mu.Lock()
		s.stall = time.Duration(20+s.random.IntN(5000)) * ms
		s.mu.Unlock()
	case roll < 994:
		p.Pause()
		s.wait(time.Second)
		p.Resume()
	case roll < 997:
		s.change(func(p *process) { equal(s.T, "error", p.Update(s.randomLimits()...), nil) })
	default:
		s.change((*process).Reset)
	}
}

func (s *simulation) randomBatch() []run {
	batch := make([]run, 1+s.random.IntN(1<<s.random.IntN(4)))
	for i := range batch {
		r := run{packet{id: s.sent + 1, key: strconv.Itoa(s.random.IntN(simKeys)), size: s.random.Int64N(maxSize)}, 1}
		r.urgent = s.exempts && s.random.IntN(10) == 0
		if s.runs {
			r.count += s.random.IntN(1 << s.random.IntN(6))
		}
		batch[i] = r
		s.sent += r.count
	}
	return batch
}

func (s *simulation) advance(to time.Time) {
	if s.config.CallerClock {
		equal(s.T, "error", s.processes[0].Advance(to), nil)
	}
}

func (s *simulation) wait(d time.Duration) {
	if s.config.CallerClock {
		s.advance(s.processes[0].Now().Add(d))
	} else {
		time.Sleep(d)
	}
}

// change makes a change while nothing is on its way out, and checks the ceilings anew from then.
func (s *simulation) change(change func(*process)) {
	for _, p := range s.processes {
		p.Pause()
	}
	s.wait(11 * time.Second)
	now := s.processes[0].Now()
	change(s.processes[0])
	s.advance(now)
	if len(s.processes) > 1 {
		s.wait(300 * ms) // the other has a quarter of a second to hear of it
	}
	s.newCeilings()
	for _, p := range s.processes {
		p.Resume()
	}
}

func (s *simulation) newCeilings() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ceilings, s.limits, s.stalled = map[string][]*ceiling{}, s.processes[0].Stats(), false
}

func (s *simulation) forward(p *process, r run) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.see(r)
	p.Sent(r.cost())
	if r.urgent {
		return // it may overtake, and is not charged
	}
	if r.id < p.lastID[r.key] {
		s.failf("unit %d overtook %d", p.lastID[r.key], r.id)
	}
	p.lastID[r.key] = r.id
	p.pending = append(p.pending, r)
}

func (s *simulation) drop(r run, why shaper.Reason) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.config.Block || r.urgent {
		s.failf("a unit that is exempt or can block was dropped: %s", why)
	}
	s.see(r)
}

func (s *simulation) see(r run) {
	for id := r.id; id < r.id+r.count; id++ {
		if s.seen[id] {
			s.failf("unit %d reached two callbacks", id)
		}
		s.seen[id] = true
	}
}

// flush is the write, at whose end the ceilings are measured.
func (s *simulation) flush(p *process) {
	s.mu.Lock()
	defer s.mu.Unlock()
	// One process cannot know that another's write is held up, so only a lone one stalls.
	if stall := s.stall; stall > 0 && !s.config.CallerClock && len(s.processes) == 1 {
		s.stall, s.stalled = 0, true
		s.mu.Unlock()
		time.Sleep(stall)
		s.mu.Lock()
	}
	now := p.Now()
	for _, r := range p.pending {
		if s.keyed {
			s.checkCeilings(r.key, s.limits.Limits, r, now)
			s.checkCeilings("all", s.limits.Total, r, now)
		} else {
			s.checkCeilings("all", s.limits.Limits, r, now)
		}
	}
	p.pending = p.pending[:0]
}

func (s *simulation) checkCeilings(name string, list []shaper.Limit, r run, now time.Time) {
	var leased time.Duration
	if len(s.processes) > 1 {
		leased = 20 * ms // a lease lasts 10 ms, and its holder may catch up as much
	}
	for i, l := range list {
		if i == len(s.ceilings[name]) {
			s.ceilings[name] = append(s.ceilings[name], &ceiling{Limit: l, leased: leased})
		}
		for range r.count {
			if !s.ceilings[name][i].holds(now, run{r.packet, 1}.cost().In(l.Measure), s.stalled) {
				s.failf("unit %d broke the ceiling %v of %s (stalled: %v)", r.id, l, name, s.stalled)
			}
		}
	}
}

func (s *simulation) checkAccount() {
	synctest.Wait()
	var received int64
	for _, p := range s.processes {
		stats := p.Stats()
		received += stats.Received.Units
		// Units that have passed may be held up behind a stalled write.
		most := s.config.Queue.Units * simKeys
		if most > 0 && stats.Queued.Units > most && !s.hasStalled() || min(stats.Queued.Units, stats.Queued.Bytes) < 0 || stats.Keys > simKeys {
			s.failf("holds too much or too little: %+v", stats)
		}
	}
	if received != int64(s.sent) {
		s.failf("%d sent, but %d received", s.sent, received)
	}
}

func (s *simulation) hasStalled() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.stalled
}

func (s *simulation) finish() {
	for _, p := range s.processes {
		equal(s.T, "error", p.Drain(s.Context()), nil)
		equal(s.T, "queued", p.Stats().Queued, shaper.Cost{})
		equal(s.T, "error", p.Close(), nil)
	}
	if len(s.seen) != s.sent {
		s.failf("%d of %d units reached a callback", len(s.seen), s.sent)
	}
	if s.speed == 1 {
		s.checkRateIsReached(s.limits.Limits[0])
	}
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
