//go:build !linux

package main

// awaitClosedStdout reports false: here only the next write shows that the reader has gone.
func awaitClosedStdout() bool { return false }
