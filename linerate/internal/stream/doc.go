// Package stream reads and writes the two ends of a pipeline. It knows nothing
// of lines or limits.
//
// An [Input] is a window on what has been read, and an [Output] is a writer
// that can be interrupted and says what its reader has yet to take. Both work
// on any reader or writer, and use the descriptor of an [os.File] on Unix.
package stream

import "time"

// Forever is the timeout that never runs out.
const Forever time.Duration = -1
