//go:build unix && (!linux || portable)

package linerate_test

const countsTerminalExactly, widensPipes = false, false
