package lease

import (
	"context"
	"errors"
	"strconv"
	"testing"
	"time"

	"github.com/throttle/throttle/shaper/internal/limit"
	"github.com/throttle/throttle/shaper/store"
)

func withFallback(t *testing.T, f *fakeStore) *process {
	return joined(t, Config{Store: f, Limits: propose("100/h"), Fallback: propose("3/h").rules.Limits})
}

func timeOf(do func()) time.Duration {
	start := time.Now()
	do()
	return time.Since(start)
}

func TestWaitsForTheStoreEndWithTheirContext(t *testing.T) {
	for name, wait := range map[string]func(context.Context, *Set) error{
		"Fetch": func(ctx context.Context, s *Set) error {
			s.Fetch(ctx, limit.InAll(1), clock())
			return ctx.Err()
		},
		"Reread": func(ctx context.Context, s *Set) error { return s.Reread(ctx) },
		"Update": func(ctx context.Context, s *Set) error { return s.Update(ctx, propose("9/h")) },
	} {
		bubble(t, name, func(t *testing.T) {
			f := newStore()
			p := sharing(t, f, "5/h")
			f.with(func() { f.silent = true })
			ctx, cancel := context.WithTimeout(t.Context(), 20*ms)
			defer cancel()
			p.locked(func() {
				equal(t, "time", timeOf(func() {
					equal(t, "error", wait(ctx, p.Main()), context.DeadlineExceeded)
					p.Close(ctx)
				}), 20*ms)
			})
		})
	}
}

func TestACancelledFetchSpendsNothing(t *testing.T) {
	bubble(t, "", func(t *testing.T) {
		f := newStore()
		f.roundTrip = 30 * ms
		p := sharing(t, f, "1/day,fixed")
		ctx, cancel := context.WithTimeout(t.Context(), 20*ms)
		defer cancel()
		p.locked(func() {
			p.Main().Fetch(ctx, limit.InAll(1), clock())
			p.Close(ctx)
		})
		time.Sleep(100 * ms)
		equal(t, "remaining", remaining(t, f), 1)
	})
}

func TestWithAFallbackASilentStoreHoldsNothingUp(t *testing.T) {
	for name, pass := range map[string]func(*process) bool{
		"what cannot wait": func(p *process) bool { return p.allow(p.Main(), 1) },
		"what waits":       func(p *process) bool { return p.wait(p.t.Context(), p.Main(), 1) },
	} {
		bubble(t, name, func(t *testing.T) {
			f := newStore()
			p := withFallback(t, f)
			f.with(func() { f.silent = true })
			between(t, "the first's time", timeOf(func() { equal(t, "passed", pass(p), true) }), 50*ms, 100*ms)
			for range 10 {
				equal(t, "a later one's time", timeOf(func() { p.allow(p.Main(), 1) }), 0)
				time.Sleep(700 * ms)
			}
			equal(t, "past the fallback", p.allow(p.Main(), 1), false)
			f.with(func() { f.silent = false })
			time.Sleep(2 * time.Second)
			equal(t, "passed afterwards", p.spend(p.Main(), 10), 10)
			equal(t, "notices", p.noticeCount(), 2)
		})
	}
}

func TestWithoutAFallbackASilentStoreIsWaitedForOnce(t *testing.T) {
	bubble(t, "", func(t *testing.T) {
		f := newStore()
		p := sharingKeys(t, f, "5/h")
		f.with(func() { f.silent = true })
		equal(t, "time for all", timeOf(func() {
			for i := range 20 {
				equal(t, "passed", p.allow(p.key(strconv.Itoa(i), nil), 1), false)
				p.locked(func() {
					p.Key("0", nil).Expect(limit.InAll(1))
					p.FetchExpected(clock())
				})
			}
		}), 2*storeTimeout)
	})
}

