package socket

import "net"

// awaitDatagram returns once a read would not block, or with the socket's pending error.
func awaitDatagram(conn *net.UDPConn) error {
	raw, err := conn.SyscallConn()
	if err != nil {
		return err
	}
	calls := 0 // between two of them, Go waits with a peek of its own
	return raw.Read(func(uintptr) bool {
		calls++
		return calls > 1
	})
}
