package wire

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	// gatherBytes is how much output is gathered before it is written unasked.
	gatherBytes = 64 << 10

	// minDirectBytes is the least run of records worth system calls of its own.
	// Shorter ones are gathered with what surrounds them.
	minDirectBytes = 16 << 10
)

// writer is the sending half of a connection. It holds a buffer only between a
// response and the next flush.
type writer struct {
	socket    net.Conn
	maxStall  time.Duration
	gathered  *buffer
	lastWrite time.Time
	err       error // after a failure the stream is out of step, and nothing more is sent
}

// response sends a reply or gathers it for flush, and returns its size.
func (w *writer) response(correlationID int32, reply Reply) (int, error) {
	if w.err != nil {
		return 0, w.err
	}
	if fetch, ok := reply.Body.(*kmsg.FetchResponse); ok {
		return w.fetchResponse(correlationID, fetch, reply.Records)
	}
	buf := w.buffer()
	start := len(buf.b)
	buf.b = reply.Body.AppendTo(appendHeader(buf.b, correlationID, reply.Body))
	size := len(buf.b) - start
	w.setSize(buf.b[start:], size)
	w.spill(gatherBytes)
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
	direct := records.Len() >= minDirectBytes
	if direct {
		w.spill(1)
	}
	if w.err != nil {
		return
	}
	var to io.Writer = w
	if direct {
		w.willWrite()
		to = w.socket
	}
	n, err := records.WriteTo(to)
	if err == nil && n != int64(records.Len()) {
		err = fmt.Errorf("sent %d bytes of records after announcing %d", n, records.Len())
	}
	if w.err == nil {
		w.err = err
	}
}

// Write gathers p.
func (w *writer) Write(p []byte) (int, error) {
	buf := w.buffer()
	buf.b = append(buf.b, p...)
	w.spill(gatherBytes)
	return len(p), w.err
}

// ReadFrom gathers all of r, which spares io.Copy a buffer of its own.
func (w *writer) ReadFrom(r io.Reader) (total int64, err error) {
	for buf := w.buffer(); err == nil; {
		var n int
		buf.b = slices.Grow(buf.b, minDirectBytes)
		n, err = r.Read(buf.b[len(buf.b):cap(buf.b)])
		buf.b = buf.b[:len(buf.b)+n]
		total += int64(n)
		w.spill(gatherBytes)
	}
	if errors.Is(err, io.EOF) {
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
	buf := w.buffer()
	if len(buf.b) < n {
		return
	}
	if w.err == nil {
		w.willWrite()
		_, w.err = w.socket.Write(buf.b)
	}
	buf.b = buf.b[:0]
}

func (w *writer) willWrite() { _ = w.socket.SetWriteDeadline(deadline(w.maxStall)) }

func (w *writer) buffer() *buffer {
	if w.gathered == nil {
		// Large enough from the start: one that grew would go back to another pool.
		w.gathered = newBuffer(gatherBytes + minDirectBytes)
	}
	return w.gathered
}
