package lease

import (
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/throttle/throttle/shaper/internal/algorithm"
	"github.com/throttle/throttle/shaper/internal/limit"
)

func TestWhatIsReportedAgreesWithTheDecision(t *testing.T) {
	for _, text := range []string{"100/s,token", "100/s,leaky", "100/s,fixed", "100/s,sliding", "100/s,rolling", "3000/s,token,burst=30"} {
		bubble(t, text, func(t *testing.T) {
			f := newStore()
			var group sync.WaitGroup
			for seed := range uint64(2) {
				p, random, one := sharingKeys(t, f, text), rand.New(rand.NewPCG(seed, 0)), limit.InAll(1)
				group.Go(func() {
					for i := 0; i < 4000 && !t.Failed(); i++ {
						p.locked(func() {
							s := p.Key("a", nil)
							now := s.Fetch(t.Context(), one, clock())
							fits := s.Estimate(now).Room(algorithm.NoWait, now, now).Units > 0
							ok := algorithm.Admit(s, one, algorithm.NoWait, now, now) <= now
							equal(t, "the estimate has room", fits, ok)
							if room, wait, _ := s.Balance(1, now); !ok && (room > 0 || wait <= 0) {
								t.Errorf("refused, with %d remaining and %v to wait", room, wait)
							}
						})
						time.Sleep(time.Duration(random.Int64N(int64(ms))))
					}
				})
			}
			group.Wait()
		})
	}
}

func TestBalanceTellsTheTimeToRest(t *testing.T) {
	bubble(t, "", func(t *testing.T) {
		p := sharing(t, newStore(), "6/min,token")
		p.allow(p.Main(), 2)
		p.locked(func() {
			_, _, untilWhole := p.Main().Balance(0, clock())
			equal(t, "until whole", untilWhole.Round(10*ms), 20*time.Second)
		})
	})
}

func TestAStallReachesTheLedgerBeforeMoreIsSpent(t *testing.T) {
	for name, before := range map[string]func(*process, *fakeStore){
		"with a lease in hand": func(p *process, _ *fakeStore) { p.spend(p.Main(), 30) },
		"with one on its way": func(p *process, _ *fakeStore) {
			p.locked(func() { p.Main().Due(limit.InAll(1), algorithm.Wait, clock(), clock()) })
		},
	} {
		bubble(t, name, func(t *testing.T) {
			f := newStore()
			p := sharing(t, f, "10000/min,fixed")
			p.allow(p.Main(), 10000)
			time.Sleep(time.Minute)
			before(p, f)
			p.locked(func() {
				for _, unread := range []int64{10, 10000, 5000} {
					p.Main().Redate(limit.InAll(unread), clock()-time.Minute, clock())
				}
			})
			equal(t, "passed at once", p.allow(p.Main(), 1), false)
			time.Sleep(time.Second)
			equal(t, "remaining", remaining(t, f), 0)
		})
	}
}

func TestAStallOutlastsAnOutage(t *testing.T) {
	bubble(t, "", func(t *testing.T) {
		f := newStore()
		p := sharing(t, f, "10/min,fixed")
		f.with(func() { f.reject = 2 })
		p.locked(func() { p.Main().Redate(limit.InAll(7), clock()-time.Minute, clock()) })
		time.Sleep(time.Second)
		equal(t, "remaining", remaining(t, f), 3)
	})
}

func TestAQuestionCostsAWaiterNeitherItsLeaseNorItsClaim(t *testing.T) {
	bubble(t, "", func(t *testing.T) {
		f := newStore()
		p := sharing(t, f, "5/h")
		p.allow(p.Main(), 3)
		go p.wait(t.Context(), p.Main(), 5)
		time.Sleep(time.Second)
		p.locked(func() {
			equal(t, "Reread", p.Main().Reread(t.Context()), nil)
			equal(t, "there is a claim", p.Main().seen.claim != claim{}, true)
		})

		p = sharing(t, newStore(), "10000/h")
		p.spend(p.Main(), 30)
		p.locked(func() {
			equal(t, "Reread", p.Main().Reread(t.Context()), nil)
			equal(t, "there is a lease", p.Main().lease.hasLeftover(), true)
		})
	})
}

func TestAFloodMakesFewRoundTrips(t *testing.T) {
	for _, text := range []string{"20000/s,token,burst=200", "20000/s,sliding"} {
		bubble(t, text, func(t *testing.T) {
			f := newStore()
			p := sharing(t, f, text)
			for start := time.Now(); time.Since(start) < 2*time.Second; time.Sleep(ms / 10) {
				p.spend(p.Main(), 10)
			}
			f.with(func() { between(t, "round trips", f.trips, 200, 1200) })
		})
	}
}
