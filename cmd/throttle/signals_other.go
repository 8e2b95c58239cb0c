//go:build !unix

package main

import (
	"os"
	"syscall"
)

func notifyStats(chan<- os.Signal) {}
func raise(syscall.Signal)         {}
