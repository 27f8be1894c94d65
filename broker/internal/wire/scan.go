package wire

import (
	"encoding/binary"
	"errors"
)

var errCutShort = errors.New("it is cut short")

// scanner steps over fields without decoding them. After a field that does not
// fit, every length is 0 and err is set.
type scanner struct {
	rest     []byte
	flexible bool // lengths are varints, and structures end with tagged fields
	entries  int  // array elements and tagged fields announced so far
	err      error
}

func (s *scanner) take(n int) []byte {
	if n > len(s.rest) {
		s.rest, s.err = nil, errCutShort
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
		s.rest, s.err = nil, errCutShort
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

// repeat calls element n times, or until the scan fails.
func (s *scanner) repeat(n int, element func()) {
	if s.entries += n; s.entries > maxProduceEntries {
		s.rest, s.err = nil, errTooManyEntries
	}
	for ; n > 0 && s.err == nil; n-- {
		element()
	}
}

func (s *scanner) tags() {
	if s.flexible {
		s.repeat(s.uvarint(), func() {
			s.uvarint() // the tag
			s.take(s.uvarint())
		})
	}
}

// produce steps over the body of a Produce request.
func (s *scanner) produce(version int16) {
	if version >= 3 {
		s.string() // transactional id
	}
	s.take(2 + 4) // acks, timeout
	s.repeat(s.length(4), func() {
		if version >= 13 {
			s.take(16) // topic id
		} else {
			s.string()
		}
		s.repeat(s.length(4), func() {
			s.take(4)           // partition
			s.take(s.length(4)) // records
			s.tags()
		})
		s.tags()
	})
	s.tags()
}
