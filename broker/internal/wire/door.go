package wire

import (
	"container/list"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"
)

const (
	// maxStrangers bounds the connections that are in a TLS handshake or have yet
	// to log in. The memory of a handshake is in no budget.
	maxStrangers = 1024
	// strangerTime is how long a stranger is safe from newcomers, unless its
	// address has more than its share.
	strangerTime = 2 * time.Second
)

var (
	errFull        = errors.New("there are too many connections")
	errAddressFull = errors.New("there are too many connections from its address")
	errStrangers   = errors.New("too many connections have yet to log in")
	errDisplaced   = fmt.Errorf("%w, and a newer one took its place", errStrangers)
)

// door knows the open connections, and decides who gets a place. One that has
// logged in never loses its place; a stranger may, to a newcomer.
type door struct {
	limit     int
	limitFrom func(netip.Addr) int

	mu        sync.Mutex
	conns     map[*conn]struct{} // with those that have lost their seat, and have yet to end
	seated    int
	from      map[netip.Addr]int
	strangers map[netip.Addr]*list.List // oldest first
	doubted   int
	spared    int
}

// seat is a connection's place. The door guards it.
type seat struct {
	addr     netip.Addr
	taken    bool
	since    time.Time
	stranger *list.Element
	// refusal is why it has no place, if it is in a spare one. It does not change.
	refusal error
}

func newDoor(limit int, limitFrom func(netip.Addr) int) *door {
	return &door{limit: limit, limitFrom: limitFrom, conns: map[*conn]struct{}{}, from: map[netip.Addr]int{}, strangers: map[netip.Addr]*list.List{}}
}

// admit gives a new connection a place until it leaves.
func (d *door) admit(c *conn) error {
	var addr netip.Addr
	if tcp, ok := c.peer.Addr.(*net.TCPAddr); ok {
		addr = tcp.AddrPort().Addr().Unmap().WithZone("")
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.limitFrom != nil && d.from[addr] >= d.limitFrom(addr) {
		return fmt.Errorf("%w: %d; raise max.connections.per.ip, or give it a limit in max.connections.per.ip.overrides", errAddressFull, d.from[addr])
	}
	if d.limit > 0 && d.seated >= d.limit && !d.displace(addr) {
		return fmt.Errorf("%w: %d; raise max.connections or ulimit -n to serve more", errFull, d.limit)
	}
	c.seat = seat{addr: addr, taken: true, since: time.Now()}
	d.conns[c] = struct{}{}
	d.seated++
	d.from[addr]++
	return nil
}

// spare lets in a connection that has been refused, if fewer than most are in that way.
func (d *door) spare(c *conn, most int, refusal error) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.spared >= most {
		return false
	}
	c.seat.refusal, d.conns[c] = refusal, struct{}{}
	d.spared++
	return true
}

// doubt counts a connection as a stranger until trust.
func (d *door) doubt(c *conn) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	s := &c.seat
	if s.stranger != nil || !s.taken {
		return nil
	}
	if d.doubted >= maxStrangers && !d.displace(s.addr) {
		return fmt.Errorf("%w: %d", errStrangers, d.doubted)
	}
	if d.strangers[s.addr] == nil {
		d.strangers[s.addr] = list.New()
	}
	s.stranger = d.strangers[s.addr].PushBack(c)
	d.doubted++
	return nil
}

func (d *door) trust(c *conn) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.clear(&c.seat)
}

func (d *door) leave(c *conn) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.vacate(&c.seat)
	if delete(d.conns, c); c.seat.refusal != nil {
		d.spared--
	}
}

// displace closes the oldest stranger of the address that has most, if a newcomer
// has the better right.
func (d *door) displace(newcomer netip.Addr) bool {
	var victim *conn
	most, own := 0, 0
	for addr, strangers := range d.strangers {
		n, oldest := strangers.Len(), strangers.Front().Value.(*conn)
		if n > most || n == most && oldest.seat.since.Before(victim.seat.since) {
			victim, most = oldest, n
		}
		if addr == newcomer {
			own = n
		}
	}
	if victim == nil || most <= own+1 && time.Since(victim.seat.since) < strangerTime {
		return false
	}
	d.vacate(&victim.seat)
	victim.abort(errDisplaced)
	return true
}

func (d *door) clear(s *seat) {
	if s.stranger == nil {
		return
	}
	if d.strangers[s.addr].Remove(s.stranger); d.strangers[s.addr].Len() == 0 {
		delete(d.strangers, s.addr)
	}
	s.stranger = nil
	d.doubted--
}

func (d *door) vacate(s *seat) {
	if d.clear(s); !s.taken {
		return
	}
	s.taken = false
	d.seated--
	if d.from[s.addr]--; d.from[s.addr] == 0 {
		delete(d.from, s.addr)
	}
}

// each calls fn with the connections that are open now.
func (d *door) each(fn func(*conn)) {
	d.mu.Lock()
	conns := slices.Collect(maps.Keys(d.conns))
	d.mu.Unlock()
	for _, c := range conns {
		fn(c)
	}
}
