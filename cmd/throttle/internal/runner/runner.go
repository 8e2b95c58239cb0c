// Package runner runs a command for each line of an input, with a limit on the starts.
//
// One goroutine reads lines into a schedule, which has a queue for each key. Another
// offers them to a driver.Driver, whose Forward callback starts the command. Each
// running command has a goroutine that holds its output, and then hands the line back
// to the schedule for a retry, or on to be written and recorded.
package runner

import (
	"cmp"
	"context"
	"io"
	"math"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/throttle/throttle/cmd/throttle/internal/report"
	"github.com/throttle/throttle/linerate/selector"
	"github.com/throttle/throttle/shaper"
	"github.com/throttle/throttle/shaper/driver"
)

// MaxJobs bounds [Config.Jobs]. Each job takes up to three descriptors and two blocks of memory.
const MaxJobs = 4096

// Config says what to run, and how fast.
type Config struct {
	Command    *Command
	Shaping    shaper.Config
	Jobs       int           // how many commands may run at once
	JobsPerKey int           // the same for one key; 0 for no bound
	Timeout    time.Duration // for each try; 0 for none

	Null  bool            // lines end in NUL
	Table *selector.Table // if not nil, the input is CSV, and a line is a row
	// Key and Cost look at a line. Either may be nil.
	Key  func(line []byte) []byte
	Cost func(line []byte) (tokens int64, err error)

	// RetryOn holds the exit statuses that mean "too fast".
	RetryOn []int
	Retries int

	// Stdout and Stderr take the commands' output. If Stderr is nil, Stdout takes both.
	Stdout, Stderr io.Writer
	// Each command's output is written in one piece, when it ends. KeepOrder puts
	// the pieces in the order of the input. LineBuffer writes each line as it comes.
	KeepOrder, LineBuffer bool
	// Done and Failed, if not empty, are the files that get the lines which end so.
	// Lines that Done already has are skipped.
	Done, Failed string

	// Notice tells the user of lines that fail, and of what sets the pace.
	Notice func(format string, args ...any)
}

// Counts say what has become of the lines so far.
type Counts struct {
	report.Commands
	// Left is how many lines were read, and are neither done, failed nor skipped.
	Left int64
	// Unsaved is how many of those succeeded, but could not be written or recorded.
	Unsaved int64
	// ReadAll says that the input has no further lines.
	ReadAll bool
}

// A task is a line, from when it is read until it is done or has failed.
type task struct {
	text   []byte
	number int64 // in the input
	index  int64 // among the tasks
	cost   shaper.Cost

	// These belong to the schedule.
	key                  *key
	retries              int
	refusalsInARow       int // with no success of its key between them
	startedAt, refusedAt time.Time
}

// A Runner runs one input. It is a [driver.Control].
type Runner struct {
	driver.Control
	config       Config
	driver       *driver.Driver[*task]
	input        *lineReader
	again        *io.SectionReader // the input from its start, if it is a regular file
	schedule     *schedule
	spool        spool
	outputs      []*output
	done, failed *journal

	ctx     context.Context // ends when no more commands may start
	stop    context.CancelCauseFunc
	waiting sync.WaitGroup // for the commands

	// starting is held from the last look at ctx until waiting counts the command,
	// and while the run is suspended.
	starting  sync.Mutex
	suspended time.Duration // in all

	// delivering is held while output is written, so that a stall holds up the jobs.
	delivering  sync.Mutex
	nextIndex   int64
	early       map[int64]result // those that wait for an earlier line, by index
	settled     bool             // nothing more is delivered
	hinted      bool             // at --stdin
	checkpoints []checkpoint

	interrupted   chan struct{}
	interruptedBy syscall.Signal

	mu                sync.Mutex
	counts            Counts
	received, started shaper.Cost // each line once, however often it is tried
	finished          int64       // tries
	running           map[*process]struct{}
	bottleneck        bottleneck
	err               error // the first that stopped the run
}

