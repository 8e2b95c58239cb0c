package lease

import (
	"fmt"
	"maps"
	"testing"
	"time"

	"github.com/throttle/throttle/shaper/internal/limit"
	"github.com/throttle/throttle/shaper/store"
)

func TestALeftoverGoesBackOnceThoughItsReplyIsLost(t *testing.T) {
	for name, resends := range map[string]bool{"with an error": false, "and sent again": true} {
		bubble(t, name, func(t *testing.T) {
			f := newStore()
			p := sharing(t, f, "10000/year,fixed")
			equal(t, "passed", p.spend(p.Main(), 30), 30)
			p.locked(func() { equal(t, "there is a leftover", p.Main().lease.hasLeftover(), true) })
			f.with(func() { f.lose, f.resends = 1, resends })
			time.Sleep(time.Second)
			equal(t, "remaining", remaining(t, f), 9970)
		})
	}
}

func TestOneBrokenConnectionIsNoOutage(t *testing.T) {
	bubble(t, "", func(t *testing.T) {
		f := newStore()
		p := sharing(t, f, "5/h")
		f.with(func() { f.reject = 1 })
		equal(t, "passed", p.spend(p.Main(), 9), 5)
		equal(t, "notices", p.noticeCount(), 0)
	})
}

func TestWritesThatAReplicaMissedArePutBack(t *testing.T) {
	bubble(t, "", func(t *testing.T) {
		f := newStore()
		p := sharing(t, f, "5/h")
		var replica map[string]store.Reply
		f.with(func() { replica = maps.Clone(f.records) })
		p.allow(p.Main(), 4)
		f.with(func() { f.dead = []string{store.Main} })
		time.Sleep(2 * time.Second)
		f.with(func() { f.dead, f.records = nil, replica })
		time.Sleep(time.Second)
		equal(t, "remaining", remaining(t, f), 1)
	})
}

func TestASilentStoreFailsAnEdit(t *testing.T) {
	bubble(t, "", func(t *testing.T) {
		f := newStore()
		p := sharing(t, f, "5/h")
		f.with(func() { f.silent = true })
		p.locked(func() { equal(t, "it failed", p.Main().Update(t.Context(), propose("9/h")) != nil, true) })
	})
}

func TestARefusalOfAKeyEndsWhenAnotherProcessHandsCreditBack(t *testing.T) {
	bubble(t, "", func(t *testing.T) {
		f := newStore()
		holder, other := sharingKeys(t, f, "100/h"), sharingKeys(t, f, "100/h")
		holder.locked(func() {
			holder.Key("a", nil).Expect(limit.InAll(1))
			holder.Key("a", nil).Expect(limit.InAll(99))
			holder.FetchExpected(clock())
		})
		equal(t, "while it is lent", other.allow(other.key("a", nil), 1), false)
		time.Sleep(time.Second)
		equal(t, "afterwards", other.allow(other.key("a", nil), 1), true)
	})
}

func TestALostReplyChargesOnce(t *testing.T) {
	for _, text := range []string{"1/day,fixed", "1/day,rolling", "1/day,sliding", "1/day,token", "1/day,leaky"} {
		bubble(t, text, func(t *testing.T) {
			f := newStore()
			f.lose = 1
			take := newProcess(t, Config{Store: f, Limits: propose(text)})
			equal(t, "passed", take.spend(take.Main(), 2), 1)

			keyed := sharingKeys(t, f, text)
			f.with(func() { f.lose = 1 })
			equal(t, "passed of a key", keyed.spend(keyed.key("a", nil), 2), 1)
		})
	}
}

func TestALostReplyChargesOnceThoughOthersWriteMeanwhile(t *testing.T) {
	for name, resends := range map[string]bool{"with an error": false, "and sent again": true} {
		bubble(t, name, func(t *testing.T) {
			f := newStore()
			p, other := sharing(t, f, "9/h"), sharing(t, f, "9/h")
			f.with(func() { f.lose, f.resends, f.afterLoss = 1, resends, func() { other.spend(other.Main(), 3) } })
			equal(t, "passed", p.allow(p.Main(), 1), true)
			equal(t, "remaining", remaining(t, f), 5)
		})
	}
}

func TestAWriteThatFailedIsNotRefunded(t *testing.T) {
	bubble(t, "", func(t *testing.T) {
		f := newStore()
		p := sharing(t, f, "9/h")
		p.allow(p.Main(), 4)
		f.with(func() { f.reject = 1 })
		equal(t, "passed", p.allow(p.Main(), 2), true)
		equal(t, "remaining", remaining(t, f), 3)
	})
}

