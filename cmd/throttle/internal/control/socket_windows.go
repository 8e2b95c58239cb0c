package control

import (
	"net"

	"golang.org/x/sys/windows"
)

const errRefused = windows.WSAECONNREFUSED

// listenPrivately relies on the directory: Windows has no file modes.
func listenPrivately(addr *net.UnixAddr) (*net.UnixListener, error) {
	return net.ListenUnix("unix", addr)
}
