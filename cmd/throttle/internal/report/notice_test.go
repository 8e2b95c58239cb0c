package report

import "testing"

func TestQueuedNoticesDoNotWaitForStderr(t *testing.T) {
	stderr.Lock() // as a stalled write does
	var printed lineCounter
	before := stderr.Writer
	stderr.Writer = &printed
	defer func() { stderr.Writer = before }()
	flush := QueueNotices()
	const sent = 1000
	for range sent {
		Notice("trouble")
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
