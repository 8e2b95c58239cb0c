//go:build !portable

package linerate_test

const countsTerminalExactly = true