func TestWhatAnOutageLeftChargedGoesBack(t *testing.T) {
	bubble(t, "", func(t *testing.T) {
		f := newStore()
		p := sharing(t, f, "9/h")
		f.with(func() { f.lose = 4 })
		equal(t, "passed", p.allow(p.Main(), 2), false)
		time.Sleep(time.Second)
		equal(t, "remaining", remaining(t, f), 9)
	})
}

func TestALostLedgerGetsTheMostThatAnyProcessKnew(t *testing.T) {
	for name, set := range map[string]func(*process) *Set{
		"main": (*process).Main,
		"key":  func(p *process) *Set { return p.key("a", nil) },
	} {
		// The processes look at the store in turn, so the wait decides which finds the loss.
		for wait := 100 * ms; wait < watchInterval; wait += 200 * ms {
			bubble(t, name, func(t *testing.T) {
				f := newStore()
				config := Config{Store: f, Limits: propose("300/h"), KeyLimits: propose("300/h")}
				early := joined(t, config)
				early.spend(set(early), 10)
				time.Sleep(300 * ms)
				late := joined(t, config)
				late.spend(set(late), 250)
				time.Sleep(wait)
				f.with(func() { clear(f.records) })
				time.Sleep(5 * time.Second)

				revision := f.latestRevision()
				time.Sleep(time.Minute)
				equal(t, "revision once all is back", f.latestRevision(), revision)
				next := joined(t, config)
				equal(t, "left", next.spend(set(next), 300), 40)
			})
		}
	}
}

func TestABusyProcessNoticesALoss(t *testing.T) {
	bubble(t, "", func(t *testing.T) {
		f := newStore()
		config := Config{Store: f, Limits: propose("100/h"), KeyLimits: propose("100/h")}
		sets := func(p *process) []*Set { return []*Set{p.Main(), p.key("a", nil)} }
		spend := func(p *process, n int64) {
			for _, s := range sets(p) {
				p.allow(s, n)
			}
		}
		busy, idle := joined(t, config), joined(t, config)
		spend(busy, 5)
		spend(idle, 60)
		time.Sleep(20 * ms)
		f.with(func() { clear(f.records) })
		spend(busy, 1)
		time.Sleep(5 * time.Second)
		next := joined(t, config)
		for _, s := range sets(next) {
			equal(t, "left", next.spend(s, 100), 34)
		}
	})
}

func TestWhatHappensAroundALossIsKept(t *testing.T) {
	for _, isKey := range []bool{false, true} {
		for wait := 100 * ms; wait < watchInterval; wait += 200 * ms {
			for _, resets := range []bool{false, true} {
				bubble(t, fmt.Sprintf("key %v, after %v, reset %v", isKey, wait, resets), func(t *testing.T) {
					f := newStore()
					config := Config{Store: f, Limits: propose("100/h"), KeyLimits: propose("100/h")}
					spend := func(p *process, n int) int {
						if isKey {
							return p.spend(p.key("a", nil), n)
						}
						return p.spend(p.Main(), n)
					}
					early, late, left := joined(t, config), joined(t, config), 15
					spend(early, 5)
					time.Sleep(300 * ms)
					spend(late, 60)
					time.Sleep(wait)
					if resets {
						late.locked(func() { equal(t, "Reset", late.Main().Reset(t.Context()), nil) })
						spend(late, 30)
						left = 50
					}
					time.Sleep(50 * ms) // for the leases to go back
					f.with(func() { clear(f.records) })
					spend(joined(t, config), 20)
					time.Sleep(5 * time.Second)
					equal(t, "left", spend(joined(t, config), 100), left)
				})
			}
		}
	}
}

func TestAProcessThatKnowsOnlyOfAResetDoesNotHideALoss(t *testing.T) {
	bubble(t, "", func(t *testing.T) {
		f := newStore()
		early, late := sharingKeys(t, f, "100/h"), sharingKeys(t, f, "100/h")
		early.spend(early.key("a", nil), 5)
		late.locked(func() { equal(t, "Reset", late.Main().Reset(t.Context()), nil) })
		early.locked(func() { equal(t, "Reread", early.Main().Reread(t.Context()), nil) })
		late.spend(late.key("a", nil), 30)
		time.Sleep(300 * ms)
		f.with(func() { clear(f.records) })
		early.spend(early.key("b", nil), 1)
		time.Sleep(5 * time.Second)
		next := sharingKeys(t, f, "100/h")
		equal(t, "left", next.spend(next.key("a", nil), 100), 70)
	})
}

func TestWhatWasLostBeforeAResetIsNotPutBack(t *testing.T) {
	l := ledgerOf("100/h")
	l.source = l.asSource()
	lendAt(l, 60, l.timeAt(noon))
	known := l.clone()
	l.restored = noon + ms
	equal(t, "it lacks units", l.lacks(&known), true)
	l.refill(false, noon+2*ms)
	equal(t, "after a reset", l.lacks(&known), false)
}
