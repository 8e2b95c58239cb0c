package linerate

import "time"

// A paceCheck tells a live stream from a backlog, by how the log's clock
// compares with the real one over a second or more.
type paceCheck struct {
	since, logSince time.Time
	wasLive         bool
}

func (c *paceCheck) hasStarted() bool { return !c.since.IsZero() }

// measure takes the log's latest time.
func (c *paceCheck) measure(latest time.Time) {
	elapsed := time.Since(c.since)
	if elapsed < time.Second {
		return
	}
	if c.hasStarted() && !c.hasOutrun(latest) && latest.Sub(c.logSince) >= elapsed/2 {
		c.wasLive = true
	}
	c.since, c.logSince = time.Now(), latest
}

// hasOutrun reports whether the log has lately run faster than a live one could.
// Twice the pace, and two seconds, allow for uneven delivery and for times in whole seconds.
func (c *paceCheck) hasOutrun(latest time.Time) bool {
	return latest.Sub(c.logSince) > 2*time.Since(c.since)+2*time.Second
}
