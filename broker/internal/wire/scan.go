package wire

import (
	"encoding/binary"
	"errors"
	"fmt"
)

const (
	// maxEntries bounds the array elements and tagged fields of a request. It is
	// enough to name 100,000 topics and a partition of each.
	maxEntries = 250_000

	// entryBytes is what an entry is counted as besides its decoded self: the
	// handler's note of it, and its part of the answer.
	entryBytes = 512
	// taggedFactor is above what a byte within a tagged field can decode into.
	taggedFactor = 128
	// maxTaggedBytes bounds those bytes in one request. Clients send a few.
	maxTaggedBytes = 1 << 20
)

var (
	errCutShort       = errors.New("it is cut short")
	errTooManyEntries = fmt.Errorf("it has more than %d array elements and tagged fields; split it", maxEntries)
	errTooMuchTagged  = fmt.Errorf("its tagged fields take more than %d bytes", maxTaggedBytes)
)

// scanner steps over fields without decoding them. After a field that does not
// fit, every length is 0 and err is set.
type scanner struct {
	rest     []byte
	flexible bool // lengths are varints, and structures end with tagged fields
	entries  int  // array elements and tagged fields announced so far
	tagged   int  // bytes within tagged fields
	memory   int  // that all of it takes, once decoded and answered
	err      error
}

func (s *scanner) take(n int) []byte {
	if n > len(s.rest) {
		s.fail(errCutShort)
		return nil
	}
	b := s.rest[:n]
	s.rest = s.rest[n:]
	return b
}

// uvarint reads a varint of 32 bits.
func (s *scanner) uvarint() int {
	v, n := binary.Uvarint(s.rest)
	if n <= 0 || v>>32 != 0 {
		s.fail(errCutShort)
		return 0
	}
	s.rest = s.rest[n:]
	return int(v)
}

// length reads a length that takes width bytes unless it is flexible. Null is 0.
func (s *scanner) length(width int) int {
	if s.flexible {
		return max(s.uvarint()-1, 0)
	}
	switch b := s.take(width); len(b) {
	case 2:
		return max(int(int16(binary.BigEndian.Uint16(b))), 0)
	case 4:
		return max(int(int32(binary.BigEndian.Uint32(b))), 0)
	}
	return 0
}

func (s *scanner) string() []byte { return s.take(s.length(2)) }

func (s *scanner) fail(err error) {
	if s.rest = nil; s.err == nil {
		s.err = err
	}
}

// announce counts n entries, each of which decodes into some bytes.
func (s *scanner) announce(n, bytes int) {
	s.memory += n * (bytes + entryBytes)
	if s.entries += n; s.entries > maxEntries {
		s.fail(errTooManyEntries)
	}
}

func (s *scanner) tags() {
	if !s.flexible {
		return
	}
	n := s.uvarint()
	for s.announce(n, 0); n > 0 && s.err == nil; n-- {
		s.uvarint() // the tag
		size := len(s.take(s.uvarint()))
		s.memory += size * taggedFactor
		if s.tagged += size; s.tagged > maxTaggedBytes {
			s.fail(errTooMuchTagged)
		}
	}
}

func (s *scanner) structure(l layout) {
	for i := range l {
		s.field(&l[i])
	}
	s.tags()
}

func (s *scanner) field(f *field) {
	switch f.kind {
	case fixed:
		s.take(f.width)
	case text:
		s.memory += len(s.take(s.length(f.width)))
	case blob:
		s.take(s.length(f.width))
	case array:
		n := s.length(4)
		for s.announce(n, f.element.memory); n > 0 && s.err == nil; n-- {
			s.field(f.element)
		}
	case structure:
		s.structure(f.fields)
	case optional:
		if present := s.take(1); len(present) == 1 && int8(present[0]) != -1 {
			s.structure(f.fields)
		}
	}
}
