//go:build !unix

package main

import (
	"errors"
	"os"
	"os/exec"

	"github.com/throttle/throttle/cmd/throttle/internal/cli"
)

// become runs the program and ends with its status, as a process cannot be replaced here.
func become(path string, args []string) error {
	err := (&exec.Cmd{Path: path, Args: args, Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr}).Run()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return &cli.Failure{Status: exit.ExitCode()}
	}
	return err
}
