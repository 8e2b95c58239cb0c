package main

import (
	"os"

	"golang.org/x/term"
)

func isTerminal(f *os.File) bool { return term.IsTerminal(int(f.Fd())) }

func terminalWidth(f *os.File) int {
	if width, _, _ := term.GetSize(int(f.Fd())); width > 0 {
		return width
	}
	return 80 // a pipe or a serial line has no size
}
