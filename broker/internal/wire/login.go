package wire

import (
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"time"
)

// MaxStrangerBytes bounds a request from a peer that has yet to log in.
const MaxStrangerBytes = 64 << 10

// ErrLogin marks a handler's error as a failure to authenticate.
var ErrLogin = errors.New("authentication failed")

// A Listener is a port, and what is asked of those who connect to it.
type Listener struct {
	net.Listener
	// TLS is nil for plaintext.
	TLS *tls.Config
	// Greet, if set, is told of each peer before its first request, and after its
	// TLS handshake. An error closes the connection.
	Greet func(*Peer) error
	// Spare is how many connections it takes past every limit, for Envelopes alone, so
	// that clients cannot keep out the other brokers. Each is a stranger at first.
	Spare int
}

// greet starts the time to log in, which covers the TLS handshake too.
func (c *conn) greet(l Listener) error {
	if limit := c.server.opts.MaxLoginTime; limit > 0 {
		c.loginTimer = time.AfterFunc(limit, func() { c.abort(fmt.Errorf("%w: it took over %v", ErrLogin, limit)) })
	}
	if secure, ok := c.socket.(*tls.Conn); ok {
		if err := c.server.door.doubt(c); err != nil {
			return err
		}
		switch err := secure.HandshakeContext(c.handling); {
		case err != nil && (peerLeft(err) || c.handling.Err() != nil):
			return errHungUp
		case err != nil:
			return fmt.Errorf("%w: TLS: %w", ErrLogin, err)
		}
		c.peer.TLS = new(secure.ConnectionState())
	}
	if l.Greet != nil {
		if err := l.Greet(&c.peer); err != nil {
			return err
		}
	}
	if c.peer.Stranger = c.peer.Stranger || c.seat.refusal != nil; c.peer.Stranger {
		return c.server.door.doubt(c)
	}
	return nil
}

// endLogin lifts what is asked of a stranger.
func (c *conn) endLogin() {
	if !c.known {
		c.known = true
		c.server.door.trust(c)
	}
	if c.loginTimer != nil {
		c.loginTimer.Stop()
		c.loginTimer = nil
	}
}

// serveToken passes one bare SASL token to the peer's OnToken, and sends its answer.
func (c *conn) serveToken() error {
	prefix, err := c.in.ahead.Peek(sizeBytes)
	if err != nil {
		return err
	}
	size := binary.BigEndian.Uint32(prefix)
	if size > MaxStrangerBytes {
		return fmt.Errorf("%w: a SASL token of %d bytes is over the limit of %d", errProtocol, size, MaxStrangerBytes)
	}
	claim := c.account.open(int(size))
	defer claim.release()
	frame, err := c.in.read(c.handling, sizeBytes+int(size), &claim)
	if err != nil {
		return err
	}
	defer frame.free()
	answer, err := c.peer.OnToken(c.handling, frame.b[sizeBytes:])
	if err != nil {
		return err
	}
	c.out.gather(append(binary.BigEndian.AppendUint32(nil, uint32(len(answer))), answer...))
	return c.out.flush()
}
