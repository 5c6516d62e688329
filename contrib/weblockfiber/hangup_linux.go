package weblockfiber

import (
	"crypto/tls"
	"net"
	"syscall"

	"golang.org/x/sys/unix"
)

// hangUpCheck returns a function that reports whether the peer has closed conn,
// without reading from it. It returns nil if conn does not expose its socket.
func hangUpCheck(conn net.Conn) func() bool {
	if secure, ok := conn.(*tls.Conn); ok {
		conn = secure.NetConn()
	}
	socket, ok := conn.(syscall.Conn)
	if !ok {
		return nil
	}
	raw, err := socket.SyscallConn()
	if err != nil {
		return nil
	}
	return func() bool {
		var hungUp bool
		closedErr := raw.Control(func(fd uintptr) {
			// POLLRDHUP is reported even behind unread data, such as TLS's closing alert.
			ready, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLRDHUP}}, 0)
			hungUp = err == nil && ready > 0
		})
		return hungUp || closedErr != nil
	}
}
