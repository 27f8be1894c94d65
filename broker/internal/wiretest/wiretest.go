// Package wiretest is a Kafka client for tests that does only what it is told:
// it sends requests at the version given, and never retries or reconnects.
package wiretest

import (
	"encoding/binary"
	"errors"
	"io"
	"net"
	"os"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Patience is how long a test waits for what must happen, so that a hang
// becomes a failure with a line number.
const Patience = 60 * time.Second

// Conn is one connection. Any failure ends the test.
type Conn struct {
	net.Conn
	t              testing.TB
	sent, received int32
}

// Dial connects to addr until the test ends.
func Dial(t testing.TB, addr string) *Conn {
	t.Helper()
	socket, err := net.Dial("tcp", addr)
	if err != nil {
		t.Fatal(err)
	}
	return Over(t, socket)
}

// Over uses socket until the test ends.
func Over(t testing.TB, socket net.Conn) *Conn {
	t.Cleanup(func() { _ = socket.Close() })
	return &Conn{Conn: socket, t: t}
}

// Frame encodes a request, with its size and header.
func Frame(req kmsg.Request, correlationID int32) []byte {
	return kmsg.NewRequestFormatter(kmsg.FormatterClientID("test")).AppendRequest(nil, req, correlationID)
}

// Send writes requests, all at once.
func (c *Conn) Send(reqs ...kmsg.Request) {
	c.t.Helper()
	var frames []byte
	for _, req := range reqs {
		c.sent++
		frames = append(frames, Frame(req, c.sent)...)
	}
	c.SendBytes(frames)
}

// SendBytes writes b as it is.
func (c *Conn) SendBytes(b []byte) {
	c.t.Helper()
	_ = c.SetWriteDeadline(time.Now().Add(Patience))
	if _, err := c.Write(b); err != nil {
		c.t.Fatalf("send: %v", err)
	}
}

// Skip expects no answer to the oldest request that has none yet.
func (c *Conn) Skip() { c.received++ }

// Receive decodes into resp, at its version, the answer to the oldest request
// that has none yet. The answer must encode back to the same length.
func (c *Conn) Receive(resp kmsg.Response) {
	c.t.Helper()
	_ = c.SetReadDeadline(time.Now().Add(Patience))
	name := kmsg.NameForKey(resp.Key())
	read := func(n uint32) []byte {
		c.t.Helper()
		b := make([]byte, n)
		if _, err := io.ReadFull(c, b); err != nil {
			c.t.Fatalf("receive %s v%d: %v", name, resp.GetVersion(), err)
		}
		return b
	}
	frame := read(binary.BigEndian.Uint32(read(4)))
	c.received++
	if id := int32(binary.BigEndian.Uint32(frame)); id != c.received {
		c.t.Fatalf("got the answer to request %d, want %d", id, c.received)
	}
	body := frame[4:]
	if resp.IsFlexible() && resp.Key() != kmsg.ApiVersions.Int16() {
		body = body[1:] // no tagged fields
	}
	if err := resp.ReadFrom(body); err != nil {
		c.t.Fatalf("decode %s v%d: %v", name, resp.GetVersion(), err)
	}
	if n := len(resp.AppendTo(nil)); n != len(body) {
		c.t.Fatalf("%s v%d has %d bytes, and what it holds takes %d", name, resp.GetVersion(), len(body), n)
	}
}

// Answer receives the answer to req.
func Answer[R kmsg.Response](c *Conn, req kmsg.Request) R {
	c.t.Helper()
	resp := req.ResponseKind()
	c.Receive(resp)
	return resp.(R)
}

// Ask sends req and receives its answer.
func Ask[R kmsg.Response](c *Conn, req kmsg.Request) R {
	c.t.Helper()
	c.Send(req)
	return Answer[R](c, req)
}

// ExpectClosed waits for the other end to close, with nothing more sent.
func (c *Conn) ExpectClosed() {
	c.t.Helper()
	_ = c.SetReadDeadline(time.Now().Add(Patience))
	if n, err := c.Read(make([]byte, 1)); n > 0 || errors.Is(err, os.ErrDeadlineExceeded) {
		c.t.Fatalf("the connection is still open: read %d bytes, %v", n, err)
	}
}
