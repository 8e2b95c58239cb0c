// Throttle holds lines, bytes, commands or datagrams to a rate. Run throttle --help.
package main

import (
	_ "embed"
	"errors"
	"fmt"
	"os"
	"regexp"
	"runtime"
	"runtime/debug"
	"strings"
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

// release is the version that this source is, or follows.
const release = "0.3.0"

// releaseDate is for the man page.
const releaseDate = "2027-01-04"

func version() string {
	var stamp string
	if info, ok := debug.ReadBuildInfo(); ok {
		stamp = info.Main.Version
	}
	return versionOf(stamp)
}

// versionOf turns the module version that Go stamps on a build into one that
// claims no more than is known, and that also suits a Debian package.
func versionOf(stamp string) string {
	stamp, dirty := strings.CutSuffix(stamp, "+dirty")
	v, known := strings.CutPrefix(stamp, "v")
	if !known {
		return release + "+devel"
	}
	if untagged := regexp.MustCompile(`(\d{14})-([0-9a-f]{12})$`).FindStringSubmatch(v); untagged != nil {
		v = release + "+" + untagged[1] + "." + untagged[2]
	}
	switch {
	case !dirty:
		return v
	case strings.Contains(v, "+"):
		return v + ".dirty"
	}
	return v + "+dirty"
}

var completionCommand = cli.Command{
	Name:    "completion",
	Usage:   "bash|zsh|fish|man",
	Summary: "print a shell's completion script, or the man page",
	About:   `Print the script that completes commands and flags in a shell, or the man page.`,
	Examples: `  eval "$(throttle completion bash)"
  throttle completion zsh > ~/.zfunc/_throttle
  throttle completion fish > ~/.config/fish/completions/throttle.fish
  throttle completion man | man -l -`,
	Operands: cli.Words("bash", "zsh", "fish", "man"),
	New:      func() cli.Options { return new(completionOptions) },
}

//go:embed manpage.roff
var manReference string

type completionOptions struct{ cli.Parsed }

func (*completionOptions) Flags() cli.Flags { return nil }

func (*completionOptions) Run(operands []string) error {
	var text string
	switch strings.ToLower(strings.Join(operands, " ")) {
	case "bash":
		text = program.BashCompletion()
	case "zsh":
		text = program.ZshCompletion()
	case "fish":
		text = program.FishCompletion()
	case "man":
		text = program.ManPage(release, releaseDate, manReference)
	default:
		return cli.Usagef("completion needs one of bash, zsh, fish and man").Hint(`try: eval "$(throttle completion bash)"`)
	}
	_, err := fmt.Print(text)
	return err
}
