package shaper_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"reflect"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/throttle/throttle/shaper"
)

func errorOf[T any](_ T, err error) error { return err }

func TestWhatWouldBeIgnoredIsRefused(t *testing.T) {
	one, nothing := limits("1/s"), func(string) {}
	plain := shaper.Hooks[string]{Forward: nothing}
	keyed := shaper.Hooks[string]{Forward: nothing, Key: func(s string) []byte { return []byte(s) }}
	for hint, errs := range map[string][]error{
		"needs Hooks.Cost": {
			errorOf(shaper.New(shaper.Config{Limits: limits("1kB/s")}, plain)),
			errorOf(shaper.New(shaper.Config{Limits: limits("9 tokens/s")}, plain)),
			errorOf(shaper.New(shaper.Config{Limits: one, Total: limits("1kB/s")}, keyed)),
			errorOf(shaper.New(shaper.Config{Limits: one, LimitsFor: map[string][]shaper.Limit{"a": limits("1kB/s")}}, keyed)),
			errorOf(shaper.New(shaper.Config{Limits: one, Queue: shaper.Cost{Bytes: 100}}, plain)),
			errorOf(shaper.NewTokenBucket(1, time.Second, nothing, nil, limits("1kB/s")[0])),
			must(shaper.New(shaper.Config{Limits: one}, plain)).Update(limits("1kB/s")...),
		},
		"of a Shaper": {
			errorOf(shaper.NewLimiterFrom(shaper.Config{Limits: one, Total: one})),
			errorOf(shaper.NewLimiterFrom(shaper.Config{Limits: one, Policy: shaper.Oldest})),
			errorOf(shaper.NewKeyedFrom(shaper.Config{Limits: one, Total: one})),
			errorOf(shaper.NewKeyed(one[0], shaper.Block())),
		},
		"keys": {
			errorOf(shaper.New(shaper.Config{Limits: one, MaxKeys: 5}, plain)),
			errorOf(shaper.New(shaper.Config{Limits: one, LimitsFor: map[string][]shaper.Limit{"a": one}}, plain)),
		},
		"burst": {
			errorOf(shaper.NewLimiter(one[0], shaper.Burst(0))),
			errorOf(shaper.NewLimiter(limits("1/s,burst=2")[0], shaper.Burst(3))),
			errorOf(shaper.NewLimiter(shaper.Unlimited(), shaper.Burst(3))),
			errorOf(shaper.NewFixedWindow(1000, time.Hour, nothing, nil, one[0], shaper.Burst(3))),
		},
		"CallerClock": {must(shaper.New(shaper.Config{Limits: one}, plain)).Advance(epoch)},
		"no option":   {errorOf(shaper.NewLimiter(one[0], nil))},
	} {
		for i, err := range errs {
			if err == nil || !strings.Contains(err.Error(), hint) {
				t.Errorf("case %d: got %v, want an error with %q", i, err, hint)
			}
		}
	}
}

func TestAQueueCopiesReusedBuffers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var got string
		s := must(shaper.NewLeakyBucket(10, time.Second, func(b json.RawMessage) { got += string(b) }, nil))
		buffer := make([]byte, 1)
		for _, buffer[0] = range []byte("abc") {
			s.Handle(buffer)
		}
		equal(t, "error", s.Drain(t.Context()), nil)
		equal(t, "forwarded", got, "abc")
	})
}

func TestAShortConstructorDescribesItsOwnLimit(t *testing.T) {
	tenPerSecond, nothing := limits("10/s")[0], func(int) {}
	fixed := must(shaper.NewFixedWindow(1000, time.Hour, nothing, nil, tenPerSecond))
	shows(t, "fixed", fixed.Stats().Limits, "[1000/h,fixed 10/s,token,burst=10]")
	token := must(shaper.NewTokenBucket(1000, time.Hour, nothing, nil, tenPerSecond, shaper.Burst(50)))
	shows(t, "token", token.Stats().Limits, "[1000/h,token,burst=50 10/s,token,burst=10]")
}

