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
	class := bits.Len(uint(max(n, 1<<minClass) - 1))
	if class > maxClass {
		return &buffer{b: make([]byte, 0, n)}
	}
	if buf, ok := pools[class].Get().(*buffer); ok {
		return buf
	}
	return &buffer{b: make([]byte, 0, 1<<class)}
}

// free gives the buffer back. Appends may have grown it, so it joins the
// largest class that it can serve.
func (buf *buffer) free() {
	if cap(buf.b) <= 1<<maxClass {
		buf.b = buf.b[:0]
		pools[bits.Len(uint(cap(buf.b)))-1].Put(buf)
	}
}
