//go:build !linux

package weblockfiber

import "net"

// hangUpCheck returns nil, because it needs Linux's POLLRDHUP.
func hangUpCheck(net.Conn) func() bool { return nil }
