package record

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"iter"
)

// Record is one record of a batch. A nil Key or Value is null; an empty one is not.
type Record struct {
	Offset, Timestamp int64
	Key, Value        []byte

	headerCount int
	headers     []byte // encoded, and known to be well formed
}

// Headers yields the name and value of each header, in order.
func (r Record) Headers() iter.Seq2[[]byte, []byte] {
	return func(yield func(name, value []byte) bool) {
		var name, value []byte
		for at := 0; at < len(r.headers); {
			name, at = field(r.headers, at)
			value, at = field(r.headers, at)
			if !yield(name, value) {
				return
			}
		}
	}
}

// WithHeader returns r with one more header. A nil value is null.
func (r Record) WithHeader(name string, value []byte) Record {
	r.headers = appendField(r.headers[:len(r.headers):len(r.headers)], append([]byte{}, name...))
	r.headers = appendField(r.headers, value)
	r.headerCount++
	return r
}

// Each calls fn with every record, in order, until fn returns false. A
// record's slices are valid only during the call, which holds a turn at
// inflating: it must not wait, or open another compressed batch. Each does not
// check the CRC. Errors wrap ErrCorrupt.
func (b Batch) Each(fn func(r Record) bool) error {
	c, in, err := b.open()
	defer in.release()
	if err != nil {
		return err
	}
	for c.next() {
		if !fn(c.record) {
			return nil
		}
	}
	return b.damaged(c.err)
}

// open returns a cursor over a stored batch, valid until its records are released.
func (b Batch) open() (cursor, inflated, error) {
	if err := b.checkFrame(); err != nil {
		return cursor{}, inflated{}, err
	}
	in, err := inflate(context.Background(), b.Codec(), b[HeaderSize:])
	return newCursor(b, in.records), in, b.damaged(err)
}

// damaged turns whatever is wrong inside a stored batch into ErrCorrupt: the
// batch was sound when it was admitted.
func (b Batch) damaged(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w at offset %d: %s", ErrCorrupt, b.BaseOffset(), err.Error())
}

var (
	errMalformed = errors.New("its fields do not fit its length")
	errTooFew    = errors.New("the batch ends before it")
	errTooMany   = errors.New("bytes follow the last record that the batch counts")
)

// A cursor walks decompressed records, each of which is
//
//	length | attributes (1 byte) | timestamp delta | offset delta | key | value | header count | headers
//
// Numbers are zigzag varints. A key, a value, a header's name and its value
// are each a length, -1 for null, and that many bytes.
type cursor struct {
	record     Record // set by next
	index      int    // of record in the batch
	start, end int    // record is records[start:end]
	err        error  // why next returned false, unless the batch ended properly

	records                    []byte
	count                      int
	baseOffset, firstTimestamp int64
	appendTime                 int64
	useAppendTime              bool
}

func newCursor(b Batch, records []byte) cursor {
	return cursor{
		index:          -1,
		records:        records,
		count:          b.Count(),
		baseOffset:     b.BaseOffset(),
		firstTimestamp: b.FirstTimestamp(),
		appendTime:     b.MaxTimestamp(),
		useAppendTime:  b.LogAppendTime(),
	}
}

func (c *cursor) next() bool {
	c.index++
	switch more := c.end < len(c.records); {
	case c.index >= c.count:
		if more {
			c.err = errTooMany
		}
		return false
	case !more:
		return c.fail(errTooFew)
	}

	c.start = c.end
	length, at := varint(c.records, c.start, maxVarint32)
	if length < 1 || length > int64(len(c.records)-at) {
		return c.fail(errMalformed)
	}
	c.end = at + int(length)
	buf := c.records[:c.end]

	// A failed read moves past the end of buf, where every later one fails
	// too. So one check of the final position covers them all.
	r := &c.record
	timestampDelta, at := varint(buf, at+1, binary.MaxVarintLen64)
	offsetDelta, at := varint(buf, at, maxVarint32)
	r.Key, at = field(buf, at)
	r.Value, at = field(buf, at)
	headerCount, at := varint(buf, at, maxVarint32)
	headersAt := at
	for range headerCount {
		var name []byte
		if name, at = field(buf, at); name == nil {
			return c.fail(errMalformed)
		}
		_, at = field(buf, at)
	}
	if at != len(buf) || headerCount < 0 {
		return c.fail(errMalformed)
	}

	r.headers, r.headerCount = buf[headersAt:], int(headerCount)
	r.Offset = c.baseOffset + offsetDelta
	r.Timestamp = c.firstTimestamp + timestampDelta
	if c.useAppendTime {
		r.Timestamp = c.appendTime
	}
	return true
}

func (c *cursor) fail(why error) bool {
	c.err = fmt.Errorf("record %d: %w", c.index, why)
	return false
}

const maxVarint32 = binary.MaxVarintLen32

// varint reads a zigzag number of at most maxLen bytes at buf[at], and
// returns the position after it: len(buf)+1 if there is no such number.
// It is small enough to be inlined.
func varint(buf []byte, at, maxLen int) (int64, int) {
	var u uint64
	for shift := 0; at < len(buf) && shift < 7*maxLen; shift += 7 {
		b := buf[at]
		at++
		u |= uint64(b&0x7f) << (shift & 63)
		if b < 0x80 && (shift < 63 || b < 2) { // clients refuse a 65th bit
			return int64(u>>1) ^ -int64(u&1), at
		}
	}
	return 0, len(buf) + 1
}

// field reads a length and that many bytes. It fails as varint does.
func field(buf []byte, at int) ([]byte, int) {
	length, at := varint(buf, at, maxVarint32)
	if length == -1 {
		return nil, at
	}
	if length < 0 || length > int64(len(buf)-at) {
		return nil, len(buf) + 1
	}
	end := at + int(length)
	return buf[at:end:end], end
}

func appendField(dst, b []byte) []byte {
	if b == nil {
		return binary.AppendVarint(dst, -1)
	}
	return append(binary.AppendVarint(dst, int64(len(b))), b...)
}
