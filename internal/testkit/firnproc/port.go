package firnproc

import (
	"net/netip"
	"runtime"
	"syscall"
	"testing"

	"github.com/firnlog/firn/internal/testkit/peers"
)

// ReserveAddr returns a loopback address that refuses connections until a
// server listens on it. On Linux no other process is given its port before the
// test ends, so a server that is killed finds it free again.
func ReserveAddr(t testing.TB) string {
	t.Helper()
	if runtime.GOOS != "linux" {
		return peers.FreeAddr(t)
	}
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatalf("reserve a port: %v", err)
		}
	}
	// The kernel picks no port that a socket is bound to. While that socket does
	// not listen, one that names the port and has SO_REUSEADDR, as Go's do, may.
	syscall.ForkLock.RLock()
	fd, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0)
	if err == nil {
		syscall.CloseOnExec(fd)
	}
	syscall.ForkLock.RUnlock()
	must(err)
	t.Cleanup(func() { _ = syscall.Close(fd) })

	loopback := [4]byte{127, 0, 0, 1}
	must(syscall.SetsockoptInt(fd, syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1))
	must(syscall.Bind(fd, &syscall.SockaddrInet4{Addr: loopback}))
	bound, err := syscall.Getsockname(fd)
	must(err)
	return netip.AddrPortFrom(netip.AddrFrom4(loopback), uint16(bound.(*syscall.SockaddrInet4).Port)).String()
}
