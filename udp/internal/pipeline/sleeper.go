package pipeline

import (
	"context"
	"time"
)

type sleeper struct {
	woken chan struct{}
	timer *time.Timer
}

func newSleeper() *sleeper { return &sleeper{make(chan struct{}, 1), time.NewTimer(time.Hour)} }

func (s *sleeper) Wake() {
	select {
	case s.woken <- struct{}{}:
	default:
	}
}

func (s *sleeper) Sleep(_ context.Context, d time.Duration) {
	s.timer.Reset(d)
	select {
	case <-s.timer.C:
	case <-s.woken:
	}
}

func (s *sleeper) Close() { s.timer.Stop() }
