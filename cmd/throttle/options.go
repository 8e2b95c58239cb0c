package main

import (
	"time"

	"github.com/spf13/pflag"

	"github.com/throttle/throttle/shaper"
)

// options holds the value of every flag, whichever the command.
type options struct {
	// shaping takes the flags that are fields of a shaper.Config as they stand.
	shaping shaper.Config
	drop    bool

	key, separator, pass string
	separatorUsed        bool

	lines, bytes, null bool
	recordStart        string
	maxLine            int64
	time, timeFormat   string
	timeSlack          time.Duration

	listen, to  string
	replyRates  []shaper.Limit
	overhead    int
	idle        time.Duration
	maxSessions int
	capture     string
	noOffload   bool

	output string
	speed  float64
	loop   int

	pattern, svg string

	count        int
	timeout      time.Duration
	check, reset bool

	shared    string
	fallback  []shaper.Limit
	storeNews chan storeNews // nil unless a pipe or a relay is shared

	dropped          string
	quiet, progress  bool
	stats            string
	size             shaper.Cost
	screen           *screen // nil unless the data shares a terminal with the meter
	control, metrics string
	json             bool

	help, version bool

	flags *pflag.FlagSet
}

// given reports whether the flag was on the command line.
func (o *options) given(name string) bool { return o.flags.Changed(name) }

// checkLimits refuses limits that are missing or contradict each other.
func (o *options) checkLimits(config shaper.Config) error {
	if len(config.Limits) == 0 {
		return usagef("no limit given").hint("add one, such as --rate 100/s or --rate 1MiB/s")
	}
	if _, _, err := config.Resolve(); err != nil {
		return usage(err)
	}
	return nil
}
