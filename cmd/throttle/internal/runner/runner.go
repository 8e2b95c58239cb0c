// Package runner runs a command for each line of an input, with a limit on the starts.
//
// One goroutine reads lines. Another feeds them, and those to be retried, to a
// driver.Driver, whose Forward callback starts the command. Each running
// command has a goroutine that copies its output, records how it ended, and
// only then reports it as sent. That frees its job.
package runner

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/throttle/throttle/shaper"
	"github.com/throttle/throttle/shaper/driver"
)

// MaxJobs bounds [Config.Jobs]. Waiting for a command takes a thread, and Go allows 10,000.
const MaxJobs = 4096

// Config says what to run, and how fast.
type Config struct {
	Command *Command
	Shaping shaper.Config
	Jobs    int  // how many commands may run at once
	Null    bool // lines end in NUL

	// Key and Cost look at a line. Either may be nil.
	Key  func(line []byte) []byte
	Cost func(line []byte) (tokens int64, err error)

	// RetryOn holds the exit statuses that mean "too fast".
	RetryOn []int
	Retries int

	// Stdout and Stderr take the commands' output. If Stderr is nil, Stdout takes both.
	Stdout, Stderr io.Writer

	// OnFailure is told of each line that has failed for good.
	OnFailure func(line int64, err error)
	// OnFirstRetry is told of the first line that is to be tried again, and of its exit status.
	OnFirstRetry func(line int64, status int)
	// OnJobBound is told, once, if Jobs and not the limit is what sets the pace.
	OnJobBound func()
}

// Counts say what has become of the lines so far.
type Counts struct {
	Done    int64
	Failed  int64
	Running int64
	Retries int64
	Skipped int64 // the journal had them
	// Left is how many lines were read, and are neither done, failed nor skipped.
	Left int64
	// ReadAll says that the input has no further lines.
	ReadAll bool
}

// A task is a line, from when it is read until it is done or has failed.
type task struct {
	text                 []byte
	number               int64
	cost                 shaper.Cost
	retries              int
	key                  *key
	next                 *task // in its queue
	startedAt, refusedAt time.Time
	refusalsInARow       int
}

// A Runner runs one input. It is a [driver.Control].
type Runner struct {
	driver.Control
	config  Config
	driver  *driver.Driver[*task]
	outputs outputs
	journal *Journal

	ctx      context.Context // ends when no more commands may start
	stop     context.CancelCauseFunc
	starting sync.Mutex // held from the last look at ctx until waiting counts the command
	waiting  sync.WaitGroup
	schedule *schedule

	mu                sync.Mutex
	counts            Counts
	received, started shaper.Cost // each line once, however often it is tried
	finished          int64       // tries
	running           map[*os.Process]struct{}
	bottleneck        bottleneck
	err               error // the first that stopped the run
}

// New checks config, and opens its store if it has one.
func New(config Config) (*Runner, error) {
	r := &Runner{
		config:   config,
		schedule: newSchedule(config.Key != nil, config.Jobs+1),
		running:  map[*os.Process]struct{}{},
		outputs:  newOutputs(config.Stdout, config.Stderr, config.Jobs),
	}
	hooks := shaper.Hooks[*task]{
		Forward: r.start,
		Flush:   func() {}, // with a Flush hook, the Driver times a start from when Forward returns
		Cost:    func(t *task) shaper.Cost { return t.cost },
		Size:    func(t *task) int64 { return 0 },
	}
	if config.Key != nil {
		hooks.Key = func(t *task) []byte { return []byte(t.key.name) }
	}
	config.Shaping.Block = true
	var err error
	r.driver, err = driver.New(config.Shaping, hooks, driver.Options[*task]{})
	if err != nil {
		return nil, err
	}
	r.Control = r.driver
	r.driver.PassUpTo(int64(config.Jobs))
	return r, nil
}

// Run runs the command for each line of in that the journal, which may be nil,
// does not have. When ctx ends it starts no more, and waits for those that run.
// Commands that fail are no error; see [Runner.Counts].
func (r *Runner) Run(ctx context.Context, in io.Reader, journal *Journal) error {
	r.journal = journal
	r.ctx, r.stop = context.WithCancelCause(ctx)
	closed := make(chan struct{})
	context.AfterFunc(r.ctx, func() {
		_ = r.driver.Close() // frees the feeder; what it drops is counted as left
		close(closed)
	})

	inputErr := make(chan error, 1)
	go func() {
		inputErr <- r.read(in)
		r.schedule.endInput()
	}()
	finished := r.schedule.feed(r.ctx, r.driver.Handle)

	r.stop(nil)
	r.starting.Lock()
	defer r.starting.Unlock()
	var cause error
	if finished {
		cause = <-inputErr
	} else {
		cause = context.Cause(r.ctx)
		awaitCount(inputErr, in)
	}
	r.waiting.Wait()
	<-closed
	return cmp.Or(r.err, cause)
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

// start is the Forward callback.
func (r *Runner) start(t *task) {
	r.starting.Lock()
	defer r.starting.Unlock()
	if r.ctx.Err() != nil {
		return
	}
	startedAt := time.Now()
	p, err := r.config.Command.start(string(t.text), &r.outputs)
	if err != nil {
		r.fail(fmt.Errorf("line %d: %w", t.number, err))
		return
	}
	r.schedule.started(t)
	var jobBound bool
	r.update(func() {
		r.running[p.Process] = struct{}{}
		if t.retries == 0 {
			r.started = r.started.Plus(t.cost)
		}
		jobBound = r.bottleneck.started(startedAt, len(r.running) == r.config.Jobs)
	})
	if jobBound {
		r.config.OnJobBound()
	}
	r.waiting.Go(func() { r.finish(t, p) })
}

// finish waits for a command, and records how it ended. Its job slot is freed
// last, so that a crash can repeat no more than Jobs lines.
func (r *Runner) finish(t *task, p process) {
	state, err := p.wait()
	if err == nil && state.Success() {
		err = r.journal.record(t.text)
	}
	tooFast := err == nil && slices.Contains(r.config.RetryOn, state.ExitCode())
	cost := t.cost
	switch {
	case err != nil:
		r.fail(err)
	case state.Success():
		r.schedule.succeeded(t)
		r.conclude(t, &r.counts.Done)
	case tooFast && t.retries < r.config.Retries:
		var first bool
		r.update(func() { first = r.counts.Retries == 0; r.counts.Retries++ })
		if first {
			r.config.OnFirstRetry(t.number, state.ExitCode())
		}
		r.schedule.refused(t, r.ceiling(), true)
	default:
		if tooFast {
			r.schedule.refused(t, r.ceiling(), false)
		} else {
			r.schedule.failed(t)
		}
		r.config.OnFailure(t.number, describeFailure(state, t.retries))
		r.conclude(t, &r.counts.Failed)
	}
	r.update(func() {
		delete(r.running, p.Process)
		r.bottleneck.ended(time.Now())
		r.finished++
		r.driver.PassUpTo(r.finished + int64(r.config.Jobs))
	})
	r.driver.Sent(cost)
}

// conclude moves a line from those that are left to the given count.
func (r *Runner) conclude(t *task, count *int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	*count++
	r.counts.Left--
	r.schedule.release(t)
}

func describeFailure(state *os.ProcessState, retries int) error {
	if retries > 0 {
		return fmt.Errorf("%v, after %d tries", state, retries+1)
	}
	return fmt.Errorf("%v", state)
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

// Signal sends s to the commands that are running, and to their children.
func (r *Runner) Signal(s syscall.Signal) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for p := range r.running {
		signalGroup(p, s)
	}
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
