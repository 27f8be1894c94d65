package wire

import (
	"net"
	"syscall"

	"golang.org/x/sys/unix"
)

// setCork makes the kernel hold back partial packets, or send what it held. It
// only saves packets, so a socket that cannot be corked is left as it is.
func setCork(socket net.Conn, on bool) {
	sc, ok := socket.(syscall.Conn)
	if !ok {
		return
	}
	raw, err := sc.SyscallConn()
	if err != nil {
		return
	}
	value := 0
	if on {
		value = 1
	}
	_ = raw.Control(func(fd uintptr) {
		_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_CORK, value)
	})
}
