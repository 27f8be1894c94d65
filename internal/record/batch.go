// Package record owns Kafka's record batch, format 2: the one shape that
// records have on the wire, in the head and in the bucket. It checks what
// producers send, reads batches, and rewrites them for the compactor.
//
//	 0  base offset        int64
//	 8  length             int32   of everything after this field
//	12  leader epoch       int32
//	16  magic              int8    2
//	17  CRC-32C            uint32  of everything after this field
//	21  attributes         int16   bits 0-2 codec, 3 log append time, 4 transactional, 5 control
//	23  last offset delta  int32
//	27  first timestamp    int64
//	35  max timestamp      int64
//	43  producer id        int64
//	51  producer epoch     int16
//	53  base sequence      int32
//	57  record count       int32
//	61  records, compressed as one block
//
// No input makes a function that returns an error panic, and no error holds
// a key or a value. Reading allocates nothing once the pools are warm.
package record

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"

	"github.com/firnlog/firn/internal/format"
)

const (
	// HeaderSize is the number of bytes before a batch's records.
	HeaderSize = 61
	// MaxRecords is the most records that one batch may hold.
	MaxRecords = 1 << 20
	// MaxInflatedBytes bounds one batch's records, decompressed.
	MaxInflatedBytes = 128 << 20
)

// Positions of the header's fields.
const (
	baseOffsetAt     = 0
	lengthAt         = 8
	leaderEpochAt    = 12
	magicAt          = 16
	crcAt            = 17
	attributesAt     = 21
	lastDeltaAt      = 23
	firstTimestampAt = 27
	maxTimestampAt   = 35
	producerIDAt     = 43
	producerEpochAt  = 51
	baseSequenceAt   = 53
	countAt          = 57
)

const (
	codecMask        = 0x07
	logAppendTimeBit = 0x08
	transactionalBit = 0x10
	controlBit       = 0x20
)

const (
	magic = 2
	// uncounted is the part of a batch that its length field leaves out.
	uncounted = leaderEpochAt
	// unset stands for no timestamp, producer, sequence or epoch.
	unset = -1
)

// Each error stands for one Kafka error code.
var (
	// ErrCorrupt is CORRUPT_MESSAGE. It wraps format.ErrCorrupt.
	ErrCorrupt = fmt.Errorf("%w in a record batch", format.ErrCorrupt)
	// ErrInvalid is INVALID_RECORD: the bytes arrived intact and are wrong.
	ErrInvalid = errors.New("invalid record batch")
	// ErrTooLarge is MESSAGE_TOO_LARGE.
	ErrTooLarge = errors.New("record batch too large")
	// ErrTimestamp is INVALID_TIMESTAMP.
	ErrTimestamp = errors.New("invalid timestamp")
	// ErrOldFormat marks a message set in format 0 or 1.
	ErrOldFormat = errors.New("record formats 0 and 1 are not supported; use a client for Kafka 0.11 or later")
	// ErrCodec marks a compression codec that Kafka does not define.
	ErrCodec = errors.New("unknown compression codec")
)

var be = binary.BigEndian

// Batch is one record batch. The methods that read or set a header field
// need only its first HeaderSize bytes.
type Batch []byte

// Cut splits the first batch off buf by its length field, without checking
// its CRC. Both results alias buf. Errors wrap ErrCorrupt.
func Cut(buf []byte) (b Batch, rest []byte, err error) {
	if len(buf) < HeaderSize {
		return nil, nil, fmt.Errorf("%w: %d bytes are too few for a header", ErrCorrupt, len(buf))
	}
	size := Batch(buf).Size()
	if size < HeaderSize || size > len(buf) {
		return nil, nil, fmt.Errorf("%w: it claims %d bytes, and %d are there", ErrCorrupt, size, len(buf))
	}
	return buf[:size:size], buf[size:], nil
}

// Verify checks the length, the magic byte and the CRC. Errors wrap ErrCorrupt.
func (b Batch) Verify() error {
	if err := b.checkFrame(); err != nil {
		return err
	}
	if want, got := be.Uint32(b[crcAt:]), format.Checksum(b[attributesAt:]); got != want {
		return fmt.Errorf("%w: its CRC is %08x, and its bytes give %08x", ErrCorrupt, want, got)
	}
	return nil
}

