package shaper_test

import (
	"context"
	"errors"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/throttle/throttle/shaper"
)

func TestProcessesThatCannotWaitGetTheirShare(t *testing.T) {
	for waiters := range 2 {
		bubble(t, strconv.Itoa(waiters)+" waiting", func(t *testing.T) {
			m := &memory{roundTrip: ms / 5}
			ctx := cancelAfter(t, time.Second)
			var group sync.WaitGroup
			for i := range 3 {
				l := sharedLimiter(t, m, "2000/s,token,burst=20")
				group.Go(func() {
					passed := 0
					for ; ctx.Err() == nil; time.Sleep(ms / 20) {
						if i < waiters && l.Wait(ctx, 1) == nil || i >= waiters && l.Allow() {
							passed++
						}
					}
					between(t, "one's share", passed, 550, 800)
				})
			}
			group.Wait()
		})
	}
}

func TestKeysLeaseNothingWhileTheTotalIsSpent(t *testing.T) {
	bubble(t, "", func(t *testing.T) {
		m := &memory{roundTrip: ms / 5}
		config := sharing(m, "5/h")
		config.Total = limits("10/h")
		r := keyedRig(t, config)
		calls, _ := m.during(func() {
			for _, p := range rounds(100, 5) {
				r.Handle(p)
			}
		})
		equal(t, "forwarded", len(r.forwarded), 10)
		between(t, "round trips", calls, 10, 40)
	})
}

func TestLeasesThatWillRunOutInABatchAreRenewedTogether(t *testing.T) {
	bubble(t, "", func(t *testing.T) {
		m, random := &memory{roundTrip: ms / 5}, seeded(1)
		r := keyedRig(t, sharing(m, "100000/s"))
		calls, _ := m.during(func() {
			for range 40 {
				batch := make([]packet, 1000)
				for i := range batch {
					batch[i].key = strconv.Itoa(random.IntN(100))
				}
				r.HandleBatch(batch)
			}
		})
		equal(t, "forwarded", len(r.forwarded), 40_000)
		between(t, "round trips", calls, 1, 160)
	})
}

func TestWaitersThatGiveUpLeaveTheLine(t *testing.T) {
	bubble(t, "", func(t *testing.T) {
		config := sharing(new(memory), "1/min")
		taken(config, 0)
		for range 5 {
			_, _, err := shaper.Take(cancelAfter(t, time.Second), config, one, func(shaper.Quota) time.Duration { return shaper.Never })
			equal(t, "error", errors.Is(err, context.Canceled), true)
		}
		equal(t, "the line", peek(config).Line, 0)
	})
}

func TestACrowdThatComesAtOnceThinsOut(t *testing.T) {
	bubble(t, "", func(t *testing.T) {
		m := &memory{roundTrip: ms / 5}
		var group sync.WaitGroup
		calls, _ := m.during(func() {
			for range 200 {
				group.Go(func() { equal(t, "taken", taken(sharing(m, "1000/h"), time.Hour), true) })
			}
			group.Wait()
		})
		between(t, "round trips", calls, 200, 6000)
	})
}

// On the real clock, a lease can arrive while a caller waits for the lock.
func TestCallersOfASharedKeyAreNotRefusedUnderItsLimit(t *testing.T) {
	k := sharedKeyed(t, new(memory), "1000000/s")
	var refused atomic.Int64
	var callers sync.WaitGroup
	for range 16 {
		callers.Go(func() {
			for i := range 5000 {
				if !k.Allow(strconv.Itoa(i % 20)).OK {
					refused.Add(1)
				}
			}
		})
	}
	callers.Wait()
	equal(t, "refused", refused.Load(), 0)
}

// While a caller fetches the lease for its key, others spend the one for the total, and the other way round.
func TestCallersAreNotDroppedBetweenTwoLeases(t *testing.T) {
	bubble(t, "", func(t *testing.T) {
		config := sharing(&memory{roundTrip: ms}, "1000000/s")
		config.Total = limits("10000000/s")
		r := keyedRig(t, config)
		var callers sync.WaitGroup
		for caller := range 64 {
			callers.Go(func() {
				for i := range 200 {
					r.Handle(packet{key: strconv.Itoa((caller + i) % 4)})
				}
			})
		}
		callers.Wait()
		equal(t, "dropped", r.Stats().Dropped.Units, 0)
	})
}
