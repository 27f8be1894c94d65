package cluster

import (
	"log/slog"
	"net"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/firnlog/firn/internal/testkit/etcdtest"
	"github.com/firnlog/firn/internal/testkit/firnproc"
)

func TestALeaseIsEndedEarlyOnlyIfItIsOverdueAndItsPortIsClosed(t *testing.T) {
	var logged strings.Builder
	c, err := New(t.Context(), Config{Etcd: at(etcdtest.Start(t).URL), Node: 1, Logger: slog.New(slog.NewTextHandler(&logged, nil))})
	if err != nil {
		t.Fatal(err)
	}
	defer c.registry.client.Close()
	c.session, c.self.Phase = &session{lease: 1}, Serving
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	open, closed := listener.Addr().String(), firnproc.ReserveAddr(t)

	// Of a lease of one second, no whole second is ever left.
	ends := func(ttl time.Duration, address string, phase Phase, since int64) bool {
		lease, err := c.registry.grant(t.Context(), ttl)
		if err != nil {
			t.Fatal(err)
		}
		port := netip.MustParseAddrPort(address).Port()
		c.others = View{{Node: 2, Endpoint: Endpoint{Host: "127.0.0.1", Port: int32(port)}, Phase: phase, lease: lease, since: since}}
		c.rebuild()
		logged.Reset()
		_, _ = c.endDeadLeases(t.Context())
		left, err := c.registry.client.TimeToLive(t.Context(), lease)
		return logged.Len() > 0 && err == nil && left.TTL == -1
	}
	if ends(time.Hour, closed, Serving, 1) || ends(time.Second, open, Serving, 1) || ends(time.Second, closed, Leaving, 1) {
		t.Error("the lease of a broker that may be alive was ended")
	}
	for who, since := range map[string]int64{"a peer": 1, "the controller": -1} {
		// On a slow machine the lease may run out before it is looked at.
		for try := 0; !ends(time.Second, closed, Serving, since); try++ {
			if try == 20 {
				t.Fatalf("the lease of %s, which is dead, was left to run out", who)
			}
		}
	}
}
