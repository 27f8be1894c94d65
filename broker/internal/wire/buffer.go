package wire

import (
	"math/bits"
	"sync"
)

// Pooled buffers come in powers of two. Larger ones are rare, and are left to
// the collector.
const (
	minClass = 10 // 1 KiB
	maxClass = 24 // 16 MiB
)

var pools [maxClass + 1]sync.Pool

type buffer struct{ b []byte }

// newBuffer returns an empty buffer with room for n bytes.
func newBuffer(n int) *buffer {
	class := classOf(n)
	if class > maxClass {
		return &buffer{b: make([]byte, 0, n)}
	}
	if buf, ok := pools[class].Get().(*buffer); ok {
		return buf
	}
	return &buffer{b: make([]byte, 0, 1<<class)}
}

func classOf(n int) int { return bits.Len(uint(max(n, 1<<minClass) - 1)) }

// bufferBytes returns the memory of a buffer with room for n bytes.
func bufferBytes(n int) int {
	if class := classOf(n); class <= maxClass {
		return 1 << class
	}
	return n
}

// moved returns a buffer with the same bytes and room for n in all, and frees buf,
// which may be nil.
func (buf *buffer) moved(n int) *buffer {
	larger := newBuffer(n)
	if buf != nil {
		larger.b = append(larger.b, buf.b...)
		buf.free()
	}
	return larger
}

// free gives the buffer back. Appends may have grown it, so it joins the
// largest class that it can serve.
func (buf *buffer) free() {
	if buf != nil && cap(buf.b) <= 1<<maxClass {
		buf.b = buf.b[:0]
		pools[bits.Len(uint(cap(buf.b)))-1].Put(buf)
	}
}
