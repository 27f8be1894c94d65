package broker

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firnlog/firn/broker/internal/auth"
	"github.com/firnlog/firn/broker/internal/peer"
	"github.com/firnlog/firn/broker/internal/wire"
)

// login is who is at the other end of a connection, and how far they are in proving it.
type login struct {
	port   *port
	caller auth.Caller

	mechanism string        // of the last SASL handshake
	exchange  auth.Exchange // while one is under way
	expires   time.Time     // zero if the login lasts

	broker *peer.Host // nil until an Envelope has come
}

// listener returns a port as the server takes it.
func (p *port) listener() wire.Listener {
	return wire.Listener{Listener: p.socket, TLS: p.door.ServerTLS(), Greet: func(peer *wire.Peer) error {
		caller, err := p.door.Identify(peer.Addr.String(), peer.TLS)
		if err != nil {
			return fmt.Errorf("%w: %w", wire.ErrLogin, err)
		}
		peer.State, peer.Stranger = &connState{login: login{port: p, caller: caller}}, p.door.SASL != nil
		return nil
	}}
}

// screen lets only the requests of a login through, until that is complete.
func screen(r *wire.Request) error {
	l := &stateOf(r).login
	switch {
	case l.broker != nil && r.Key != kmsg.Envelope:
		return fmt.Errorf("%w: it sent %s on a connection between brokers", wire.ErrLogin, r.Key.Name())
	case r.Key == kmsg.SASLHandshake, r.Key == kmsg.SASLAuthenticate:
		return nil
	case l.exchange != nil:
		return fmt.Errorf("%w: it sent %s in the middle of its login", wire.ErrLogin, r.Key.Name())
	case r.Key == kmsg.Envelope: // brokers have a login of their own
		return nil
	case r.Peer.Stranger && r.Key == kmsg.ApiVersions:
		return nil
	case r.Peer.Stranger:
		return fmt.Errorf("%w: it sent %s before it had logged in; the listener %s uses %s", wire.ErrLogin, r.Key.Name(), l.port.name, l.port.door.Protocol())
	case l.expired():
		return fmt.Errorf("%w: the login of %s has lasted connections.max.reauth.ms, and the client has not renewed it", wire.ErrLogin, l.caller.Principal)
	}
	return nil
}

func (l *login) expired() bool { return !l.expires.IsZero() && time.Now().After(l.expires) }

var errOtherUser = errors.New("a connection cannot change its user")

// step passes a token to the exchange. Once it has failed, the connection must end.
func (l *login) step(ctx context.Context, p *wire.Peer, token []byte) ([]byte, error) {
	if len(token) > wire.MaxStrangerBytes { // which a renewal could otherwise be
		return nil, fmt.Errorf("%w: a token of %d bytes is over the limit of %d", wire.ErrLogin, len(token), wire.MaxStrangerBytes)
	}
	answer, principal, err := l.exchange(ctx, token)
	if principal != "" && !p.Stranger && principal != l.caller.Principal {
		err = errOtherUser
	}
	if err != nil {
		l.port.door.Delay(ctx)
		return nil, fmt.Errorf("%w: %s: %w", wire.ErrLogin, l.mechanism, err)
	}
	if principal == "" {
		return answer, nil
	}
	l.caller.Principal, l.exchange, p.Stranger, p.OnToken = principal, nil, false, nil
	if limit := l.port.door.SASL.MaxSession; limit > 0 {
		l.expires = time.Now().Add(limit)
	}
	return answer, nil
}
