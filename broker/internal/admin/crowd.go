package admin

import (
	"crypto/tls"
	"net"
	"net/http"
	"sync"
)

// The admin port has few clients, and must leave the descriptors to the Kafka ports.
const maxConnections, maxPerAddress = 256, 64

// A crowd keeps the port's connections within their limits. One with no request under
// way gives its place to a newcomer, so that idlers cannot shut out a health probe.
type crowd struct {
	mu      sync.Mutex
	members map[net.Conn]*member
	changes int64
}

type member struct {
	host  string
	busy  bool
	since int64 // in changes
}

func (c *crowd) watch(conn net.Conn, state http.ConnState) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.changes++
	switch m := c.members[conn]; {
	case state == http.StateNew:
		host, _, _ := net.SplitHostPort(conn.RemoteAddr().String())
		c.members[conn] = &member{host: host, since: c.changes}
		c.makeRoom(host)
	case m == nil:
	case state == http.StateActive, state == http.StateIdle:
		m.busy, m.since = state == http.StateActive, c.changes
	default:
		delete(c.members, conn)
	}
}

// makeRoom closes the connection that has waited longest, if there is one too many.
// That is the newcomer if all others are busy.
func (c *crowd) makeRoom(host string) {
	neighbours := 0
	for _, m := range c.members {
		if m.host == host {
			neighbours++
		}
	}
	if len(c.members) <= maxConnections && neighbours <= maxPerAddress {
		return
	}
	var oldest net.Conn
	for conn, m := range c.members {
		if !m.busy && (neighbours <= maxPerAddress || m.host == host) && (oldest == nil || m.since < c.members[oldest].since) {
			oldest = conn
		}
	}
	delete(c.members, oldest)
	if secure, ok := oldest.(*tls.Conn); ok {
		oldest = secure.NetConn() // TLS would wait to say goodbye
	}
	_ = oldest.Close()
}
