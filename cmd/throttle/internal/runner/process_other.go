//go:build !unix

package runner

import (
	"os"
	"syscall"
)

func ownSession() *syscall.SysProcAttr { return nil }

func signalGroup(p *os.Process, _ syscall.Signal) {
	_ = p.Kill() // it may just have ended
}

// OnReaderGone does nothing here: a closed output shows in a failed write.
func OnReaderGone(*os.File, func()) {}
