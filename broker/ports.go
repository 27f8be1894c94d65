package broker

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net"
	"os"
	"strconv"
	"syscall"

	"github.com/firnlog/firn/broker/internal/config"
)

// address is where clients are told to find a broker.
type address struct {
	host string
	port int32
}

func (a address) String() string { return net.JoinHostPort(a.host, strconv.Itoa(int(a.port))) }

type ports struct {
	kafka, admin net.Listener
	advertised   address
}

// bind listens on both ports, and sets the addresses in s to what they became.
func bind(ctx context.Context, s *config.Settings) (p ports, err error) {
	if p.kafka, err = listen(ctx, "--listen", s.Listen); err != nil {
		return ports{}, err
	}
	if p.admin, err = listen(ctx, "--admin", s.Admin); err != nil {
		_ = p.kafka.Close()
		return ports{}, err
	}
	if p.advertised, err = advertise(s.Listen, s.Advertise, p.kafka.Addr().(*net.TCPAddr).Port); err != nil {
		p.close()
		return ports{}, err
	}
	s.Listen, s.Admin, s.Advertise = p.kafka.Addr().String(), p.admin.Addr().String(), p.advertised.String()
	return p, nil
}

func (p ports) close() {
	_ = p.kafka.Close()
	_ = p.admin.Close()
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
// the logs and the bucket need.
func affordableConnections() int {
	limit := syscall.Rlimit{Cur: 1024}
	_ = syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) // keeps a usual limit if it fails
	return int(min(limit.Cur/3, math.MaxInt32))
}

// advertise chooses the address for clients of a listener that was asked for
// as listen, and was given boundPort.
func advertise(listen, given string, boundPort int) (a address, err error) {
	if given != "" {
		a, err = parseAddress("--advertise", given)
	} else {
		a, err = parseAddress("--listen", listen)
	}
	if err != nil {
		return address{}, err
	}
	if a.port == 0 {
		a.port = int32(boundPort)
	}
	everywhere := net.ParseIP(a.host).IsUnspecified()
	if everywhere && given != "" {
		return address{}, fmt.Errorf("--advertise is %s, which no client can connect to; give this machine's name or address", given)
	}
	if everywhere || a.host == "" {
		if a.host, err = os.Hostname(); err != nil {
			return address{}, fmt.Errorf("find this machine's name: %w; give it with --advertise", err)
		}
	}
	return a, nil
}

func parseAddress(flag, addr string) (address, error) {
	host, portText, err := net.SplitHostPort(addr)
	port, portErr := strconv.ParseUint(portText, 10, 16)
	if err != nil || portErr != nil {
		return address{}, fmt.Errorf("%s is %q; write HOST:PORT, with a port from 0 to 65535", flag, addr)
	}
	return address{host, int32(port)}, nil
}
