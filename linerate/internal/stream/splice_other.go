//go:build !linux || portable

package stream

import "io"

// Only Linux can resize or reopen a pipe, and splice.

func pipeSize(int) int          { return 0 }
func resizePipe(_, _ int) bool  { return false }
func takeWidePermit() io.Closer { return nil }

func (*descriptor) reopenNonblocking() bool { return false }

type splicer struct{}

func newSplicer(*descriptor, *outputFile) *splicer { return nil }

func (*splicer) take([]byte) int { return 0 }
func (*splicer) send(int) int    { return 0 }
func (*splicer) skip([]byte)     {}
func (*splicer) close()          {}
