//go:build unix

package control

import (
	"net"
	"syscall"
)

const errRefused = syscall.ECONNREFUSED

// listenPrivately has the socket born with mode 0600. A chmod afterwards would
// leave a moment in which anyone could connect.
func listenPrivately(addr *net.UnixAddr) (*net.UnixListener, error) {
	defer syscall.Umask(syscall.Umask(0o177))
	return net.ListenUnix("unix", addr)
}
