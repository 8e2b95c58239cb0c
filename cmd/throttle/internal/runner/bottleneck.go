package runner

import "time"

const (
	// promptStart is how soon a start must follow an end to have been waiting
	// for that end, and not for the limit or the input.
	promptStart = 2 * time.Millisecond
	// These keep a short run, or one slow command, from counting.
	minJobWait  = time.Second
	minJobWaits = 3
)

// A bottleneck finds out whether the number of jobs, and not the limit, sets the pace.
type bottleneck struct {
	first     time.Time     // of the first start
	fullSince time.Time     // when the last job slot was taken; zero while one is free
	freedAt   time.Time     // when a slot last became free, after all were taken
	fullFor   time.Duration // how long they had all been taken then
	waited    time.Duration // by lines that only lacked a slot
	waits     int           // how many lines did
	reported  bool
}

func (b *bottleneck) ended(now time.Time) {
	if !b.fullSince.IsZero() {
		b.freedAt = now
		b.fullFor = now.Sub(b.fullSince)
		b.fullSince = time.Time{}
	}
}

// started reports true once, when lines have waited for a slot for most of the run.
func (b *bottleneck) started(now time.Time, full bool) bool {
	if b.first.IsZero() {
		b.first = now
	}
	if b.fullFor > 0 && now.Sub(b.freedAt) < promptStart {
		b.waits++
		b.waited += b.fullFor
	}
	b.fullFor = 0
	if full {
		b.fullSince = now
	}
	if b.reported || b.waits < minJobWaits || b.waited < minJobWait || b.waited < now.Sub(b.first)/2 {
		return false
	}
	b.reported = true
	return true
}