// New checks config, and opens its store if it has one.
func New(config Config) (*Runner, error) {
	r := &Runner{
		config:      config,
		schedule:    newSchedule(config.Key != nil, cmp.Or(config.JobsPerKey, math.MaxInt)),
		interrupted: make(chan struct{}),
		running:     map[*process]struct{}{},
		early:       map[int64]result{},
	}
	r.outputs = newOutputs(&config, &r.spool)
	hooks := shaper.Hooks[*task]{
		Forward: r.start,
		Flush:   func() {}, // with a Flush hook, the Driver times a start from when Forward returns
		Cost:    func(t *task) shaper.Cost { return t.cost },
		Size:    func(*task) int64 { return 0 }, // the schedule bounds the memory
	}
	if config.Key != nil {
		hooks.Key = func(t *task) []byte { return []byte(t.key.name) }
	}
	config.Shaping.Block = true
	var err error
	if r.driver, err = driver.New(config.Shaping, hooks, driver.Options[*task]{}); err != nil {
		return nil, err
	}
	r.Control = r.driver
	r.driver.PassUpTo(int64(config.Jobs))
	return r, nil
}

// Run runs the command for each line of the input, after [Runner.Open]. When ctx
// ends it starts no more, and waits for those that run. Commands that fail are no
// error; see [Runner.Counts].
func (r *Runner) Run(ctx context.Context) error {
	r.ctx, r.stop = context.WithCancelCause(ctx)
	closed := make(chan struct{})
	context.AfterFunc(r.ctx, func() {
		_ = r.driver.Close() // frees the feeder; what it drops is counted as left
		close(closed)
	})
	var readErr error
	read := make(chan struct{})
	go func() {
		defer close(read)
		readErr = r.read()
		r.schedule.endInput()
	}()

	var cause error
	if finished := r.schedule.feed(r.ctx, r.driver.Handle); finished {
		cause = readErr
	} else {
		cause = context.Cause(r.ctx)
		r.awaitCount(read)
	}
	r.starting.Lock()
	r.stop(nil)
	r.starting.Unlock()
	r.waiting.Wait()
	r.settle()
	var takeBackErr error
	if cause != nil {
		takeBackErr = r.takeBackUnread()
	}
	r.spool.close()
	<-closed
	return cmp.Or(r.err, takeBackErr, r.done.close(), r.failed.close(), cause)
}

// Interrupt sends s to the commands and their children, and kills them after
// [KillDelay]. It is for once, when the context of Run has ended.
func (r *Runner) Interrupt(s syscall.Signal) {
	r.interruptedBy = s
	close(r.interrupted)
}

// Suspend stops the commands, and their timeouts, for the length of wait.
func (r *Runner) Suspend(wait func()) {
	r.starting.Lock()
	defer r.starting.Unlock()
	r.forEachRunning((*process).suspend)
	start := time.Now()
	wait()
	r.suspended += time.Since(start)
	r.forEachRunning((*process).resume)
}

func (r *Runner) forEachRunning(do func(*process)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for p := range r.running {
		do(p)
	}
}

func (r *Runner) isLimited() bool {
	stats := r.driver.Stats()
	return slices.ContainsFunc(slices.Concat(stats.Limits, stats.Total), func(l shaper.Limit) bool { return !l.IsUnlimited() })
}

// ceiling is the rate of the fastest limit that a key may have, in starts a second.
func (r *Runner) ceiling() (rate float64) {
	stats := r.driver.Stats()
	rate = startRate(stats.Limits)
	for _, limits := range r.config.Shaping.LimitsFor {
		rate = max(rate, startRate(limits))
	}
	return min(rate, startRate(stats.Total))
}

// startRate is the rate of the count with the shortest period, or about as fast as commands can start.
func startRate(limits []shaper.Limit) float64 {
	rate, period := 1000.0, shaper.Never
	for _, l := range limits {
		if l.Measure == shaper.Units && !l.IsUnlimited() && l.Period < period {
			rate, period = float64(l.Count)/l.Period.Seconds(), l.Period
		}
	}
	return rate
}

// fail stops the run for an error that is not the command's own.
func (r *Runner) fail(err error) {
	r.update(func() { r.err = cmp.Or(r.err, err) })
	r.stop(err)
}

func (r *Runner) update(change func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change()
}

// Counts returns the counts so far.
func (r *Runner) Counts() Counts {
	r.mu.Lock()
	defer r.mu.Unlock()
	counts := r.counts
	counts.Running = int64(len(r.running))
	return counts
}

// Stats counts lines, and not tries: a line is forwarded when its command first starts.
func (r *Runner) Stats() shaper.Stats {
	stats := r.driver.Stats()
	r.mu.Lock()
	defer r.mu.Unlock()
	stats.Received = r.received
	stats.Forwarded = r.started
	stats.Queued = r.received.Minus(r.started)
	stats.Dropped = shaper.Cost{}
	clear(stats.DroppedBy)
	return stats
}
