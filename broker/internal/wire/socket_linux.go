package wire

import (
	"net"
	"syscall"

	"golang.org/x/sys/unix"
)

// maxUnsentBytes is how much the kernel queues beyond what it may send now. Unlike
// a small send buffer, it does not limit what is in flight on a long link.
const maxUnsentBytes = 128 << 10

// limitUnsent keeps a slow consumer from holding megabytes of the kernel's memory,
// and has a fast one served by the write itself, which is cheaper than by the
// kernel's pacing timer. A socket that cannot be told is left as it is.
func limitUnsent(socket net.Conn) {
	sc, ok := socket.(syscall.Conn)
	if !ok {
		return
	}
	raw, err := sc.SyscallConn()
	if err != nil {
		return
	}
	_ = raw.Control(func(fd uintptr) {
		_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, maxUnsentBytes)
	})
}
