//go:build unix

package main

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"syscall"

	"github.com/throttle/throttle/cmd/throttle/internal/report"
)

// become replaces this process, so that signals and the exit status are the program's own.
func become(path string, args []string) error {
	err := syscall.Exec(path, args, os.Environ())
	if errors.Is(err, syscall.ENOEXEC) {
		// POSIX's execvp, and so env, gives a script with no "#!" line to the shell.
		err = syscall.Exec("/bin/sh", slices.Concat([]string{"sh", "--", path}, args[1:]), os.Environ())
	}
	return fmt.Errorf("cannot run %s: %w", report.Printable(args[0]), err)
}
