package runner

import "golang.org/x/sys/unix"

// adoptOrphans makes us the parent of what commands leave behind. Under an init
// that is slow to reap them, a group of zombies would seem to outlast its signal.
func adoptOrphans() { _ = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) }
