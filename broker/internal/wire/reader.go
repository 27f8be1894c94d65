package wire

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net"
	"os"
	"sync/atomic"
	"time"
)

const (
	// readAheadBytes is all the buffer that an idle connection keeps. Reads at
	// least this large bypass it.
	readAheadBytes = 1 << 10

	// A request is given room for trustFactor times the bytes that have
	// arrived. Growing it moves about a sixteenth of them. While the budget is
	// filling up, it is given waryFactor.
	trustFactor, waryFactor = 16, 4
)

// longAgo is a deadline that interrupts a read at once.
var longAgo = time.Unix(1, 0)

// reader is the receiving half of a connection. Only stop may be called from
// another goroutine.
type reader struct {
	socket  net.Conn
	link    *link // nil for plaintext
	pace    *pace
	ahead   *bufio.Reader
	maxIdle time.Duration
	stopped atomic.Bool
	watcher chan struct{} // closed when the watching goroutine ends; nil if there is none
}

func newReader(socket net.Conn, link *link, pace *pace, maxIdle time.Duration) *reader {
	r := &reader{socket: socket, link: link, pace: pace, maxIdle: maxIdle}
	r.ahead = bufio.NewReaderSize(readerFunc(r.fill), readAheadBytes)
	return r
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

// fill reads the socket, within the idle limit unless a watcher is asking: a
// peer that waits for an answer is not idle.
func (r *reader) fill(p []byte) (int, error) {
	if r.watcher == nil {
		_ = r.socket.SetReadDeadline(deadline(r.maxIdle))
	}
	// Checked after the deadline is set, which may have undone stop's.
	if r.stopped.Load() {
		return 0, os.ErrDeadlineExceeded
	}
	r.link.expect(len(p))
	n, err := r.socket.Read(p)
	r.pace.moved.Add(int64(n))
	return n, err
}

// stop fails the read in progress and all later ones.
func (r *reader) stop() {
	r.stopped.Store(true)
	_ = r.socket.SetReadDeadline(longAgo)
}

// read returns the next n bytes in a buffer that the caller frees. The claim grows
// with it, and nothing is read while that waits.
func (r *reader) read(ctx context.Context, n int, c *claim) (*buffer, error) {
	first, err := r.ahead.Peek(min(n, readAheadBytes))
	if err != nil {
		return nil, err
	}
	defer r.link.rest()
	var buf *buffer
	for arrived, held := len(first), 0; ; {
		room := roomFor(n, arrived, c.trust())
		if err := c.grow(ctx, held+bufferBytes(room)+r.link.readCost(room)); err != nil {
			buf.free()
			return nil, err
		}
		buf = buf.moved(room)
		r.pace.awaited.Add(1)
		_, err := io.ReadFull(r.ahead, buf.b[len(buf.b):room])
		r.pace.awaited.Add(-1)
		if err != nil {
			buf.free()
			return nil, err
		}
		if buf.b = buf.b[:room]; room == n {
			return buf, nil
		}
		arrived, held = room, cap(buf.b)
	}
}

// roomFor counts down from the declared size, so that the last and largest
// step is a whole one.
func roomFor(declared, arrived, factor int) int {
	room := declared
	for room > arrived*factor {
		room = (room + factor - 1) / factor
	}
	return room
}

// watch reads ahead in the background until unwatch, and calls hungUp if the
// stream ends. It cannot see an end that lies behind more requests than the
// read-ahead holds.
func (r *reader) watch(hungUp func()) {
	if r.watcher != nil {
		return
	}
	done := make(chan struct{})
	r.watcher = done
	_ = r.socket.SetReadDeadline(time.Time{})
	go func() {
		defer close(done)
		var err error
		for err == nil {
			_, err = r.ahead.Peek(r.ahead.Buffered() + 1)
		}
		if !errors.Is(err, bufio.ErrBufferFull) && !errors.Is(err, os.ErrDeadlineExceeded) {
			hungUp()
		}
	}()
}

func (r *reader) unwatch() {
	if r.watcher != nil {
		_ = r.socket.SetReadDeadline(longAgo)
		<-r.watcher
		r.watcher = nil
	}
}

// deadline returns the time limit from now, or no deadline for no limit.
func deadline(limit time.Duration) time.Time {
	if limit <= 0 {
		return time.Time{}
	}
	return time.Now().Add(limit)
}
