package signals

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestOnlyAFinishingStepOutlastsTheGrace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		second = t.Context() // a channel that is made in one bubble cannot be used in the next
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		slow := func() error {
			time.Sleep(10 * grace)
			return nil
		}
		var finishing atomic.Bool
		if UnlessStuck(ctx, &finishing, slow) == nil {
			t.Error("a stuck step was waited for")
		}
		finishing.Store(true)
		if err := UnlessStuck(ctx, &finishing, slow); err != nil {
			t.Errorf("a finishing step was cut short: %v", err)
		}
	})
}
