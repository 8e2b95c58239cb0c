//go:build !portable

package linerate_test

const countsTerminalExactly, widensPipes = true, true