func (b Batch) checkFrame() error {
	_, rest, err := Cut(b)
	switch {
	case err != nil:
		return err
	case len(rest) > 0:
		return fmt.Errorf("%w: %d bytes follow its end", ErrCorrupt, len(rest))
	case b[magicAt] != magic:
		return fmt.Errorf("%w: magic byte %d", ErrCorrupt, b[magicAt])
	}
	return nil
}

// Size is the length of the whole batch, going by its length field.
func (b Batch) Size() int { return uncounted + int(b.int32At(lengthAt)) }

// BaseOffset is the offset of the first record, which compaction may have removed.
func (b Batch) BaseOffset() int64 { return b.int64At(baseOffsetAt) }

// LastOffset is the last offset that the batch covers.
func (b Batch) LastOffset() int64 { return b.BaseOffset() + int64(b.int32At(lastDeltaAt)) }

// NextOffset is the first offset past the batch.
func (b Batch) NextOffset() int64 { return b.LastOffset() + 1 }

// LeaderEpoch is the partition's epoch when the batch was appended.
func (b Batch) LeaderEpoch() int32 { return b.int32At(leaderEpochAt) }

// Count is the number of records.
func (b Batch) Count() int { return int(b.int32At(countAt)) }

// Codec is how the records are compressed.
func (b Batch) Codec() Codec { return Codec(b.attributes() & codecMask) }

// FirstTimestamp is the time from which the records' own are counted.
func (b Batch) FirstTimestamp() int64 { return b.int64At(firstTimestampAt) }

// MaxTimestamp is the latest timestamp of any record, or -1 if none has one.
func (b Batch) MaxTimestamp() int64 { return b.int64At(maxTimestampAt) }

// LogAppendTime reports whether MaxTimestamp is the broker's time, and so every record's.
func (b Batch) LogAppendTime() bool { return b.attributes()&logAppendTimeBit != 0 }

// Transactional reports whether the batch belongs to a transaction.
func (b Batch) Transactional() bool { return b.attributes()&transactionalBit != 0 }

// Control reports whether the batch holds a marker instead of data.
func (b Batch) Control() bool { return b.attributes()&controlBit != 0 }

// ProducerID is negative unless the producer is idempotent.
func (b Batch) ProducerID() int64 { return b.int64At(producerIDAt) }

// ProducerEpoch goes with ProducerID.
func (b Batch) ProducerEpoch() int16 { return int16(be.Uint16(b[producerEpochAt:])) }

// BaseSequence is the producer's sequence number at BaseOffset, or -1.
func (b Batch) BaseSequence() int32 { return b.int32At(baseSequenceAt) }

// LastSequence is the sequence number at LastOffset, or -1. It wraps to 0 at 2^31.
func (b Batch) LastSequence() int32 {
	base := b.BaseSequence()
	if base < 0 {
		return unset
	}
	return (base + b.int32At(lastDeltaAt)) & math.MaxInt32
}

// Place gives the batch its position in a log. The CRC covers neither field.
func (b Batch) Place(baseOffset int64, leaderEpoch int32) {
	b.setInt64(baseOffsetAt, baseOffset)
	b.setInt32(leaderEpochAt, leaderEpoch)
}

// seal makes the length and the CRC agree with the bytes.
func (b Batch) seal() {
	b.setInt32(lengthAt, int32(len(b)-uncounted))
	be.PutUint32(b[crcAt:], format.Checksum(b[attributesAt:]))
}

func (b Batch) attributes() uint16       { return be.Uint16(b[attributesAt:]) }
func (b Batch) setAttributes(a uint16)   { be.PutUint16(b[attributesAt:], a) }
func (b Batch) int32At(at int) int32     { return int32(be.Uint32(b[at:])) }
func (b Batch) int64At(at int) int64     { return int64(be.Uint64(b[at:])) }
func (b Batch) setInt32(at int, v int32) { be.PutUint32(b[at:], uint32(v)) }
func (b Batch) setInt64(at int, v int64) { be.PutUint64(b[at:], uint64(v)) }
