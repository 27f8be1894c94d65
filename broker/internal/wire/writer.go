package wire

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	// gatherBytes is how much output is gathered before it is written unasked. It
	// leaves room in a pooled buffer for what TLS adds.
	gatherBytes = 120 << 10

	// stepBytes is the most that one write takes, so that progress shows.
	stepBytes = 256 << 10

	// minDirectBytes is the least run of records worth system calls of its own.
	// Shorter ones are gathered with what surrounds them.
	minDirectBytes = 16 << 10
)

// writer is the sending half of a connection. It holds a buffer only between a
// response and the next flush.
type writer struct {
	socket    net.Conn
	link      *link // nil for plaintext
	pace      *pace
	maxStall  time.Duration
	direct    *direct // made on first use
	gathered  *buffer
	lastWrite time.Time
	err       error // after a failure the stream is out of step, and nothing more is sent
}

// response gathers a response of about some size, and returns its true size.
func (w *writer) response(correlationID int32, body kmsg.Response, about int) (int, error) {
	if w.err != nil {
		return 0, w.err
	}
	buf := w.room(about)
	start := len(buf.b)
	buf.b = body.AppendTo(appendHeader(buf.b, correlationID, body))
	size := len(buf.b) - start
	w.setSize(buf.b[start:], size)
	return size, w.err
}

// appendHeader appends a response header, with its size still to be set.
func appendHeader(b []byte, correlationID int32, body kmsg.Response) []byte {
	b = binary.BigEndian.AppendUint32(b, 0)
	b = binary.BigEndian.AppendUint32(b, uint32(correlationID))
	// A client reads ApiVersions before it knows what the broker speaks, so
	// that header never gained tagged fields.
	if body.IsFlexible() && body.Key() != kmsg.ApiVersions.Int16() {
		b = append(b, 0)
	}
	return b
}

func (w *writer) setSize(header []byte, total int) {
	if total > math.MaxInt32 {
		w.err = fmt.Errorf("a response of %d bytes does not fit the protocol", total)
	}
	binary.BigEndian.PutUint32(header, uint32(total-sizeBytes))
}

// records sends a run of records after all that came before it.
func (w *writer) records(records Records) {
	var to io.Writer = w
	if w.link == nil && records.Len() >= minDirectBytes {
		w.spill(1)
		if w.direct == nil {
			w.direct = &direct{w.socket, w}
		}
		to = w.direct
		w.willWrite()
		w.pace.awaited.Add(1)
		defer w.pace.awaited.Add(-1)
	} else {
		w.room(min(records.Len()+1, gatherBytes-w.pending())) // the end shows in a read that has room
	}
	if w.err != nil {
		return
	}
	n, err := records.WriteTo(to)
	if err == nil && n != int64(records.Len()) {
		err = fmt.Errorf("sent %d bytes of records after announcing %d", n, records.Len())
	}
	if w.err == nil {
		w.err = err
	}
}

// direct is the socket as records are given it, for sendfile.
type direct struct {
	net.Conn
	w *writer
}

func (d *direct) Write(p []byte) (int, error) {
	if d.w.send(p); d.w.err != nil {
		return 0, d.w.err
	}
	return len(p), nil
}

func (d *direct) SyscallConn() (syscall.RawConn, error) {
	if socket, ok := d.Conn.(syscall.Conn); ok {
		return socket.SyscallConn()
	}
	return nil, errors.ErrUnsupported
}

// Sent is told of sendfile's progress.
func (d *direct) Sent(n int) {
	d.w.pace.moved.Add(int64(n))
	d.w.willWrite()
}

// Write gathers p.
func (w *writer) Write(p []byte) (int, error) {
	w.gather(p)
	return len(p), w.err
}

// gather adds p to the output, and copies no more than it must.
func (w *writer) gather(p []byte) {
	if w.pending()+len(p) > gatherBytes {
		w.spill(1)
	}
	if len(p) > gatherBytes {
		w.send(p)
		return
	}
	buf := w.room(len(p))
	buf.b = append(buf.b, p...)
}

// ReadFrom gathers all of r, which spares io.Copy a buffer of its own.
func (w *writer) ReadFrom(r io.Reader) (total int64, err error) {
	for err == nil && w.err == nil {
		var n int
		w.spill(gatherBytes)
		buf := w.room(1)
		n, err = r.Read(buf.b[len(buf.b):min(cap(buf.b), gatherBytes)])
		buf.b = buf.b[:len(buf.b)+n]
		total += int64(n)
	}
	if err == nil || errors.Is(err, io.EOF) {
		err = w.err
	}
	return total, err
}

// flush sends everything and gives the buffer back.
func (w *writer) flush() error {
	if w.gathered != nil {
		w.spill(1)
		w.gathered.free()
		w.gathered = nil
		w.lastWrite = time.Now()
	}
	return w.err
}

// spill writes what is gathered, if that is at least n bytes.
func (w *writer) spill(n int) {
	if w.pending() >= n {
		w.send(w.gathered.b)
		w.gathered.b = w.gathered.b[:0]
	}
}

func (w *writer) send(p []byte) {
	w.pace.awaited.Add(1)
	defer w.pace.awaited.Add(-1)
	for len(p) > 0 && w.err == nil {
		var n int
		if w.willWrite(); w.link != nil {
			n, w.err = w.link.writeThrough(w.socket, p[:min(len(p), gatherBytes)])
		} else {
			n, w.err = w.socket.Write(p[:min(len(p), stepBytes)])
		}
		w.pace.moved.Add(int64(n))
		p = p[n:]
	}
}

func (w *writer) willWrite() { _ = w.socket.SetWriteDeadline(deadline(w.maxStall)) }

func (w *writer) pending() int {
	if w.gathered == nil {
		return 0
	}
	return len(w.gathered.b)
}

// room returns the buffer, with room for n more bytes.
func (w *writer) room(n int) *buffer {
	if w.gathered == nil || cap(w.gathered.b) < w.pending()+n {
		w.gathered = w.gathered.moved(w.pending() + n)
	}
	return w.gathered
}

// held returns the memory of what is gathered, and of sending it.
func (w *writer) held() int {
	if w.gathered == nil {
		return 0
	}
	return cap(w.gathered.b) + w.link.writeCost(w.pending())
}

// cost returns the memory that sending some bytes of records takes. Those that go by
// sendfile need no buffer, and are counted all the same: it stands for their open file.
func (w *writer) cost(n int) int { return bufferBytes(min(n, gatherBytes)) + w.link.writeCost(n) }
