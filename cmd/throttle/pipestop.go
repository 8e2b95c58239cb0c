package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"time"

	"github.com/throttle/throttle/cmd/throttle/internal/report"
	"github.com/throttle/throttle/linerate"
	"github.com/throttle/throttle/shaper"
)

// A pipeEnd is how a pipe's run has left its input.
type pipeEnd struct {
	linerate.Remainder
	early bool // a signal or an error ended it, and a second run can go on from there
	sent  bool // the output was datagrams
}

// signalFollows reports whether ctx ends within a moment. Ctrl-C also ends our
// reader, and we may see that first, which alone would end us without a word.
func signalFollows(ctx context.Context) bool {
	select {
	case <-ctx.Done():
	case <-time.After(50 * time.Millisecond):
	}
	return ctx.Err() != nil
}

// describeStop says what became of the input, if the pipe did not get through
// it. End is nil if a second signal would not let the pipe finish stopping.
func describeStop(t report.Totals, end *pipeEnd, paths []string, savedIn string) (lines []string) {
	cutOff := end == nil
	end = cmp.Or(end, new(pipeEnd))
	held := t.DroppedBy[shaper.ReasonClosed] + t.Queued + end.TakenBack
	rest := end.rest(paths)
	if held == 0 && (rest == "" || end.Source == 0 && end.Offset == 0) {
		return nil
	}
	text := "stopped"
	if held > 0 {
		text += " with " + report.Plural(held, t.Noun) + " still queued"
	}
	saved := held > 0 && end.Saved
	switch {
	case cutOff && savedIn != "":
		text += ", not all of them saved in " + report.Printable(savedIn)
	case saved:
		text += ", saved in " + report.Printable(savedIn)
	case rest == "":
		text += ", now lost"
	}
	switch {
	case rest != "" && saved:
		text += "; that file lacks what was not yet read: " + rest
	case rest != "":
		text += "; " + end.describeRest(rest, t.DroppedBy[shaper.ReasonSend] > 0)
	case saved && !end.Rewound && !end.ReadAll:
		text += "; that file lacks what was not yet read from the input"
	}
	lines = append(lines, text)
	if end.CutShort {
		lines = append(lines, "the reader had stalled, so the output ends inside a "+t.Noun+"; the rest of it counts as queued")
	}
	if end.TakenBack > 0 {
		lines = append(lines, "the reader has ended too; check that it finished the last "+t.Noun+"s that it read")
	}
	if rest != "" && end.Repeats {
		lines = append(lines, "some "+t.Noun+"s after that byte have had their turn, and would come again; with --dropped FILE, none would")
	}
	return lines
}

// describeRest claims that nothing is lost only where the output is a file. What
// a reader took, such as socat before its connection broke, may never have arrived.
func (end *pipeEnd) describeRest(rest string, writeFailed bool) string {
	switch out, err := os.Stdout.Stat(); {
	case end.sent:
	case writeFailed || err != nil || out.Mode().Type() == os.ModeSocket:
		return "the rest is " + rest + ", but what was written may not all have arrived: check the receiver's size"
	case out.Mode().IsRegular():
		return "nothing is lost: the rest is " + rest
	}
	return "the rest is " + rest
}

// rest says where a second run can go on from. It is empty if there is no such
// place, or nothing after it.
func (end *pipeEnd) rest(paths []string) string {
	if !end.early || !end.Rewound {
		return ""
	}
	in := inputAt(paths[end.Source])
	where := fmt.Sprintf("%s from byte %d on", report.Printable(in.name), end.Offset+1)
	if later := len(paths) - end.Source - 1; later > 0 {
		return where + ", and " + report.Plural(int64(later), "later file")
	}
	if in.info == nil || in.info.Size() <= end.Offset {
		return ""
	}
	return where
}
