//go:build unix

package main

import (
	"fmt"
	"os"
	"syscall"
)

// become replaces this process, so that signals and the exit status are the program's own.
func become(path string, args []string) error {
	return fmt.Errorf("cannot run %s: %w", args[0], syscall.Exec(path, args, os.Environ()))
}
