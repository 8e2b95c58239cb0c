//go:build unix && (!linux || portable)

package socket

import (
	"errors"
	"net"
	"syscall"
)

// awaitDatagram returns once a read would not block, or with the socket's pending error.
func awaitDatagram(conn *net.UDPConn) error {
	raw, err := conn.SyscallConn()
	if err != nil {
		return err
	}
	var peekErr error
	err = raw.Read(func(fd uintptr) bool {
		var first [1]byte
		_, _, peekErr = syscall.Recvfrom(int(fd), first[:], syscall.MSG_PEEK)
		return !errors.Is(peekErr, syscall.EAGAIN)
	})
	return errors.Join(err, peekErr)
}
