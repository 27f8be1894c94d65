package admin

import (
	"net"
	"net/http"
	"sync"
)

// The admin port has few clients, and must leave the descriptors to the Kafka ports.
const maxConnections, maxPerAddress = 256, 64

// A crowd counts the port's connections, and closes those that are too many.
type crowd struct {
	mu      sync.Mutex
	members map[net.Conn]string // to its host
	perHost map[string]int
}

func (c *crowd) watch(conn net.Conn, state http.ConnState) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch state {
	case http.StateNew:
		host, _, _ := net.SplitHostPort(conn.RemoteAddr().String())
		if len(c.members) >= maxConnections || c.perHost[host] >= maxPerAddress {
			_ = conn.Close() // nothing has been said, so TLS has no goodbye to wait for
			return
		}
		c.members[conn] = host
		c.perHost[host]++
	case http.StateClosed, http.StateHijacked:
		if host, ok := c.members[conn]; ok {
			delete(c.members, conn)
			if c.perHost[host]--; c.perHost[host] == 0 {
				delete(c.perHost, host)
			}
		}
	}
}
