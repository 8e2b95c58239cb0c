package main

import (
	"io"
	"os"
	"strings"

	"github.com/throttle/throttle/cmd/throttle/internal/cli"
	"github.com/throttle/throttle/cmd/throttle/internal/report"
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
	c.Output = os.Stdout
	c.Null = o.null
	if isTerminal(os.Stdout) {
		c.Output = escapingWriter{os.Stdout}
	}
	return nil
}

// An escapingWriter keeps senders on the network from controlling a terminal.
// It leaves newlines alone, and takes whole lines or NUL-ended units.
type escapingWriter struct{ terminal io.Writer }

func (w escapingWriter) Write(lines []byte) (int, error) {
	var escaped strings.Builder
	for line := range strings.Lines(string(lines)) {
		text, hasNewline := strings.CutSuffix(line, "\n")
		escaped.WriteString(report.Printable(text))
		if hasNewline {
			escaped.WriteByte('\n')
		}
	}
	if _, err := io.WriteString(w.terminal, escaped.String()); err != nil {
		return 0, err
	}
	return len(lines), nil
}
