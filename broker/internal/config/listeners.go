package config

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/firnlog/firn/broker/internal/auth"
)

const plaintext = "PLAINTEXT"

// A Listener is one port for Kafka clients.
type Listener struct {
	Name string // in capitals, since Kafka ignores its case
	// Listen and Advertise are HOST:PORT, or empty unless they were set.
	Listen, Advertise string
	auth.Protection
}

// An endpoint is one NAME://HOST:PORT.
type endpoint struct{ name, host, port string }

func (e endpoint) address() string { return net.JoinHostPort(e.host, e.port) }

// readListeners sets Listeners, with the one that is meant for clients first.
func (s *Settings) readListeners() error {
	bound, err := s.endpoints("listeners")
	if err != nil {
		return err
	}
	advertised, err := s.endpoints("advertised.listeners")
	if err != nil {
		return err
	}
	for _, e := range bound {
		s.Listeners = append(s.Listeners, &Listener{Name: e.name, Listen: e.address()})
	}
	switch {
	case len(bound) > 0:
	case len(s.given["listeners"].List) > 0:
		return errors.New("listeners has only a controller's listener, and Firn needs no controller; add one such as PLAINTEXT://127.0.0.1:9092")
	case len(advertised) > 0:
		s.Listeners = []*Listener{{Name: advertised[0].name}}
	default:
		s.Listeners = []*Listener{{Name: plaintext}}
	}
	for _, e := range advertised {
		l := s.listener(e.name)
		if l == nil {
			return fmt.Errorf("advertised.listeners names %s, and listeners does not; give both the same name", e.name)
		}
		if l.Advertise, err = advertise(e); err != nil {
			return err
		}
	}
	// Where brokers have a listener of their own, another is meant for clients.
	if l := s.Listeners; len(l) > 1 && strings.EqualFold(l[0].Name, s.given["inter.broker.listener.name"].Text) {
		l[0], l[1] = l[1], l[0]
	}
	return nil
}

func (s *Settings) listener(name string) *Listener {
	if i := slices.IndexFunc(s.Listeners, func(l *Listener) bool { return strings.EqualFold(l.Name, name) }); i >= 0 {
		return s.Listeners[i]
	}
	return nil
}

// chooseListeners sets PeerListener and AdminListener, once each has its protection.
func (s *Settings) chooseListeners() (err error) {
	strongest := slices.MaxFunc(s.Listeners, func(a, b *Listener) int { return cmp.Compare(strength(a), strength(b)) })
	if s.AdminListener, err = s.namedListener("admin.listener.name", strongest); err != nil {
		return err
	}
	usual := s.Listeners[0]
	for _, name := range []string{"security.protocol", "security.inter.broker.protocol"} {
		if protocol := s.given[name].Text; protocol != "" {
			i := slices.IndexFunc(s.Listeners, func(l *Listener) bool { return strings.EqualFold(l.Protocol(), protocol) })
			if i < 0 {
				return fmt.Errorf("%s is %q, and no listener has that protocol; add one to listeners", name, protocol)
			}
			usual = s.Listeners[i]
		}
	}
	s.PeerListener, err = s.namedListener("inter.broker.listener.name", usual)
	return err
}

func (s *Settings) namedListener(setting string, usual *Listener) (*Listener, error) {
	name := s.given[setting].Text
	if l := s.listener(name); l != nil || name == "" {
		return cmp.Or(l, usual), nil
	}
	return nil, fmt.Errorf("%s is %q, which is not in listeners", setting, name)
}

// strength counts authentication above TLS. Of two that have both, it prefers passwords,
// which a browser can give.
func strength(l *Listener) (n int) {
	for _, has := range []bool{l.Authenticates(), l.TLS != nil, l.SASL != nil} {
		if n *= 2; has {
			n++
		}
	}
	return n
}

func advertise(e endpoint) (address string, err error) {
	if ip := net.ParseIP(e.host); ip != nil && ip.IsUnspecified() {
		return "", fmt.Errorf("advertised.listeners has %s, which no client can connect to; give this machine's name or address", e.host)
	}
	if e.host == "" {
		if e.host, err = os.Hostname(); err != nil {
			return "", fmt.Errorf("advertised.listeners has no host; give one: %w", err)
		}
	}
	return e.address(), nil
}

// endpoints reads a list of listeners, less a KRaft controller's.
func (s *Settings) endpoints(setting string) (endpoints []endpoint, _ error) {
	for _, item := range s.given[setting].List {
		switch e, ok := parseEndpoint(item); {
		case item == "", ok && s.isController(e.name):
		case !ok:
			return nil, fmt.Errorf("%s has %q; want NAME://HOST:PORT, such as PLAINTEXT://127.0.0.1:9092", setting, item)
		case slices.ContainsFunc(endpoints, func(other endpoint) bool { return other.name == e.name }):
			return nil, fmt.Errorf("%s has %s twice; give each a name of its own, and map it in listener.security.protocol.map", setting, e.name)
		default:
			endpoints = append(endpoints, e)
		}
	}
	return endpoints, nil
}

func parseEndpoint(item string) (endpoint, bool) {
	name, address, _ := strings.Cut(item, "://")
	host, port, err := net.SplitHostPort(address)
	if err == nil {
		_, err = strconv.ParseUint(port, 10, 16)
	}
	return endpoint{strings.ToUpper(name), host, port}, err == nil && name != ""
}

func (s *Settings) isController(name string) bool {
	return name == "CONTROLLER" ||
		slices.ContainsFunc(s.given["controller.listener.names"].List, func(c string) bool { return strings.EqualFold(c, name) })
}

// protocol is the listener's name itself, unless that is mapped.
func (s *Settings) protocol(name string) (protocol string, mapped bool) {
	for _, pair := range s.given["listener.security.protocol.map"].List {
		if from, to, _ := strings.Cut(strings.ToUpper(pair), ":"); strings.TrimSpace(from) == name {
			return strings.TrimSpace(to), true
		}
	}
	return name, false
}
