package shaper_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/throttle/throttle/shaper"
	"github.com/throttle/throttle/shaper/store"
)

func TestALargeCostIsNotStarved(t *testing.T) {
	for _, limit := range []string{"20/s,token", "20/s,sliding"} {
		bubble(t, limit, func(t *testing.T) {
			m := &memory{roundTrip: ms / 5}
			small, large := sharedLimiter(t, m, limit), sharedLimiter(t, m, limit)
			ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
			defer cancel()
			go func() {
				for small.Wait(ctx, 1) == nil {
					continue
				}
			}()
			time.Sleep(2 * time.Second)
			equal(t, "error", large.Wait(ctx, 10), nil)
		})
	}
}

func TestAClaimEndsWithItsProcess(t *testing.T) {
	bubble(t, "", func(t *testing.T) {
		m := &memory{roundTrip: ms / 5}
		large := sharedLimiter(t, m, "5/h")
		large.AllowN(3)
		equal(t, "error", large.Wait(cancelAfter(t, time.Second), 5), context.Canceled)
		equal(t, "error", large.Close(), nil)
		equal(t, "what remains is free", takeOnce(m, "5/h", 2), true)
	})
}

func TestAnIdleProcessHearsOfAChange(t *testing.T) {
	bubble(t, "", func(t *testing.T) {
		m := &memory{roundTrip: ms / 5}
		idle := sharedLimiter(t, m, "1000/s,rolling")
		equal(t, "error", sharedLimiter(t, m, "1000/s").Update(limits("5/s")...), nil)
		time.Sleep(time.Hour)
		idle.Allow()
		shows(t, "limits", idle.Limits(), "[5/s,rolling,slots=20]")
	})
}

func TestAnEmptyStartHappensOnce(t *testing.T) {
	bubble(t, "", func(t *testing.T) {
		config := sharing(&memory{roundTrip: ms / 5}, "2/s")
		config.StartEmpty = true
		for _, want := range []bool{false, true, true} {
			l := must(shaper.NewLimiterFrom(config))
			equal(t, "allowed", l.Allow(), want)
			equal(t, "error", l.Close(), nil)
			time.Sleep(time.Minute)
		}
	})
}

func TestAnIdleProcessRestoresALostStore(t *testing.T) {
	bubble(t, "", func(t *testing.T) {
		m := &memory{roundTrip: ms / 5}
		l := sharedLimiter(t, m, "5/h")
		l.AllowN(5)
		m.crash()
		m.recover()
		time.Sleep(time.Second)
		equal(t, "allowed", l.Allow(), false)
	})
}

func TestAConflictEndsAfterTheClockStepsBack(t *testing.T) {
	bubble(t, "", func(t *testing.T) {
		m := &memory{roundTrip: ms / 5, ahead: 24 * time.Hour}
		takeOnce(m, "1/s", 1)
		m.with(func() { m.ahead = 0 })
		_, err := shaper.NewLimiterFrom(sharing(m, "5/s"))
		equal(t, "refused", errors.As(err, new(*shaper.ConflictError)), true)
		time.Sleep(1500 * ms)
		equal(t, "allowed", takeOnce(m, "5/s", 1), true)
	})
}

func TestLimitsThatAProcessCannotUseAreRefused(t *testing.T) {
	bubble(t, "", func(t *testing.T) {
		config := sharing(&memory{roundTrip: ms / 5}, "5/s")
		config.Sharing.Accept = func([]shaper.Limit) error { return errors.New("no") }
		_, err := shaper.NewLimiterFrom(config)
		equal(t, "unusable", errors.Is(err, store.ErrUnusable), true)
	})
}
