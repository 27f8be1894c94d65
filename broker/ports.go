package broker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net"
	"os"
	"strconv"
	"syscall"

	"github.com/firnlog/firn/broker/internal/auth"
	"github.com/firnlog/firn/broker/internal/cluster"
	"github.com/firnlog/firn/broker/internal/config"
)

// A port is one listener, bound.
type port struct {
	name       string
	socket     net.Listener
	door       *auth.Door
	advertised cluster.Endpoint
}

type ports struct {
	kafka       []*port // in the order of the settings
	peer, admin *port
}

// bind listens on every port, and sets the addresses in s to what they became.
func bind(ctx context.Context, s *config.Settings, guard *auth.Guard, logger *slog.Logger) (_ *ports, err error) {
	all := &ports{admin: &port{}}
	defer func() {
		if err != nil {
			all.close()
		}
	}()
	for i, l := range s.Listeners {
		p, listenFlag, advertiseFlag := &port{name: l.Name}, "--listen", "--advertise"
		if all.kafka = append(all.kafka, p); i > 0 {
			listenFlag, advertiseFlag = "listeners", "advertised.listeners"
		}
		if p.door, err = guard.Door(l.Protection, logger.With("listener", l.Name)); err != nil {
			return nil, fmt.Errorf("the listener %s uses %s: %w", l.Name, l.Protocol(), err)
		}
		if p.socket, err = listen(ctx, listenFlag, l.Listen); err != nil {
			return nil, err
		}
		if p.advertised, err = advertise(advertiseFlag, l, p.socket.Addr().(*net.TCPAddr).Port); err != nil {
			return nil, err
		}
		l.Listen, l.Advertise = p.socket.Addr().String(), p.advertised.Address()
		if l == s.PeerListener {
			all.peer = p
		}
		if l == s.AdminListener {
			all.admin.door = p.door
		}
	}
	if all.admin.socket, err = listen(ctx, "--admin", s.Admin); err != nil {
		return nil, err
	}
	s.Admin = all.admin.socket.Addr().String()
	return all, nil
}

func (all *ports) close() {
	for _, p := range append(all.kafka, all.admin) {
		if p.socket != nil {
			_ = p.socket.Close()
		}
	}
}

// endpoints returns where each listener's clients are to find this broker.
func (all *ports) endpoints() map[string]cluster.Endpoint {
	endpoints := map[string]cluster.Endpoint{}
	for _, p := range all.kafka {
		endpoints[p.name] = p.advertised
	}
	return endpoints
}

func listen(ctx context.Context, flag, addr string) (net.Listener, error) {
	if _, err := parseAddress(flag, addr); err != nil {
		return nil, err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", addr)
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, fmt.Errorf("%s is already in use; stop what is listening there, or choose another address with %s", addr, flag)
	}
	if op, ok := errors.AsType[*net.OpError](err); ok {
		return nil, fmt.Errorf("cannot listen on %s: %w; choose another address with %s", addr, op.Err, flag)
	}
	return listener, err
}

// affordableConnections keeps clients from using up the file descriptors that
// the logs and the bucket need. The logs have a quarter of them, and an eighth
// and some more is left for the bucket, the peers and the admin port.
func affordableConnections() int {
	limit := syscall.Rlimit{Cur: 1024}
	_ = syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) // keeps a usual limit if it fails
	const spare = 256
	all := int(min(limit.Cur, math.MaxInt32))
	return max(all/8*5-spare, all/3)
}

// advertise chooses the address for clients of a listener that was given boundPort.
func advertise(flag string, l *config.Listener, boundPort int) (a cluster.Endpoint, err error) {
	if a, err = parseAddress(flag, cmp.Or(l.Advertise, l.Listen)); err != nil {
		return a, err
	}
	if a.TLS = l.TLS != nil; a.Port == 0 {
		a.Port = int32(boundPort)
	}
	everywhere := net.ParseIP(a.Host).IsUnspecified()
	if everywhere && l.Advertise != "" {
		return a, fmt.Errorf("%s is %s, which no client can connect to; give this machine's name or address", flag, l.Advertise)
	}
	if everywhere || a.Host == "" {
		if a.Host, err = os.Hostname(); err != nil {
			return a, fmt.Errorf("find this machine's name: %w; give it with %s", err, flag)
		}
	}
	return a, nil
}

func parseAddress(flag, addr string) (cluster.Endpoint, error) {
	host, portText, err := net.SplitHostPort(addr)
	port, portErr := strconv.ParseUint(portText, 10, 16)
	if err != nil || portErr != nil {
		return cluster.Endpoint{}, fmt.Errorf("%s is %q; write HOST:PORT, with a port from 0 to 65535", flag, addr)
	}
	return cluster.Endpoint{Host: host, Port: int32(port)}, nil
}
