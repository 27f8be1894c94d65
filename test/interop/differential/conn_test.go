package differential

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firnlog/firn/internal/testkit/firnproc"
)

// A conn sends requests as they are, one at a time, and never retries.
type conn struct {
	t      *testing.T
	socket net.Conn
	sent   int32
}

func dial(t *testing.T, addr string) *conn {
	socket, err := net.Dial("tcp", addr)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { socket.Close() })
	return &conn{t: t, socket: socket}
}

func (c *conn) write(req kmsg.Request) {
	c.sent++
	c.writeFrame(kmsg.NewRequestFormatter(kmsg.FormatterClientID("differential")).AppendRequest(nil, req, c.sent)[4:])
}

// writeFrame leaves a failure to readFrame, which finds the connection closed.
func (c *conn) writeFrame(frame []byte) {
	_ = c.socket.SetDeadline(time.Now().Add(firnproc.Patience))
	_, _ = c.socket.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(frame))), frame...))
}

// readFrame returns nil if the broker hung up.
func (c *conn) readFrame(awaited string) []byte {
	frame := make([]byte, 4)
	_, err := io.ReadFull(c.socket, frame)
	if err == nil {
		frame = make([]byte, binary.BigEndian.Uint32(frame))
		_, err = io.ReadFull(c.socket, frame)
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		c.t.Fatalf("%s gave no answer to %s", c.socket.RemoteAddr(), awaited)
	} else if err != nil {
		return nil
	}
	return frame
}

// read returns the answer to the last request, or nil if the broker hung up.
func (c *conn) read(req kmsg.Request) kmsg.Response {
	name := kmsg.NameForKey(req.Key())
	frame := c.readFrame(fmt.Sprintf("%s v%d", name, req.GetVersion()))
	if frame == nil {
		return nil
	}
	if id := int32(binary.BigEndian.Uint32(frame)); id != c.sent {
		c.t.Fatalf("got the answer to request %d, want %d", id, c.sent)
	}

	resp, body := req.ResponseKind(), frame[4:]
	switch {
	case req.Key() == kmsg.ApiVersions.Int16() && req.GetVersion() > req.MaxVersion():
		resp.SetVersion(0) // the one that every client can read
	case req.Key() != kmsg.ApiVersions.Int16() && resp.IsFlexible():
		body = body[1:] // the header's tagged fields
	}
	if err := resp.ReadFrom(body); err != nil {
		c.t.Fatalf("decode %s v%d: %v", name, req.GetVersion(), err)
	}
	return resp
}