func TestCloseFromEachDropIsHeldUpOnlyOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var r *rig
		r = newRig(shaper.Config{Limits: limits("1/h"), Queue: shaper.Cost{Units: 100}}, func(h *shaper.Hooks[packet]) {
			h.Drop = func(packet, shaper.Reason) { _ = r.Close() }
		})
		r.send(100, packet{})
		equal(t, "Close", r.Close(), nil)
		equal(t, "dropped", r.Stats().Dropped.Units, 99)
		equal(t, "took", time.Since(r.start), 500*ms)
		equal(t, "a later Close", r.Close(), nil)
	})
}

func TestASecondCloseWaitsForSlowDrops(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(shaper.Config{Limits: limits("1/h"), Queue: shaper.Cost{Units: 100}}, func(h *shaper.Hooks[packet]) {
			h.Drop = func(packet, shaper.Reason) { time.Sleep(110 * ms) }
		})
		r.send(31, packet{})
		go r.Close()
		synctest.Wait()
		equal(t, "Close", r.Close(), nil)
		equal(t, "took", time.Since(r.start), 30*110*ms)
	})
}

func TestDrainAndCloseWaitForForward(t *testing.T) {
	for _, options := range [][]shaper.Option{nil, {shaper.Block()}, {shaper.Queue(5)}} {
		for _, takes := range []time.Duration{100 * ms, time.Minute} {
			synctest.Test(t, func(t *testing.T) {
				s := must(shaper.NewTokenBucket(9, time.Second, time.Sleep, nil, options...))
				timed := func(end func() error) (time.Duration, bool) {
					go s.Handle(takes)
					synctest.Wait()
					start := time.Now()
					err := end()
					return time.Since(start), err == nil
				}
				took, ok := timed(func() error { return s.Drain(t.Context()) })
				shows(t, "Drain", []any{took, ok}, fmt.Sprint([]any{takes, true}))
				took, ok = timed(s.Close)
				shows(t, "Close", []any{took, ok}, fmt.Sprint([]any{min(takes, 500*ms), takes < 500*ms}))
				time.Sleep(takes)
			})
		}
	}
}

func TestARecoveredPanicLosesNoOtherUnit(t *testing.T) {
	for _, config := range []shaper.Config{{}, {Block: true}, {Queue: shaper.Cost{Units: 1}}} {
		for _, culprit := range []string{"forward", "drop", "flush"} {
			synctest.Test(t, func(t *testing.T) {
				called, armed := map[int]int{}, true
				trip := func(name string) {
					if armed && name == culprit {
						armed = false
						panic(name)
					}
				}
				config.Limits = limits("3/s,token")
				s := must(shaper.New(config, shaper.Hooks[int]{
					Forward: func(n int) { called[n]++; trip("forward") },
					Drop:    func(n int, _ shaper.Reason) { called[n]++; trip("drop") },
					Flush:   func() { trip("flush") },
				}))
				func() {
					defer func() { _ = recover() }()
					s.HandleBatch([]int{0, 1, 2, 3, 4, 5})
				}()
				time.Sleep(time.Minute)
				s.Handle(6)
				equal(t, "error", s.Drain(t.Context()), nil)
				shows(t, culprit, called, "map[0:1 1:1 2:1 3:1 4:1 5:1 6:1]")
				equal(t, "queued", s.Stats().Queued, shaper.Cost{})
				equal(t, "error", s.Close(), nil)
			})
		}
	}
}

func TestHandleAtWithoutTheCallersClock(t *testing.T) {
	r := newRig(shaper.Config{Limits: limits("1/min")})
	for id, at := range []time.Duration{0, time.Second, time.Minute} {
		r.HandleAt(epoch.Add(at), packet{id: id})
	}
	shows(t, "forwarded", ids(r.forwarded), "[0 2]")

	r = newRig(shaper.Config{Limits: limits("1/min"), Block: true})
	r.HandleAt(epoch, packet{})
	shows(t, "where units wait", r.Stats().DroppedBy, "map[clock:1]")
}

