package runner

import (
	"os"
	"slices"

	"github.com/throttle/throttle/linerate"
)

// This file takes lines off the Done journal whose output was still in the pipe when its reader went.

// largestPipe is as much as Linux lets a pipe hold, unless root says otherwise.
const largestPipe = 1 << 20

// A checkpoint is how things stood just before a line was recorded as done.
type checkpoint struct {
	outputEnd   int64 // all the line's stdout lies before it
	journalSize int64
	done        int64
}

// addCheckpoint keeps one for each line whose output may be unread.
func (r *Runner) addCheckpoint() {
	end := r.outputs[0].position()
	if n := len(r.checkpoints); n > 0 && r.checkpoints[n-1].outputEnd == end {
		return // the line wrote nothing
	}
	r.checkpoints = append(r.checkpoints, checkpoint{end, r.done.size, r.Counts().Done})
	for r.checkpoints[0].outputEnd <= end-largestPipe {
		r.checkpoints = r.checkpoints[1:]
	}
}

// takeBackUnread is for a run that was stopped, once nothing more is delivered.
func (r *Runner) takeBackUnread() error {
	stdout, isFile := r.config.Stdout.(*os.File)
	if !isFile || len(r.checkpoints) == 0 {
		return nil
	}
	read := max(0, r.outputs[0].position()-int64(linerate.Abandoned(stdout)))
	i := slices.IndexFunc(r.checkpoints, func(c checkpoint) bool { return c.outputEnd > read })
	if i < 0 {
		return nil
	}
	r.update(func() {
		unread := r.counts.Done - r.checkpoints[i].done
		r.counts.Done -= unread
		r.counts.Left += unread
		r.counts.Unsaved += unread
	})
	return r.done.file.Truncate(r.checkpoints[i].journalSize)
}
