package shaper_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/throttle/throttle/shaper"
	"github.com/throttle/throttle/shaper/driver"
)

const ms = time.Millisecond

// epoch is a multiple of every period that the tests use for windows.
var epoch = time.Unix(1_800_000_000, 0)

func seeded(seed int) *rand.Rand { return rand.New(rand.NewPCG(uint64(seed), 0)) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func limits(texts ...string) (parsed []shaper.Limit) {
	for _, text := range texts {
		parsed = append(parsed, must(shaper.ParseLimit(text)))
	}
	return parsed
}

func limiter(text string, options ...shaper.Option) *shaper.Limiter {
	return must(shaper.NewLimiter(limits(text)[0], options...))
}

// spend counts how many single units pass at t before one is refused.
func spend(l *shaper.Limiter, t time.Time) (n int) {
	for n < 1e6 && l.AllowAt(t, 1) {
		n++
	}
	return n
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s = %v, want %v", what, got, want)
	}
}

type packet struct {
	id     int
	key    string
	size   int64
	urgent bool
}

type outcome struct {
	packet
	at  time.Duration // since the start
	why shaper.Reason
}

// rig is a Shaper of packets that records its callbacks.
type rig struct {
	*shaper.Shaper[packet]
	driver *driver.Driver[packet] // if it is driven
	start  time.Time

	mu                 sync.Mutex
	forwarded, dropped []outcome
	sent               int
}

type hookChange func(*shaper.Hooks[packet])

func byKey(h *shaper.Hooks[packet])      { h.Key = func(p packet) []byte { return []byte(p.key) } }
func passUrgent(h *shaper.Hooks[packet]) { h.Pass = func(p packet) bool { return p.urgent } }

func newRig(config shaper.Config, changes ...hookChange) *rig { return buildRig(config, nil, changes) }

func newDrivenRig(config shaper.Config, options driver.Options[packet], changes ...hookChange) *rig {
	return buildRig(config, &options, changes)
}

func buildRig(config shaper.Config, options *driver.Options[packet], changes []hookChange) *rig {
	r := &rig{start: time.Now()}
	record := func(to *[]outcome, p packet, why shaper.Reason) {
		r.mu.Lock()
		defer r.mu.Unlock()
		*to = append(*to, outcome{p, r.Now().Sub(r.start), why})
	}
	hooks := shaper.Hooks[packet]{
		Forward: func(p packet) { record(&r.forwarded, p, "") },
		Drop:    func(p packet, why shaper.Reason) { record(&r.dropped, p, why) },
		Cost:    func(p packet) shaper.Cost { return shaper.Cost{Units: 1, Bytes: p.size} },
	}
	for _, change := range changes {
		change(&hooks)
	}
	if options == nil {
		r.Shaper = must(shaper.New(config, hooks))
	} else {
		r.driver = must(driver.New(config, hooks, *options))
		r.Shaper = r.driver.Shaper
	}
	if config.CallerClock {
		r.start = epoch
		r.advance(0)
	}
	return r
}

// send handles n copies of p, numbered from where the last call stopped.
func (r *rig) send(n int, p packet) {
	for range n {
		p.id, r.sent = r.sent, r.sent+1
		r.Handle(p)
	}
}

func (r *rig) advance(to time.Duration) { must(0, r.Advance(epoch.Add(to))) }

func ids(outcomes []outcome) (list []int) {
	for _, o := range outcomes {
		list = append(list, o.id)
	}
	return list
}

func times(outcomes []outcome) (list []time.Duration) {
	for _, o := range outcomes {
		list = append(list, o.at)
	}
	return list
}

func ofKey(outcomes []outcome, key string) (list []outcome) {
	for _, o := range outcomes {
		if o.key == key {
			list = append(list, o)
		}
	}
	return list
}

// mostWithin is the most outcomes in any half-open interval of span.
func mostWithin(outcomes []outcome, span time.Duration) (most int) {
	first := 0
	for last, o := range outcomes {
		for o.at-outcomes[first].at >= span {
			first++
		}
		most = max(most, last-first+1)
	}
	return most
}

// cancelAfter returns a context that ends after d, with no deadline to give that away.
func cancelAfter(t *testing.T, d time.Duration) context.Context {
	ctx, cancel := context.WithCancel(t.Context())
	time.AfterFunc(d, cancel)
	return ctx
}

// waitTold is how long a Wait for n says that it would take.
func waitTold(t *testing.T, l *shaper.Limiter, n int) time.Duration {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 1)
	defer cancel()
	err := l.Wait(ctx, n)
	var wait string
	if _, scanErr := fmt.Sscanf(fmt.Sprint(err), "the turn would come in %s", &wait); scanErr != nil || !errors.Is(err, context.DeadlineExceeded) {
		t.Fatalf("Wait(%d) did not fail at once: %v", n, err)
	}
	return must(time.ParseDuration(strings.TrimSuffix(wait, ":")))
}

func (r *rig) Pause()  { shaper.SetPaused(r.Shaper, true) }
func (r *rig) Resume() { shaper.SetPaused(r.Shaper, false) }
