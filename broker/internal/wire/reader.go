package wire

import (
	"bufio"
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
	// arrived. Growing it moves about a sixteenth of them.
	trustFactor = 16
)

// longAgo is a deadline that interrupts a read at once.
var longAgo = time.Unix(1, 0)

// reader is the receiving half of a connection. Only stop may be called from
// another goroutine.
type reader struct {
	socket  net.Conn
	ahead   *bufio.Reader
	maxIdle time.Duration
	stopped atomic.Bool
	watcher chan struct{} // closed when the watching goroutine ends; nil if there is none
}

func newReader(socket net.Conn, maxIdle time.Duration) *reader {
	r := &reader{socket: socket, maxIdle: maxIdle}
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
	return r.socket.Read(p)
}

// stop fails the read in progress and all later ones.
func (r *reader) stop() {
	r.stopped.Store(true)
	_ = r.socket.SetReadDeadline(longAgo)
}

// read returns the next n bytes in a buffer that the caller frees.
func (r *reader) read(n int) (*buffer, error) {
	first, err := r.ahead.Peek(min(n, readAheadBytes))
	if err != nil {
		return nil, err
	}
	room := roomFor(n, len(first))
	buf := newBuffer(room)
	for {
		if _, err := io.ReadFull(r.ahead, buf.b[len(buf.b):room]); err != nil {
			buf.free()
			return nil, err
		}
		buf.b = buf.b[:room]
		if room == n {
			return buf, nil
		}
		room = roomFor(n, room)
		larger := newBuffer(room)
		larger.b = append(larger.b, buf.b...)
		buf.free()
		buf = larger
	}
}

// roomFor counts down from the declared size, so that the last and largest
// step is a whole one.
func roomFor(declared, arrived int) int {
	room := declared
	for room > arrived*trustFactor {
		room = (room + trustFactor - 1) / trustFactor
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
