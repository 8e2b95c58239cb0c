// Package linerate copies lines, records or raw bytes from a reader to a
// writer at a limited rate. Every unit leaves through the callbacks of a
// [shaper.Shaper], and its bytes pass untouched.
//
// [Copy] does the plain job. A [Pipe] adds dropping, keys, exemptions, records
// and event time, and can be watched and changed while it runs.
package linerate

import (
	"errors"
	"io"
	"math"
	"slices"
	"time"

	"github.com/throttle/throttle/linerate/selector"
	"github.com/throttle/throttle/shaper"
)

// Defaults of a [Config].
const (
	DefaultMaxLine   = 64 << 20
	DefaultTimeSlack = time.Minute
)

// Unit is what a [Pipe] never cuts.
type Unit uint8

const (
	// Auto is Bytes if only bytes are limited and nothing else in the Config
	// concerns lines or drops, and otherwise Lines. It follows the limits
	// when they are updated.
	Auto Unit = iota
	// Lines are whole lines or records. Their byte cost includes the delimiter.
	Lines
	// Bytes lets the stream be cut anywhere. Each byte counts as a unit.
	Bytes
)

// Config describes a [Pipe]. Only Shaping.Limits is required.
//
// A line or record given to one of its functions includes its delimiter, and
// is valid only during the call.
type Config struct {
	// Shaping holds the limits, and the queue if the Pipe drops. The Pipe sets
	// its Block and CallerClock.
	Shaping shaper.Config
	// Drop drops the excess instead of slowing the input.
	Drop bool
	Unit Unit
	// Null ends lines in NUL instead of LF.
	Null bool
	// PacketSize makes a unit of every so many raw bytes; the last may be shorter.
	PacketSize int64
	// Unread is how many units may wait in the pipe to the reader, where the
	// output is a pipe and nothing is dropped. Zero means that, under a count or
	// token limit, none is judged while one has been unread for 50 ms.
	// See also [UnreadUnlimited].
	Unread int64
	// OnNoRead is called once, from any goroutine, if the Pipe has waited 5 s for
	// its reader's first read. That reader may be waiting for the Pipe to end.
	OnNoRead func()

	// Key gives each key limits of its own.
	Key func(unit []byte) []byte
	// Pass exempts a unit: it overtakes those that wait, and is not charged.
	Pass func(unit []byte) bool
	// RecordStart makes a unit of the lines from one that it matches to the next.
	// After 200 ms of silence a record is judged as far as it has come, and its
	// later lines share its fate.
	RecordStart func(line []byte) bool
	// MaxLine bounds a unit that has to be held whole; zero means
	// [DefaultMaxLine]. Lines that are only counted may have any length.
	MaxLine int64

	// Table makes a unit of each CSV row, quoted newlines included. The header,
	// all above it and empty rows pass uncounted.
	Table *selector.Table
	// Cost returns a unit's cost in tokens, for limits that count them. An error
	// stops the Pipe, unless the unit is blank or exempt.
	Cost func(unit []byte) (tokens int64, err error)

	// Time judges each unit by its own timestamp, at full speed, and each key
	// by its own clock. It needs Drop or Speed.
	// A unit without one takes the last seen, or passes uncharged if there is
	// none yet. A blank line shares the fate of the unit before it, uncharged.
	// Directives such as #Fields: pass uncharged. If over a fifth of the recent
	// units cannot be judged at their own time, the Pipe stops.
	Time func(unit []byte) (unixNanos int64, ok bool)
	// TimeSlack is how far out of order times may be. Zero means
	// [DefaultTimeSlack], and a negative value none.
	TimeSlack time.Duration
	// TimeSample, if set, is shown the first units before Time is, and any long
	// run of units in which Time found none. It is for timestamp.Parser's Sample.
	TimeSample func(units [][]byte)
	// OnTimeJump is told when time jumps back for good. The limits carry on.
	OnTimeJump func(from, to time.Time)
	// OnStrayTime is told of a time that is far from its neighbours', and of the one used instead.
	OnStrayTime func(stray, used time.Time)
	// OnUnsortedTime is told of a time that is behind more units than can be held for sorting.
	OnUnsortedTime func(late, judged time.Time)
	// OnUntimed is told of each line without a time, stack traces aside.
	OnUntimed func(line int64)
	// Speed, with Time and without Drop, replays the input at this many times
	// its own pace. Units that are out of order leave at once.
	Speed float64

	// Dropped receives the units that are dropped, as they came.
	Dropped io.Writer
	// OnDrop is told of them, from any goroutine. With Key it gets one unit at
	// a time; otherwise it may get several, or part of one.
	OnDrop func(units []byte, why shaper.Reason)
	// Summary writes a line to the output for each key that has lost units: one
	// period of the limit after the first loss, and at the end. It needs Drop.
	// With a queue, it calls Key from any goroutine.
	Summary Summary

	visit         func(at time.Time, unit []byte) // of Scan
	followsLimits bool                            // the limits in force say whether the input is cut into lines
}

