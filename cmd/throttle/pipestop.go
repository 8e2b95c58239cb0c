package main

import (
	"context"
	"fmt"
	"time"

	"github.com/throttle/throttle/cmd/throttle/internal/report"
	"github.com/throttle/throttle/linerate"
	"github.com/throttle/throttle/shaper"
)

// A pipeEnd is how a pipe's run has left its input.
type pipeEnd struct {
	linerate.Remainder
	early bool // a signal or an error ended it, and a second run can go on from there
}

// signalFollows reports whether ctx ends within a moment. Ctrl-C also ends our
// reader, and we may see that first, which alone would end us without a word.
func signalFollows(ctx context.Context) bool {
	// In steps, so that a pause of the machine does not use up the whole wait.
	for i := 0; i < 10 && ctx.Err() == nil; i++ {
		time.Sleep(5 * time.Millisecond)
	}
	return ctx.Err() != nil
}

// describeStop says what became of the input, if the pipe did not get through
// it. End is nil if a second signal would not let the pipe finish stopping.
func describeStop(t report.Totals, end *pipeEnd, paths []string, savedIn string) (lines []string) {
	held := t.DroppedBy[shaper.ReasonClosed] + t.Queued
	if end != nil {
		held += end.TakenBack
	}
	text := "stopped"
	if held > 0 {
		text += " with " + report.Plural(held, t.Noun) + " still queued"
	}
	unreadFile := end != nil && end.early && end.Rewound && inputGoesOn(paths[end.Source:], end.Offset)
	switch {
	case held == 0 && (!unreadFile || end.Source == 0 && end.Offset == 0):
		return nil
	case held == 0:
	case end == nil && savedIn != "":
		text += ", not all of them saved in " + report.Printable(savedIn)
	case end != nil && end.Saved:
		text += ", saved in " + report.Printable(savedIn)
	case !unreadFile:
		text += ", now lost"
	}
	if unreadFile {
		where := fmt.Sprintf("%s from byte %d on", inputName(paths[end.Source]), end.Offset+1)
		if later := len(paths) - end.Source - 1; later > 0 {
			where += ", and " + report.Plural(int64(later), "later file")
		}
		if held > 0 && end.Saved {
			text += "; that file lacks what was not yet read: " + where
		} else {
			text += "; nothing is lost: the rest is " + where
		}
	} else if end != nil && end.Saved && !end.Rewound && !end.ReadAll {
		text += "; that file lacks what was not yet read from the input"
	}
	lines = append(lines, text)
	if end != nil && end.CutShort {
		lines = append(lines, "the reader had stalled, so the output ends inside a "+t.Noun+"; the rest of it counts as queued")
	}
	if end != nil && end.TakenBack > 0 {
		lines = append(lines, "the reader has ended too; check that it finished the last "+t.Noun+"s that it read")
	}
	if unreadFile && end.Repeats {
		lines = append(lines, "some "+t.Noun+"s after that byte overtook those that waited, and would come again; with --dropped FILE, none would")
	}
	return lines
}

// inputGoesOn reports whether the inputs hold anything after offset in the first.
func inputGoesOn(paths []string, offset int64) bool {
	inputs, err := checkInputs(paths[:1])
	return len(paths) > 1 || err == nil && inputs[0].info != nil && inputs[0].info.Size() > offset
}

func inputName(path string) string {
	if path == "-" {
		return "standard input"
	}
	return report.Printable(path)
}
