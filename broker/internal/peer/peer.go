// Package peer carries one broker's questions to another. They travel over a
// Kafka port, as the payload of Envelope requests, so that a cluster needs no other
// address than the one that clients use. Before the first, both sides prove that
// they are of one cluster.
//
// A connection serves one request at a time, and most questions wait for the
// bucket. So each question has a connection to itself, from a pool.
package peer

import (
	"context"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/semaphore"
)

const (
	// maxOpen bounds the questions to one broker that are under way. More wait.
	maxOpen = 256
	// maxIdle bounds the connections to one broker that are kept.
	maxIdle = 32
	// maxAnswerBytes is enough to describe every partition.
	maxAnswerBytes = 64 << 20
	// maxIntroductionBytes bounds an answer from one who has proved nothing.
	maxIntroductionBytes = 1 << 10
	dialTime             = 3 * time.Second
)

var formatter = kmsg.NewRequestFormatter(kmsg.FormatterClientID("firn-peer"))

// A Target is where a broker listens.
type Target struct {
	Address string
	TLS     bool
}

// A Client is safe for concurrent use, once its fields are set.
type Client struct {
	// Secret is the cluster's.
	Secret []byte
	// Certificate returns what to show a broker that asks for one.
	Certificate func() *tls.Certificate

	mu     sync.Mutex
	pools  map[Target]*pool
	closed bool
}

type pool struct {
	open *semaphore.Weighted
	idle []net.Conn
}

// Ask sends a payload to a broker, and returns the response. The other side may
// act on it more than once, and after an error too, at any later time.
func (c *Client) Ask(ctx context.Context, to Target, payload []byte) (*kmsg.EnvelopeResponse, error) {
	p := c.pool(to)
	if err := p.open.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer p.open.Release(1)
	for {
		conn, reused := c.take(p), true
		if conn == nil {
			var err error
			if conn, err = c.connect(ctx, to); err != nil {
				return nil, err
			}
			reused = false
		}
		resp, err := exchange(ctx, conn, payload, maxAnswerBytes)
		if err == nil {
			c.keep(p, conn)
			return resp, nil
		}
		_ = conn.Close()
		// The other side may have closed a connection while it was idle.
		if !reused || ctx.Err() != nil {
			return nil, err
		}
	}
}

// connect returns a connection whose two sides know each other.
func (c *Client) connect(ctx context.Context, to Target) (net.Conn, error) {
	conn, err := Dial(ctx, to.Address)
	if err != nil {
		return nil, err
	}
	if to.TLS {
		conn = tls.Client(conn, &tls.Config{
			// The introduction is bound to this session, and proves more than a certificate
			// would: that the other end is of this cluster, whatever names it has.
			InsecureSkipVerify:   true,
			GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return c.Certificate(), nil },
		})
	}
	if err := c.introduce(ctx, conn); err != nil {
		_ = conn.Close()
		return nil, err
	}
	return conn, nil
}

// Dial connects to a port.
func Dial(ctx context.Context, address string) (net.Conn, error) {
	return (&net.Dialer{Timeout: dialTime}).DialContext(ctx, "tcp", address)
}

func exchange(ctx context.Context, conn net.Conn, payload []byte, maxBytes uint32) (resp *kmsg.EnvelopeResponse, err error) {
	stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
	defer func() {
		if !stop() {
			resp, err = nil, context.Cause(ctx)
		}
	}()
	request := formatter.AppendRequest(nil, &kmsg.EnvelopeRequest{RequestData: payload, ClientHostAddress: []byte{}}, 0)
	if _, err := conn.Write(request); err != nil {
		return nil, err
	}
	var header struct {
		Size          uint32
		CorrelationID int32
		Tags          uint8
	}
	if err := binary.Read(conn, binary.BigEndian, &header); errors.Is(err, io.EOF) {
		return nil, errors.New("it hung up, so it is stopping or no broker of a cluster")
	} else if err != nil {
		return nil, err
	}
	const counted = 5 // the header's bytes that Size includes
	if header.Size < counted || header.Size > maxBytes || header.CorrelationID != 0 || header.Tags != 0 {
		return nil, errors.New("it does not answer as a broker does")
	}
	body := make([]byte, header.Size-counted)
	if _, err := io.ReadFull(conn, body); err != nil {
		return nil, err
	}
	resp = kmsg.NewPtrEnvelopeResponse()
	if err := resp.ReadFrom(body); err != nil {
		return nil, fmt.Errorf("it does not answer as a broker does: %w", err)
	}
	return resp, nil
}

func (c *Client) pool(to Target) *pool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.pools == nil {
		c.pools = map[Target]*pool{}
	}
	if c.pools[to] == nil {
		c.pools[to] = &pool{open: semaphore.NewWeighted(maxOpen)}
	}
	return c.pools[to]
}

func (c *Client) take(p *pool) (conn net.Conn) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if n := len(p.idle); n > 0 {
		conn, p.idle = p.idle[n-1], p.idle[:n-1]
	}
	return conn
}

func (c *Client) keep(p *pool, conn net.Conn) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed || len(p.idle) == maxIdle {
		_ = conn.Close()
	} else {
		p.idle = append(p.idle, conn)
	}
}

// Close closes the idle connections, and the others as their questions end.
func (c *Client) Close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closed = true
	for _, p := range c.pools {
		for _, conn := range p.idle {
			_ = conn.Close()
		}
		p.idle = nil
	}
}