func TestWithoutAFallbackASlowReplyLosesNothing(t *testing.T) {
	for name, pass := range map[string]func(*process) bool{
		"what cannot wait": func(p *process) bool { return p.allow(p.Main(), 1) },
		"what waits":       func(p *process) bool { return p.wait(p.t.Context(), p.Main(), 1) },
	} {
		for _, pause := range []time.Duration{400 * ms, 900 * ms, 1900 * ms} {
			bubble(t, name+", "+pause.String(), func(t *testing.T) {
				f := newStore()
				p := sharing(t, f, "5/h")
				f.with(func() { f.pausedUntil = time.Now().Add(pause) })
				equal(t, "passed", pass(p), true)
				equal(t, "remaining", remaining(t, f), 4)
				equal(t, "notices", p.noticeCount(), 0)
			})
		}
	}
}

func TestAStoreThatStaysSlowIsNotAway(t *testing.T) {
	for first, notices := range map[time.Duration]int{150 * ms: 0, ms: 2} {
		bubble(t, first.String(), func(t *testing.T) {
			f := newStore()
			f.roundTrip = first
			p := withFallback(t, f)
			f.with(func() { f.roundTrip = 150 * ms })
			for range 20 {
				equal(t, "passed", p.allow(p.Main(), 1), true)
				time.Sleep(time.Second)
			}
			equal(t, "notices", p.noticeCount(), notices)
		})
	}
}

func TestOneSlowReplyEarnsNoLastingPatience(t *testing.T) {
	bubble(t, "", func(t *testing.T) {
		f := newStore()
		p := withFallback(t, f)
		f.with(func() { f.roundTrip = 800 * ms })
		p.locked(func() { equal(t, "it is late", p.Main().Reread(t.Context()) != nil, true) })
		f.with(func() { f.roundTrip = ms })
		time.Sleep(730 * ms)
		f.with(func() { f.silent = true })
		between(t, "time", timeOf(func() { p.allow(p.Main(), 5) }), 0, 100*ms)
	})
}

func TestADeadShardIsOneOutage(t *testing.T) {
	bubble(t, "", func(t *testing.T) {
		f := newStore()
		p := sharingKeys(t, f, "1000/s")
		f.with(func() { f.dead = []string{"key.2"} })
		for i := range 1200 {
			p.allow(p.key(strconv.Itoa(i%3), nil), 1)
			time.Sleep(10 * ms)
		}
		equal(t, "notices", p.noticeCount(), 1)
		f.with(func() { f.dead = nil })
		time.Sleep(poll + ms)
		equal(t, "passed afterwards", p.allow(p.key("2", nil), 1), true)
		equal(t, "notices afterwards", p.noticeCount(), 2)
	})
}

func TestADamagedKeyDoesNotKeepOthersOut(t *testing.T) {
	bubble(t, "", func(t *testing.T) {
		f := newStore()
		p := sharingKeys(t, f, "1000/s")
		f.with(func() { f.records["key.bad"] = store.Reply{Revision: 1, State: []byte("?")} })
		equal(t, "the damaged key", p.allow(p.key("bad", nil), 1), false)
		p.locked(func() { equal(t, "unusable", errors.Is(p.Err(), store.ErrUnusable), true) })
		time.Sleep(poll + ms)
		equal(t, "another", p.allow(p.key("good", nil), 1), true)
	})
}

func TestNobodyJoinsAWaitThatIsAlreadyLate(t *testing.T) {
	bubble(t, "", func(t *testing.T) {
		f := newStore()
		p := withFallback(t, f)
		f.with(func() { f.silent = true })
		p.locked(func() { p.readMain() })
		time.Sleep(400 * ms)
		p.locked(func() {
			equal(t, "time", timeOf(func() { equal(t, "it failed", p.Main().Reread(t.Context()) != nil, true) }), 0)
		})
	})
}

func TestAnEditThatFailedBeforeItWasSentHasNoEffect(t *testing.T) {
	bubble(t, "", func(t *testing.T) {
		f := newStore()
		p := withFallback(t, f)
		f.with(func() { f.roundTrip = 500 * ms })
		p.locked(func() { p.readMain() })
		time.Sleep(ms)
		p.locked(func() { equal(t, "it failed", p.Main().Update(t.Context(), propose("9/h")) != nil, true) })
		time.Sleep(5 * time.Second)
		equal(t, "remaining", remaining(t, f), 100)
	})
}
