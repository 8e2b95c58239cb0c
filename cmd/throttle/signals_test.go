package main

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestOnlyAFinishingStepOutlastsTheGrace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		slow := func() error {
			time.Sleep(10 * stopGrace)
			return nil
		}
		var finishing atomic.Bool
		if unlessStuck(ctx, &finishing, slow) == nil {
			t.Error("a stuck step was waited for")
		}
		finishing.Store(true)
		if err := unlessStuck(ctx, &finishing, slow); err != nil {
			t.Errorf("a finishing step was cut short: %v", err)
		}
	})
}

func TestQueuedNoticesDoNotWaitForStderr(t *testing.T) {
	stderr.Lock() // as a stalled write does
	var printed lineCounter
	before := stderr.Writer
	stderr.Writer = &printed
	defer func() { stderr.Writer = before }()
	flush := queueNotices()
	const sent = 1000
	for range sent {
		notice("trouble")
	}
	stderr.Unlock()
	if flush(); printed == 0 || printed == sent {
		t.Errorf("%d of %d were printed", printed, sent)
	}
}

type lineCounter int

func (c *lineCounter) Write(line []byte) (int, error) {
	*c++
	return len(line), nil
}
