package wire

import (
	"bytes"
	"io"
	"net"
	"sync"
)

const (
	// minBulkBytes is the least read that is worth a buffer: two TLS records.
	minBulkBytes = 32 << 10
	maxBulkBytes = 256 << 10
)

// link is the socket beneath TLS, which by itself makes a system call for each
// record of 16 KiB. It holds a buffer only within a request's body or a write.
// The methods that a plaintext connection also calls take a nil link.
type link struct {
	net.Conn

	expected int // bytes that are sure to be read soon
	bulk     *buffer
	unread   []byte

	mu      sync.Mutex // TLS may write while it reads
	records *buffer    // set within writeThrough
}

// expect says how much the read that follows has room for.
func (l *link) expect(n int) {
	if l != nil {
		l.expected = n
	}
}

func (l *link) Read(p []byte) (int, error) {
	if len(l.unread) == 0 {
		size := min(l.expected, maxBulkBytes)
		if size < minBulkBytes {
			return l.Conn.Read(p)
		}
		if l.bulk == nil || cap(l.bulk.b) < size {
			l.bulk = l.bulk.moved(size)
		}
		n, err := l.Conn.Read(l.bulk.b[:size])
		if n == 0 {
			return 0, err
		}
		l.unread = l.bulk.b[:n]
	}
	n := copy(p, l.unread)
	if l.unread = l.unread[n:]; len(l.unread) == 0 {
		l.unread = nil
	}
	return n, nil
}

// rest gives the read buffer back. What is left in it is no more than TLS had read ahead.
func (l *link) rest() {
	if l == nil {
		return
	}
	if l.expected = 0; l.bulk != nil {
		l.unread = bytes.Clone(l.unread)
		l.bulk.free()
		l.bulk = nil
	}
}

// writeThrough writes p to the TLS above, and its records in one piece.
func (l *link) writeThrough(secure io.Writer, p []byte) (int, error) {
	l.mu.Lock()
	l.records = newBuffer(sealedBytes(len(p)))
	l.mu.Unlock()
	n, err := secure.Write(p)

	l.mu.Lock()
	defer l.mu.Unlock()
	if err == nil {
		_, err = l.Conn.Write(l.records.b)
	}
	l.records.free()
	l.records = nil
	return n, err
}

func (l *link) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.records == nil {
		return l.Conn.Write(p)
	}
	l.records.b = append(l.records.b, p...)
	return len(p), nil
}

// sealedBytes allows for the small records with which a connection begins.
func sealedBytes(n int) int { return n + n/32 + 64 }

// readCost returns the memory that reading n bytes takes here.
func (l *link) readCost(n int) int {
	if l == nil || n < minBulkBytes {
		return 0
	}
	return bufferBytes(min(n, maxBulkBytes))
}

// writeCost returns the memory that writing n bytes takes here.
func (l *link) writeCost(n int) int {
	if l == nil {
		return 0
	}
	return bufferBytes(sealedBytes(min(n, gatherBytes)))
}
