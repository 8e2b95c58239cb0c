//go:build !unix

package signals

import (
	"os"
	"syscall"
)

func notifyStats(chan<- os.Signal) {}
func raise(syscall.Signal)         {}
