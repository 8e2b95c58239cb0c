package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/throttle/throttle/cmd/throttle/internal/cli"
	"github.com/throttle/throttle/cmd/throttle/internal/control"
	"github.com/throttle/throttle/cmd/throttle/internal/report"
	"github.com/throttle/throttle/cmd/throttle/internal/signals"
	"github.com/throttle/throttle/shaper/driver"
	"github.com/throttle/throttle/udp"
)

// A job is a pipe, a run, a relay or a capture, as reports and operators see it.
type job struct {
	noun   string // "line", "record", "byte", "command" or "datagram"
	shaper driver.Control
	// replies is the limit on a relay's replies, and nil for other jobs.
	replies driver.Control
	// limitsOnlyReplies says that a bare "ctl set" would not change the limit that the user gave.
	limitsOnlyReplies bool
	// link is a relay's, and nil for other jobs.
	link *relayLink
	// lacksCost says that a limit of tokens would need --cost, which was not given.
	lacksCost bool
	// more adds what only this kind of job has to its totals. It may be nil.
	more func(*report.Totals)
	// drops is told of each drop, by the job.
	drops *report.DropNotices
	// savedIn is the file of --dropped, if there is one.
	savedIn string
	// stopped, if there is one, says what became of the input when run has ended,
	// in place of the notice of what was not sent.
	stopped func()
	// alwaysSaysStopped has stopped called even if the output's reader has left,
	// which otherwise ends a job without a word.
	alwaysSaysStopped bool
	// rateFor, if there is one, is what ctl reload reads again.
	rateFor *rateFor
	// reopens are the files that ctl reload opens again.
	reopens   []reopen
	reloading sync.Mutex
	// shared says that the limit is in a store.
	shared bool
	// start, if there is one, comes before anything else is printed.
	start func() error
	// run does the work until it is done or its context ends.
	run func(context.Context) error
	// finishing is set once nothing can keep run from ending with its context.
	// It then gets all the time that it needs, unless a second signal comes.
	finishing atomic.Bool
}

// A reopen opens a file again, but leaves the old one in use. If it succeeds,
// finish is called once: to switch to the new file or, if another part of the
// reload has failed, to close it. It may be called while the job starts or ends.
type reopen func() (finish func(commit bool), err error)

func (j *job) totals() report.Totals {
	t := report.Totals{Noun: j.noun, Account: report.AccountOf(j.shaper.Stats())}
	if j.more != nil {
		j.more(&t)
	}
	return t
}

// reportFlags are the flags that watch or steer a job.
type reportFlags struct {
	quiet            bool
	stats            string
	progress         progressFlags
	control, metrics string
}

func (r *reportFlags) flags() cli.Flags {
	return slices.Concat(r.progress.flags(), cli.Flags{
		{Name: "quiet", Short: "q", Group: cli.Reports, Set: cli.Bool(&r.quiet),
			Help: "no notices of drops"},
		{Name: "stats", Arg: "json", Bare: "text", Group: cli.Reports, Set: cli.Choice(&r.stats, "text", "json"), Offer: cli.Words("text", "json"),
			Help: "totals on stderr at exit; SIGUSR1 prints them at any time"},
		{Name: "control", Arg: "SOCKET", Group: cli.Reports, Set: cli.Text(&r.control), Offer: cli.Files,
			Help: "take commands from throttle ctl here"},
		{Name: "metrics", Arg: "ADDR", Group: cli.Reports, Set: cli.Text(&r.metrics),
			Help: "serve Prometheus metrics here"},
	})
}

func jsonFlag(to *bool) cli.Flag {
	return cli.Flag{Name: "json", Group: cli.Reports, Set: cli.Bool(to), Help: "print JSON"}
}

// supervise runs j, and makes the reports that the flags and signals ask for.
// The totals come last, after any error.
func (r *reportFlags) supervise(j *job) error {
	printTotals := func() { report.PrintLine(j.totals().Format(r.stats)) }
	j.drops.Start(j.totals, r.control != "")
	stopAnswering := signals.OnStatsRequest(printTotals)

	err := r.runWatched(j)

	stopAnswering()
	err = printError(err)
	switch killed, wasKilled := errors.AsType[signals.KilledBy](err); {
	case killed.IsClosedOutput() && !j.alwaysSaysStopped:
		j.drops.Silence()
	case j.stopped != nil:
		j.drops.Flush()
		j.stopped()
	case err != nil && !wasKilled:
		j.drops.Finish("") // it may be --dropped that failed
	default:
		j.drops.Finish(j.savedIn)
	}
	if r.stats != "" {
		printTotals()
	}
	return err
}

// runWatched runs j with the control socket, the metrics and the meter that the
// flags ask for. They are all gone when it returns.
func (r *reportFlags) runWatched(j *job) error {
	stopping := signals.Catch() // from here on a signal leaves no socket behind

	if r.control != "" {
		stop, err := control.Serve(r.control, j.obey)
		if err != nil {
			return fmt.Errorf("--control: %w", err)
		}
		defer signals.CleanUp(stop)
	}
	var metrics net.Listener
	if r.metrics != "" {
		var err error
		if metrics, err = listenForScrapes(r.metrics); err != nil {
			return err
		}
		defer signals.CleanUp(report.ServeMetrics(metrics, j.totals, j.shared))
	}
	if j.start != nil {
		// Opening a FIFO waits for its reader.
		if err := signals.UnlessStuck(stopping, nil, j.start); err != nil {
			return err
		}
	}
	if r.progress.shown {
		defer signals.CleanUp(r.progress.show(j))
	}
	if addr, _ := udp.ParseAddr(r.metrics); metrics != nil && addr.Port == 0 {
		report.Notice("metrics at http://%s/metrics", metrics.Addr())
	}
	return signals.UnlessStuck(stopping, &j.finishing, func() error { return j.run(stopping) })
}

func listenForScrapes(address string) (net.Listener, error) {
	addr, err := udp.ParseAddr(address)
	if err != nil {
		return nil, cli.Usagef("--metrics: %w", err)
	}
	listener, err := net.Listen("tcp", addr.String())
	if err != nil {
		return nil, cli.Failed(fmt.Errorf("--metrics: %w", err)).Hint("choose a free port of this machine")
	}
	return listener, nil
}
