// Throttle holds lines, bytes, commands or datagrams to a rate. Run throttle --help.
package main

import (
	"errors"
	"os"
	"runtime"
	"runtime/debug"
	"syscall"

	"github.com/throttle/throttle/cmd/throttle/internal/cli"
	"github.com/throttle/throttle/cmd/throttle/internal/report"
	"github.com/throttle/throttle/cmd/throttle/internal/signals"
)

var program = cli.Program{
	Pipe:     &pipeCommand,
	Commands: []*cli.Command{&runCommand, &udpCommand, &takeCommand, &pcapCommand, &compareCommand, &ctlCommand, &completionCommand},
	Intro: `throttle holds lines, bytes, commands or datagrams to a rate.

  Pace a pipe     tail -f app.log | throttle --rate 100/s
  Run commands    throttle run --rate 5/s --jobs 4 -- curl -gsfO < urls.txt
  Relay UDP       throttle udp --listen 5514 --to 514 --rate 200/s --key ip`,
	Version: version,
}

func main() {
	signals.DieAsInit()
	collectEarly()
	if len(os.Args) == 1 {
		exit(cli.Usagef("no limit given").Hint("try: seq 10 | throttle --rate 5/s; throttle --help says more"))
	}
	exit(program.Run(os.Args[1:]))
}

// printError prints err and its hint. What it returns says only how to exit.
func printError(err error) error {
	if err == nil || errors.As(err, new(signals.KilledBy)) {
		return err
	}
	failure, ok := errors.AsType[*cli.Failure](err)
	switch {
	case !ok && signals.IsBrokenPipe(err):
		return signals.KilledBy{Signal: syscall.SIGPIPE}
	case !ok:
		failure = cli.Failed(err)
	}
	if failure.Err != nil {
		report.Notice("%v", err)
	}
	if failure.Advice != "" {
		report.Notice("hint: %s", failure.Advice)
	}
	return &cli.Failure{Status: failure.Status}
}

func exit(err error) {
	err = printError(err)
	if killed, ok := errors.AsType[signals.KilledBy](err); ok {
		killed.Die()
	}
	if failure, ok := errors.AsType[*cli.Failure](err); ok {
		os.Exit(failure.Status)
	}
}

// gcPercent lets garbage grow to a quarter of the memory in use, and not to all
// of it, so that a full queue of 64 MiB keeps the process under 160 MB.
const gcPercent = 25

// collectEarly sets gcPercent, unless the user has chosen. It takes effect after
// the first collection, so that a short run needs none.
func collectEarly() {
	if os.Getenv("GOGC") == "" {
		runtime.AddCleanup(new(*byte), func(percent int) { debug.SetGCPercent(percent) }, gcPercent)
	}
}