func TestNextNeverInvitesASpin(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, r := limiter("5/s"), newRig(shaper.Config{Limits: limits("5/s")})
		for _, wait := range []time.Duration{l.Next(6), l.Next(-1), r.Next(6)} {
			equal(t, "too large", wait, shaper.Never)
		}
		l.Allow()
		go func() { _ = l.Wait(t.Context(), 5) }()
		synctest.Wait()
		equal(t, "behind a waiter", l.Next(1), 400*ms)
		equal(t, "error", errors.Join(l.Close(), r.Close()), nil)
		equal(t, "closed", [2]time.Duration{l.Next(1), r.Next(1)}, [2]time.Duration{shaper.Never, shaper.Never})
	})
}

func TestWaitFailsAtOnceIfItWouldMissItsDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, start := limiter("10/s,leaky"), time.Now()
		ctx, cancel := context.WithTimeout(t.Context(), 350*ms)
		defer cancel()
		results := make([]string, 6)
		for i := range results {
			go func() {
				err := l.Wait(ctx, 1)
				results[i] = fmt.Sprint(time.Since(start), errors.Is(err, context.DeadlineExceeded))
			}()
			synctest.Wait()
		}
		time.Sleep(time.Second)
		synctest.Wait()
		shows(t, "when, and whether it failed", results, "[0s false 100ms false 200ms false 300ms false 0s true 0s true]")
		equal(t, "a failure spent nothing", l.Allow(), true)
	})
}

func TestUpdateKeepsWhatWasChosen(t *testing.T) {
	for _, c := range []struct {
		l    *shaper.Limiter
		to   []string
		want string
	}{
		{limiter("10/s", shaper.Burst(3)), []string{"20/s"}, "20/s,token,burst=3"},
		{limiter("10/s,burst=3"), []string{"20/s"}, "20/s,token,burst=3"},
		{limiter("10/s,burst=3"), []string{"20/s,token"}, "20/s,token,burst=3"},
		{limiter("10/s,burst=3"), []string{"unlimited", "20/s"}, "20/s,token,burst=3"},
		{limiter("10/s,burst=3"), []string{"9/s,burst=5", "20/s"}, "20/s,token,burst=5"},
		{limiter("10/s", shaper.Burst(3)), []string{"20/s,fixed"}, "20/s,fixed"},
		{limiter("10/s,rolling,slots=50"), []string{"20/s"}, "20/s,rolling,slots=50"},
		{limiter("10/s"), []string{"20/s"}, "20/s,token,burst=20"},
	} {
		for _, text := range c.to {
			equal(t, "error", c.l.Update(limits(text)...), nil)
		}
		shows(t, fmt.Sprint(c.to), c.l.Limits()[0], c.want)
	}
}

func TestAKeyedShaperAnswersForItsKeys(t *testing.T) {
	r := newRig(shaper.Config{Limits: limits("4/s"), Total: limits("100/s"), CallerClock: true}, byKey)
	a, b, unseen := packet{key: "a"}, packet{key: "b"}, packet{key: "c"}
	r.send(4, a)
	r.send(1, b)
	shows(t, "remaining", []int64{r.Remaining(), r.RemainingFor(a), r.RemainingFor(b), r.RemainingFor(unseen)}, "[0 0 3 4]")
	shows(t, "next", []time.Duration{r.Next(1), r.NextFor(a), r.NextFor(b)}, "[250ms 250ms 0s]")
}

func TestARememberedRefusalEndsWithItsCause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := limiter("1/h")
		for name, cure := range map[string]func(){
			"time":   func() { time.Sleep(time.Hour) },
			"Reset":  l.Reset,
			"Update": func() { _ = l.Update(shaper.Unlimited()) },
		} {
			equal(t, "error", l.Update(limits("1/h")...), nil)
			spend(l, time.Now())
			equal(t, "before "+name, [2]bool{l.Allow(), l.AllowN(0)}, [2]bool{false, true})
			cure()
			equal(t, "after "+name, l.Allow(), true)
		}
	})
}

