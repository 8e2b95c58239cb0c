package shaper_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/throttle/throttle/shaper"
	"github.com/throttle/throttle/shaper/driver"
)

func TestCloseWaitKeepsDropsBehindASlowWrite(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var order []int
		hooks := shaper.Hooks[int]{
			Key: func(int) []byte { return nil },
			Forward: func(n int) {
				time.Sleep(2 * time.Second)
				order = append(order, n)
			},
			Drop: func(n int, _ shaper.Reason) { order = append(order, n) },
		}
		options := driver.Options[int]{Async: true, CloseWait: time.Minute}
		d := must(driver.New(shaper.Config{Limits: limits("1/s"), Block: true}, hooks, options))
		d.HandleBatch([]int{1, 2, 3})
		equal(t, "error", d.Close(), nil)
		shows(t, "order", order, "[1 2 3]")
	})
}
