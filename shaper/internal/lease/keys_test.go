package lease

import (
	"errors"
	"testing"
	"time"

	"github.com/throttle/throttle/shaper/store"
)

func TestAKeyKeepsWhatItSpentUnderOtherLimits(t *testing.T) {
	bubble(t, "", func(t *testing.T) {
		p := sharingKeys(t, newStore(), "5/h")
		equal(t, "at first", p.spend(p.key("a", nil), 9), 5)
		equal(t, "raised", p.spend(p.key("a", propose("8/h")), 9), 3)
		equal(t, "back again", p.spend(p.key("a", nil), 9), 0)
		time.Sleep(10 * time.Minute)
		equal(t, "raised later", p.spend(p.key("a", propose("10/h")), 9), 2)
	})
}

func TestALeaseEndsWithItsKeysLimits(t *testing.T) {
	bubble(t, "", func(t *testing.T) {
		p := sharingKeys(t, newStore(), "10000/h")
		p.spend(p.key("a", nil), 30)
		equal(t, "passed", p.spend(p.key("a", propose("32/h")), 9), 2)
	})
}

func TestProcessesThatDisagreeGiveNoFreshQuota(t *testing.T) {
	for _, other := range []string{"3/s", "3/s,token", "3/min,fixed", "5/h,token"} {
		bubble(t, other, func(t *testing.T) {
			f, own := newStore(), propose(other)
			unaware, told := sharingKeys(t, f, "20/h"), sharingKeys(t, f, "20/h")
			equal(t, "at first", unaware.spend(unaware.key("a", nil), 20), 20)
			for range 10 {
				told.spend(told.key("a", own), 9)
				time.Sleep(2 * time.Second)
				equal(t, "under the old limit", unaware.spend(unaware.key("a", nil), 9), 0)
			}
		})
	}
}

func TestProcessesThatDisagreeCountEachOthersUnits(t *testing.T) {
	bubble(t, "", func(t *testing.T) {
		f, own := newStore(), propose("3/s")
		unaware, told := sharingKeys(t, f, "20/h"), sharingKeys(t, f, "20/h")
		unaware.allow(unaware.key("a", nil), 1)
		passed := 1
		for range 4 {
			passed += told.spend(told.key("a", own), 9)
			time.Sleep(2 * time.Second)
		}
		equal(t, "under the new limit", passed, 12)
		equal(t, "left of the old", unaware.spend(unaware.key("a", nil), 20), 8)
	})
}

func TestUpdateKeysIsHowADeployChangesTheLimit(t *testing.T) {
	bubble(t, "", func(t *testing.T) {
		f := newStore()
		old, other := sharingKeys(t, f, "5/day"), sharingKeys(t, f, "5/day")
		equal(t, "at first", other.spend(other.key("a", nil), 9), 5)
		early := newProcess(t, Config{Store: f, KeyLimits: propose("8/day")})
		early.locked(func() { equal(t, "a conflict", errors.As(early.Main().Join(), new(*ConflictError)), true) })

		old.locked(func() { equal(t, "UpdateKeys", old.UpdateKeys(t.Context(), propose("8/day")), nil) })
		next := sharingKeys(t, f, "8/day")
		equal(t, "the new process", next.spend(next.key("a", nil), 2), 2)
		time.Sleep(poll)
		equal(t, "one that ran before", other.spend(other.key("a", nil), 9), 1)
		restarted := sharingKeys(t, f, "5/day")
		equal(t, "one with the old limit", restarted.spend(restarted.key("b", nil), 9), 8)
	})
}

func TestRefillOverrulesTheLimitsOfKeys(t *testing.T) {
	bubble(t, "", func(t *testing.T) {
		f := newStore()
		running := sharingKeys(t, f, "5/day")
		running.spend(running.key("a", nil), 9)
		operator := newProcess(t, Config{Store: f, Limits: propose("8/day")})
		operator.locked(func() { equal(t, "Refill", operator.Main().Refill(t.Context()), nil) })
		time.Sleep(poll)
		equal(t, "a running process", running.spend(running.key("a", nil), 9), 8)
		for _, text := range []string{"8/day", "5/day"} {
			p := sharingKeys(t, f, text)
			equal(t, "a newcomer with "+text, p.spend(p.key(text, nil), 9), 8)
		}
	})
}

func TestAForgottenSetAndItsSuccessorGoInSeparateBatches(t *testing.T) {
	bubble(t, "", func(t *testing.T) {
		p := sharingKeys(t, newStore(), "5/h")
		p.locked(func() {
			forgotten := p.Key("a", nil)
			p.sweepKeys()
			successor := p.Key("a", nil)
			equal(t, "the same batch", forgotten.enqueue().batch == successor.enqueue().batch, false)
		})
	})
}

func TestAKeysFormerLimitsAreSoonForgotten(t *testing.T) {
	bubble(t, "", func(t *testing.T) {
		p, own := sharingKeys(t, newStore(), "5/h"), propose("9/h")
		p.allow(p.key("a", nil), 1)
		p.allow(p.key("a", own), 1)
		time.Sleep(formerTime + time.Second)
		p.allow(p.key("a", own), 1)
		p.locked(func() { equal(t, "former", p.Key("a", own).seen.former, nil) })
	})
}

func TestAKeysLimitsCanChangeWhileTheStoreIsAway(t *testing.T) {
	bubble(t, "", func(t *testing.T) {
		f := newStore()
		f.dead = []string{store.Main}
		p := joined(t, Config{Store: f, KeyLimits: propose("5/h"), Fallback: propose("50/h").rules.Limits, Limits: propose("99/h")})
		equal(t, "at first", p.spend(p.key("a", nil), 9), 5)
		equal(t, "raised", p.spend(p.key("a", propose("8/h")), 9), 3)
	})
}

func TestAnIdleKeyTakesNewLimitsAtOnce(t *testing.T) {
	longer := propose("5/h")
	for name, change := range map[string]func(*process) (own *Proposal){
		"those of all keys": func(p *process) *Proposal {
			p.locked(func() { equal(p.t, "UpdateKeys", p.UpdateKeys(p.t.Context(), longer), nil) })
			return nil
		},
		"its own": func(p *process) *Proposal {
			p.key("a", longer)
			return longer
		},
	} {
		bubble(t, name, func(t *testing.T) {
			f := newStore()
			p, other := sharingKeys(t, f, "5/min"), sharingKeys(t, f, "5/min")
			equal(t, "at first", p.spend(p.key("a", nil), 9), 5)
			own := change(p)
			time.Sleep(5 * time.Minute)
			equal(t, "once the old limit would have refilled", other.spend(other.key("a", own), 9), 0)
		})
	}
}

func TestChangingAKeysLimitsToAndFroCostsItNothing(t *testing.T) {
	for _, processes := range []int{1, 2} {
		bubble(t, "", func(t *testing.T) {
			f, plans := newStore(), []*Proposal{nil, propose("7001/h")}
			var all []*process
			for range processes {
				all = append(all, sharingKeys(t, f, "7000/h"))
			}
			passed := 0
			for i := range 40 {
				p := all[i%processes]
				passed += p.spend(p.key("a", plans[i%2]), 30)
			}
			time.Sleep(time.Second)
			equal(t, "passed", passed+all[0].spend(all[0].key("a", nil), 7000), 7000)
		})
	}
}
