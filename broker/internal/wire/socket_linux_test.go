package wire

import (
	"context"
	"net"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sys/unix"
)

func TestAConnectionLimitsItsUnsentBytes(t *testing.T) {
	limit := make(chan int, 1)
	c := serveTCP(t, Handle(12, 12, func(ctx context.Context, r *Request, body *kmsg.MetadataRequest) (Reply, error) {
		raw, err := r.conn.raw.(*net.TCPConn).SyscallConn()
		if err == nil {
			err = raw.Control(func(fd uintptr) {
				n, _ := unix.GetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT)
				limit <- n
			})
		}
		if err != nil {
			return Reply{}, err
		}
		return echo(ctx, r, body)
	})).dial()
	expectServed(t, c)
	if got := <-limit; got != maxUnsentBytes {
		t.Fatalf("the limit is %d, want %d", got, maxUnsentBytes)
	}
}
