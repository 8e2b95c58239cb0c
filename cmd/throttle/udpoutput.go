package main

import (
	"os"
	"strings"

	"github.com/throttle/throttle/cmd/throttle/internal/cli"
	"github.com/throttle/throttle/cmd/throttle/internal/report"
	"github.com/throttle/throttle/linerate"
	"github.com/throttle/throttle/udp"
)

// writesStdout reports whether datagrams go to stdout and not to a server.
func (o *udpOptions) writesStdout() bool { return o.to == "-" }

// setOutput has the relay write to stdout, and refuses what needs a server.
func (o *udpOptions) setOutput(c *udp.Config) error {
	for _, flag := range []string{"reply-rate", "reply-total", "idle", "max-sessions"} {
		if o.Given(flag) {
			return cli.Usagef("--%s means nothing with --to -", flag).Hint("with no server, there are no sessions and no replies")
		}
	}
	stdout := standard("stdout", os.Stdout)
	for _, path := range []string{o.capture, o.dropped} {
		if err := refuseOverlap(nil, stdout, fileAt(path)); err != nil {
			return err
		}
		if err := refuseSharedPipe(stdout, fileAt(path)); err != nil {
			return err
		}
	}
	lines := linerate.NewLineWriter(os.Stdout)
	lines.Null = o.null
	if isTerminal(os.Stdout) {
		lines.Escape = escapeControls
	}
	c.Output = lines
	return nil
}

// escapeControls keeps senders on the network from controlling a terminal. It leaves newlines alone.
func escapeControls(text []byte) []byte {
	lines := strings.Split(string(text), "\n")
	for i, line := range lines {
		lines[i] = report.Printable(line)
	}
	return []byte(strings.Join(lines, "\n"))
}
