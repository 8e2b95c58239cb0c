package main

import (
	"os"
	"runtime"
	"runtime/debug"
)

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