func TestACostInBytesIsStillOneUnit(t *testing.T) {
	r := newRig(shaper.Config{Limits: limits("2/s", "1MB/s"), CallerClock: true}, func(h *shaper.Hooks[packet]) {
		h.Cost = func(p packet) shaper.Cost { return shaper.Cost{Bytes: p.size} }
	})
	r.send(3, packet{size: 100})
	r.send(1, packet{})
	shows(t, "forwarded", ids(r.forwarded), "[0 1 3]")
	shows(t, "dropped", r.Stats().DroppedBy, "map[rate:1]")
}

func TestTakeSpendsNothingOnceItsContextHasEnded(t *testing.T) {
	bubble(t, "", func(t *testing.T) {
		config, one := sharing(new(memory), "1/h"), shaper.Cost{Units: 1}
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		_, taken, err := shaper.Take(ctx, config, one, nil)
		equal(t, "cancelled", !taken && errors.Is(err, context.Canceled), true)
		for _, want := range []bool{true, false} { // a nil maxWait does not wait
			_, taken, err = shaper.Take(t.Context(), config, one, nil)
			equal(t, "taken", taken, want)
			equal(t, "error", err, nil)
		}
	})
}

func TestWaitsEndWithTheirContextOnASilentStore(t *testing.T) {
	bubble(t, "", func(t *testing.T) {
		m := &memory{roundTrip: ms}
		l, k := sharedLimiter(t, m, "1/h"), sharedKeyed(t, m, "1/h")
		l.Allow()
		k.Allow("a")
		time.Sleep(time.Second)
		m.with(func() { m.hung = true })
		for name, wait := range map[string]func(context.Context) error{
			"Limiter": func(ctx context.Context) error { return l.Wait(ctx, 1) },
			"Keyed":   func(ctx context.Context) error { return k.Wait(ctx, "a", 1) },
			"Take": func(ctx context.Context) error {
				_, _, err := shaper.Take(ctx, sharing(m, "1/h"), shaper.Cost{Units: 1}, nil)
				return err
			},
		} {
			ctx, cancel := context.WithTimeout(t.Context(), 30*ms)
			start := time.Now()
			equal(t, name+" timed out", errors.Is(wait(ctx), context.DeadlineExceeded), true)
			between(t, name+", ms", int(time.Since(start)/ms), 0, 50)
			cancel()
		}
		m.recover()
		time.Sleep(5 * time.Second) // for the store's calls to end
	})
}

func TestAQuestionAboutEveryKeyLetsUnitsPass(t *testing.T) {
	r := newRig(shaper.Config{Limits: limits("2/h")}, byKey)
	r.HandleBatch(rounds(5000, 1))
	// On one processor, the sender runs only if the question makes way for it.
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	for try := range 5 { // the scheduler now and then hands straight back
		go r.Handle(packet{key: strconv.Itoa(4999 - try)})
		if r.Remaining() == 0 {
			return
		}
		r.Reset()
		r.HandleBatch(rounds(5000, 1))
	}
	t.Error("no unit passed during the question")
}

// The types are aliases, whose fields go doc leaves out. So their comments list them.
func TestTheDocsListEveryField(t *testing.T) {
	source := string(must(os.ReadFile("limit.go"))) + string(must(os.ReadFile("take.go")))
	for _, typ := range []reflect.Type{reflect.TypeFor[shaper.Limit](), reflect.TypeFor[shaper.Cost](), reflect.TypeFor[shaper.Quota]()} {
		for field := range typ.Fields() {
			equal(t, typ.Name()+"."+field.Name+" is listed", strings.Contains(source, "//\t"+field.Name+" "), true)
		}
	}
}
