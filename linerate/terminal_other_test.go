//go:build unix && (!linux || portable)

package linerate_test

const countsTerminalExactly = false
