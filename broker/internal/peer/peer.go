// Package peer carries one broker's questions to another. They travel over the
// Kafka port, as the payload of Envelope requests, so that a cluster needs no other
// address than the one that clients use.
//
// A connection serves one request at a time, and most questions wait for the
// bucket. So each question has a connection to itself, from a pool.
package peer

import (
	"context"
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
	dialTime       = 3 * time.Second
)

var formatter = kmsg.NewRequestFormatter(kmsg.FormatterClientID("firn-peer"))

// A Client is safe for concurrent use. Its zero value is ready.
type Client struct {
	mu     sync.Mutex
	pools  map[string]*pool
	closed bool
}

type pool struct {
	open *semaphore.Weighted
	idle []net.Conn
}

// Ask sends a payload to an address, and returns the response. The other side may
// act on it more than once, and after an error too, at any later time.
func (c *Client) Ask(ctx context.Context, address string, payload []byte) (*kmsg.EnvelopeResponse, error) {
	p := c.pool(address)
	if err := p.open.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer p.open.Release(1)
	request := formatter.AppendRequest(nil, &kmsg.EnvelopeRequest{RequestData: payload, ClientHostAddress: []byte{}}, 0)
	for {
		conn, reused := c.take(p), true
		if conn == nil {
			var err error
			if conn, err = Dial(ctx, address); err != nil {
				return nil, err
			}
			reused = false
		}
		resp, err := exchange(ctx, conn, request)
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

// Dial connects to a broker.
func Dial(ctx context.Context, address string) (net.Conn, error) {
	return (&net.Dialer{Timeout: dialTime}).DialContext(ctx, "tcp", address)
}

func exchange(ctx context.Context, conn net.Conn, request []byte) (resp *kmsg.EnvelopeResponse, err error) {
	stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
	defer func() {
		if !stop() {
			resp, err = nil, context.Cause(ctx)
		}
	}()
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
	if header.Size < counted || header.Size > maxAnswerBytes || header.CorrelationID != 0 || header.Tags != 0 {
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

func (c *Client) pool(address string) *pool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.pools == nil {
		c.pools = map[string]*pool{}
	}
	if c.pools[address] == nil {
		c.pools[address] = &pool{open: semaphore.NewWeighted(maxOpen)}
	}
	return c.pools[address]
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
