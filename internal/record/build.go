package record

import (
	"encoding/binary"
	"math"
	"slices"
)

// Producer identifies an idempotent producer's batch.
type Producer struct {
	ID       int64
	Epoch    int16
	Sequence int32 // of the first record
}

// BuildOptions are the header fields that Build cannot derive.
type BuildOptions struct {
	Codec         Codec
	Producer      *Producer // nil: not idempotent
	Transactional bool
}

// Build encodes records as a producer would, at offsets from 0 whatever their
// Offset fields say. The result shares no memory with them.
func Build(o BuildOptions, records ...Record) Batch {
	b := emptyBatch()
	attributes := uint16(o.Codec)
	if o.Transactional {
		attributes |= transactionalBit
	}
	b.setAttributes(attributes)
	if p := o.Producer; p != nil {
		b.setProducer(*p)
	}
	b.setInt32(countAt, int32(len(records)))
	b.setInt32(lastDeltaAt, int32(len(records)-1))
	if len(records) > 0 {
		b.setInt64(firstTimestampAt, records[0].Timestamp)
	}

	var encoded, body []byte
	for i, r := range records {
		b.setInt64(maxTimestampAt, max(b.MaxTimestamp(), r.Timestamp))
		body = append(body[:0], 0) // a record's attributes are unused
		body = binary.AppendVarint(body, r.Timestamp-b.FirstTimestamp())
		body = binary.AppendVarint(body, int64(i))
		body = appendField(body, r.Key)
		body = appendField(body, r.Value)
		body = binary.AppendVarint(body, int64(r.headerCount))
		body = append(body, r.headers...)
		encoded = appendField(encoded, body)
	}
	b = deflate(b, o.Codec, encoded)
	b.seal()
	return b
}

// Gap returns a batch with no records that moves a consumer past the offsets
// from first to last, or past as many of them as one batch can span.
func Gap(first, last int64, leaderEpoch int32) Batch {
	b := emptyBatch()
	b.Place(first, leaderEpoch)
	b.setInt32(lastDeltaAt, int32(min(last-first, math.MaxInt32)))
	b.seal()
	return b
}

// emptyGzip is the shortest gzip stream.
const emptyGzip = "\x1f\x8b\x08\x00\x00\x00\x00\x00\x00\xff" + "\x03\x00" + "\x00\x00\x00\x00\x00\x00\x00\x00"

// PadGap returns a copy of a Gap that means the same but has a body: its lack
// of records, in gzip.
func PadGap(gap Batch) Batch {
	b := slices.Concat(gap[:HeaderSize], Batch(emptyGzip))
	b.setAttributes(uint16(Gzip))
	b.seal()
	return b
}

func emptyBatch() Batch {
	b := make(Batch, HeaderSize)
	b[magicAt] = magic
	b.Place(0, unset)
	b.setInt64(firstTimestampAt, unset)
	b.setInt64(maxTimestampAt, unset)
	b.setProducer(Producer{ID: unset, Epoch: unset, Sequence: unset})
	return b
}

func (b Batch) setProducer(p Producer) {
	b.setInt64(producerIDAt, p.ID)
	be.PutUint16(b[producerEpochAt:], uint16(p.Epoch))
	b.setInt32(baseSequenceAt, p.Sequence)
}
