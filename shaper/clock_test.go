package shaper

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestWindowsKeepToUnixTimeAfterASuspend(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, err := NewLimiter(Limit{Count: 1, Period: time.Hour, Algorithm: FixedWindow})
		if err != nil {
			t.Fatal(err)
		}
		c, suspended := l.clock, time.Duration(0)
		c.atStart, c.suspended = 0, func() time.Duration { return suspended }
		l.Allow()
		suspended = 50 * time.Minute // the monotonic clock misses this
		time.Sleep(time.Minute)
		if got := l.Next(1); got != 9*time.Minute {
			t.Errorf("the window ends in %v, want 9m", got)
		}
	})
}
