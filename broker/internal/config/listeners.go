package config

import (
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
)

const plaintext = "PLAINTEXT"

// A listener is one NAME://HOST:PORT. Kafka ignores the case of its name.
type listener struct{ name, host, port string }

func (l listener) address() string { return net.JoinHostPort(l.host, l.port) }

// chooseListener sets Listen and Advertise from the one listener that Firn
// serves, and names those that it does not.
func (s *Settings) chooseListener() (spare []string, err error) {
	bound, err := s.clientListeners("listeners")
	if err != nil {
		return nil, err
	}
	advertised, err := s.clientListeners("advertised.listeners")
	if err != nil {
		return nil, err
	}
	if len(bound) == 0 && len(s.given["listeners"].List) > 0 {
		return nil, errors.New("listeners has only a controller's listener, and Firn needs no controller; add one such as PLAINTEXT://127.0.0.1:9092")
	}
	candidates := bound
	if len(bound) == 0 {
		candidates = advertised
	}
	if len(candidates) == 0 {
		return nil, s.checkProtocol(plaintext, "listeners") // Kafka's default listener
	}

	// Where brokers have a listener of their own, another is meant for clients.
	internal := strings.ToUpper(s.given["inter.broker.listener.name"].Text)
	chosen := candidates[max(0, slices.IndexFunc(candidates, func(l listener) bool { return l.name != internal }))]
	if len(bound) > 0 {
		s.Listen = chosen.address()
	}
	for _, l := range candidates {
		if l != chosen {
			spare = append(spare, fmt.Sprintf("the listener %s (only %s is served)", l.name, chosen.name))
		}
	}
	for _, l := range advertised {
		switch {
		case !slices.ContainsFunc(candidates, func(c listener) bool { return c.name == l.name }):
			return nil, fmt.Errorf("advertised.listeners names %s, and listeners does not; give both the same name", l.name)
		case l.name == chosen.name && s.Advertise == "":
			if s.Advertise, err = advertise(l); err != nil {
				return nil, err
			}
		}
	}
	return spare, nil
}

func advertise(l listener) (address string, err error) {
	if ip := net.ParseIP(l.host); ip != nil && ip.IsUnspecified() {
		return "", fmt.Errorf("advertised.listeners has %s, which no client can connect to; give this machine's name or address", l.host)
	}
	if l.host == "" {
		if l.host, err = os.Hostname(); err != nil {
			return "", fmt.Errorf("advertised.listeners has no host; give one: %w", err)
		}
	}
	return l.address(), nil
}

// clientListeners reads a list of listeners, less a KRaft controller's.
func (s *Settings) clientListeners(setting string) ([]listener, error) {
	var listeners []listener
	for _, item := range s.given[setting].List {
		if item == "" {
			continue
		}
		l, ok := parseListener(item)
		if !ok {
			return nil, fmt.Errorf("%s has %q; want NAME://HOST:PORT, such as PLAINTEXT://127.0.0.1:9092", setting, item)
		}
		if s.isController(l.name) {
			continue
		}
		if err := s.checkProtocol(l.name, setting); err != nil {
			return nil, err
		}
		listeners = append(listeners, l)
	}
	return listeners, nil
}

func (s *Settings) checkProtocol(name, setting string) error {
	switch protocol := s.protocol(name); protocol {
	case plaintext:
		return nil
	case "SSL", "SASL_SSL", "SASL_PLAINTEXT":
		return unsupported(fmt.Sprintf("the listener %s in %s uses %s", name, setting, protocol), "TLS or SASL")
	default:
		return fmt.Errorf("the listener %s in %s has no known protocol; add %[1]s:PLAINTEXT to listener.security.protocol.map", name, setting)
	}
}

func parseListener(item string) (listener, bool) {
	name, address, _ := strings.Cut(item, "://")
	host, port, err := net.SplitHostPort(address)
	if err == nil {
		_, err = strconv.ParseUint(port, 10, 16)
	}
	return listener{strings.ToUpper(name), host, port}, err == nil && name != ""
}

func (s *Settings) isController(name string) bool {
	return name == "CONTROLLER" ||
		slices.ContainsFunc(s.given["controller.listener.names"].List, func(c string) bool { return strings.EqualFold(c, name) })
}

// protocol is the listener's name itself, unless that is mapped.
func (s *Settings) protocol(name string) string {
	for _, pair := range s.given["listener.security.protocol.map"].List {
		if from, to, _ := strings.Cut(strings.ToUpper(pair), ":"); strings.TrimSpace(from) == name {
			return strings.TrimSpace(to)
		}
	}
	return name
}