// queues reports whether units wait in a queue, which drops when it is full.
func (c *Config) queues() bool { return c.Drop && c.Shaping.Waits() }

// judgesEach reports whether units must be looked at, or held, one by one.
func (c *Config) judgesEach() bool {
	return c.Key != nil || c.Pass != nil || c.RecordStart != nil || c.Time != nil ||
		c.Table != nil || c.Cost != nil || c.Summary != NoSummary
}

// noun is what a unit is called.
func (c *Config) noun() string {
	switch {
	case c.Table != nil:
		return "row"
	case c.RecordStart != nil:
		return "record"
	}
	return "line"
}

// checkLogs refuses what cannot work among tables, times and summaries.
func (c *Config) checkLogs() error {
	switch {
	case c.Table != nil && (c.RecordStart != nil || c.Null):
		return errors.New("a CSV row ends at a newline outside quotes, so it is neither a record nor ended by NUL")
	case !(c.Speed >= 0) || math.IsInf(c.Speed, 0) || c.Summary > JSONSummary:
		return errors.New("the speed or the summary is out of range")
	case c.Speed > 0 && (c.Time == nil || c.Drop):
		return errors.New("a replay needs the lines' times, and drops nothing")
	case c.Time != nil && !c.Drop && c.Speed == 0:
		return errors.New("lines that are judged by their own times can only be dropped, not delayed")
	case c.Summary != NoSummary && !c.Drop:
		return errors.New("only a pipe that drops has anything to summarize")
	}
	return nil
}

// resolve fills in what c leaves open.
func (c *Config) resolve() error {
	limits := slices.Concat(c.Shaping.Limits, c.Shaping.Total)
	aboutLines := c.judgesEach() || c.Null
	if c.Unit == Auto {
		c.Unit = Lines
		c.followsLimits = !aboutLines && !c.Drop && c.MaxLine == 0 && c.PacketSize == 0
		if c.followsLimits && counts(limits, shaper.Bytes) && !counts(limits, shaper.Units) {
			c.Unit = Bytes
		}
	}
	switch {
	case c.Unit > Bytes || min(c.MaxLine, c.PacketSize, c.Unread) < 0:
		return errors.New("the unit, the longest line, the packet size or the number of unread lines is out of range")
	case c.PacketSize > 0 && (aboutLines || c.Unit == Bytes || c.MaxLine > 0):
		return errors.New("packets are cut by their size alone: they have no lines to select, match, time or end")
	case c.Unread > 0 && (c.Drop || c.Unit == Bytes):
		return errors.New("unread lines can be limited only where lines wait, not under a byte rate alone or when dropping")
	case c.Unit == Bytes && aboutLines:
		return errors.New("raw bytes have no lines to select, match, time or end")
	}
	if err := c.checkLogs(); err != nil {
		return err
	}
	if c.MaxLine == 0 {
		c.MaxLine = DefaultMaxLine
	}
	if c.TimeSlack == 0 {
		c.TimeSlack = DefaultTimeSlack
	}
	c.Shaping.Block = !c.Drop
	c.Shaping.CallerClock = c.Time != nil && c.Speed == 0
	if c.Unit == Bytes {
		c.Shaping.Sharing.Accept = c.accepts
	} else if c.Shaping.Sharing.Store != nil && c.Shaping.Sharing.Accept == nil {
		c.Shaping.Sharing.Accept = c.measures
	}
	for _, own := range c.Shaping.LimitsFor {
		limits = append(limits, own...)
	}
	if c.Cost != nil && !counts(limits, shaper.Tokens) {
		return ErrUnusedCost
	}
	return c.accepts(slices.Concat(limits, c.Shaping.Sharing.Fallback))
}

func (c *Config) accepts(limits []shaper.Limit) error {
	if c.Unit == Bytes && counts(limits, shaper.Units) {
		return errors.New("raw bytes have no lines to count: give a byte rate, such as 100B/s")
	}
	return c.measures(limits)
}

func (c *Config) measures(limits []shaper.Limit) error {
	if c.Cost == nil && counts(limits, shaper.Tokens) {
		return ErrNoCost
	}
	return nil
}

func counts(limits []shaper.Limit, m shaper.Measure) bool { return shaper.Limits(limits).Counts(m) }
