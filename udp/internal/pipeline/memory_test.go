package pipeline

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/throttle/throttle/shaper"
	"github.com/throttle/throttle/shaper/driver"
)

func TestDirectionsShareOneBound(t *testing.T) {
	var queueing Config
	queueing.Rules.Limits = []shaper.Limit{{Count: 1, Period: time.Second}}
	queueing.Rules.MaxDelay = time.Minute
	flood := slices.Repeat([]string{string(make([]byte, 1<<16-256))}, 1100)
	for name, config := range map[string]Config{"queue": queueing, "link": delayed(time.Minute)} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				requests, replies := newTrial(t, config), newTrial(t, config)
				ShareMemory(requests.Pipeline, replies.Pipeline)
				requests.offer(0, flood...)
				replies.offer(0, flood...)
				first, second := requests.Stats().Queued.Bytes, replies.Stats().Queued.Bytes
				if second < reservedMemory*9/10 || first+second > driver.QueueMemory+reservedMemory {
					t.Errorf("requests hold %d bytes, and replies %d", first, second)
				}

				time.Sleep(time.Hour)
				if left := requests.memory.takenByOpposite() + replies.memory.takenByOpposite(); left != 0 {
					t.Errorf("with nothing waiting, %d bytes count as held", left)
				}
				replies.offer(0, flood...)
				if held := replies.Stats().Queued.Bytes; held < 47<<20 {
					t.Errorf("alone, replies hold %d bytes", held)
				}
			})
		})
	}
}
