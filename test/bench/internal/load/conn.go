package load

import (
	"context"
	"crypto/tls"
	"encoding/binary"
	"io"
	"net"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// The newest versions that name topics, and have headers without tags.
const produceVersion, fetchVersion = 8, 11

// conn is a connection with no client around it, for loads that must leave the
// cores to the broker.
type conn struct {
	net.Conn
	in []byte
}

// dial returns a connection that is closed when ctx ends.
func (t Topic) dial(ctx context.Context) (*conn, error) {
	dial := new(net.Dialer).DialContext
	if t.TLS != nil {
		dial = (&tls.Dialer{Config: t.TLS}).DialContext
	}
	c, err := dial(ctx, "tcp", t.Addr)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { _ = c.Close() })
	return &conn{Conn: c}, nil
}

func frame(dst []byte, req kmsg.Request) []byte {
	return kmsg.NewRequestFormatter().AppendRequest(dst[:0], req, 0)
}

// receive reads the next response, whose records are valid until the one after.
func (c *conn) receive(resp kmsg.Response) error {
	var header [8]byte // the size, and the correlation id
	if _, err := io.ReadFull(c, header[:]); err != nil {
		return err
	}
	size := int(binary.BigEndian.Uint32(header[:])) - 4
	c.in = slices.Grow(c.in[:0], size)[:size]
	if _, err := io.ReadFull(c, c.in); err != nil {
		return err
	}
	return resp.ReadFrom(c.in)
}
