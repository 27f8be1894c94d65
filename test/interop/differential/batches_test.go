package differential

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	// past is the time of records, far from any reading of a broker's clock.
	past = 1_600_000_000_000
	day  = 24 * 60 * 60 * 1000

	// Places in a batch.
	lengthEnd  = 12
	crcAt      = 17
	checksumAt = 21

	codecMask        = 7
	logAppendTimeBit = 8
	transactionalBit = 16
	controlBit       = 32
)

func isNow(ms int64) bool { return time.Since(time.UnixMilli(ms)).Abs() < time.Hour }

var (
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
	// codecs are in the order of their numbers.
	codecs = []kgo.CompressionCodec{kgo.NoCompression(), kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression(), kgo.ZstdCompression()}
)

// A record is what a producer gives and a consumer gets.
type record struct {
	Offset, Timestamp int64
	Key, Value        []byte
	Headers           []kmsg.Header
}

// keyed returns a record for each key, a millisecond apart.
func keyed(keys ...string) (records []record) {
	for i, key := range keys {
		records = append(records, record{Timestamp: past + int64(i), Key: []byte(key), Value: []byte("value of " + key)})
	}
	return records
}

// at returns a record for each time.
func at(times ...int64) (records []record) {
	for _, t := range times {
		records = append(records, record{Timestamp: t, Key: []byte("key"), Value: []byte("value")})
	}
	return records
}

// A batch is built with franz-go alone, so it shares no mistake with Firn.
type batch = kmsg.RecordBatch

func newBatch(codec kgo.CompressionCodecType, records []record) *batch {
	b := &batch{
		Magic: 2, PartitionLeaderEpoch: -1, Attributes: int16(codec), ProducerID: -1, ProducerEpoch: -1, FirstSequence: -1,
		NumRecords: int32(len(records)), LastOffsetDelta: int32(len(records) - 1), FirstTimestamp: records[0].Timestamp, MaxTimestamp: -1,
	}
	for i, r := range records {
		b.MaxTimestamp = max(b.MaxTimestamp, r.Timestamp)
		// An offset in a record to be sent is an error to add to its delta.
		encoded := kmsg.Record{TimestampDelta64: r.Timestamp - b.FirstTimestamp, OffsetDelta: int32(i) + int32(r.Offset), Key: r.Key, Value: r.Value, Headers: r.Headers}
		encoded.Length = int32(len(encoded.AppendTo(nil)) - 1)
		b.Records = encoded.AppendTo(b.Records)
	}
	if codec != kgo.CodecNone {
		compressor, _ := kgo.DefaultCompressor(codecs[codec]) // fails only for a codec that it does not know
		b.Records, _ = compressor.Compress(new(bytes.Buffer), b.Records)
	}
	return b
}

// seal encodes a batch with the right length and checksum.
func seal(b *batch) []byte {
	b.Length = int32(len(b.AppendTo(nil)) - lengthEnd)
	raw := b.AppendTo(nil)
	binary.BigEndian.PutUint32(raw[crcAt:], crc32.Checksum(raw[checksumAt:], castagnoli))
	return raw
}

func plain(records []record) []byte { return seal(newBatch(kgo.CodecNone, records)) }

// oldMessage returns one message of record format 0 or 1.
func oldMessage(magic int8) []byte {
	raw := (&kmsg.MessageV0{Value: []byte("a value that is long enough for the header of any format")}).AppendTo(nil)
	if magic == 1 {
		raw = (&kmsg.MessageV1{Magic: 1, Timestamp: past, Value: []byte("a value that is long enough for the header of any format")}).AppendTo(nil)
	}
	binary.BigEndian.PutUint32(raw[lengthEnd-4:], uint32(len(raw)-lengthEnd))
	binary.BigEndian.PutUint32(raw[lengthEnd:], crc32.ChecksumIEEE(raw[lengthEnd+4:]))
	return raw
}

// fetched is the records of one partition in a fetch, decoded.
type fetched struct {
	Batches []fetchedBatch
	CutOff  bool // a part of one more batch follows
}

type fetchedBatch struct {
	FirstOffset, LastOffset, MaxTimestamp, ProducerID int64
	LeaderEpoch, FirstSequence                        int32
	Attributes, ProducerEpoch                         int16
	Records                                           []record
}

func (s *script) unpack(raw []byte) (f fetched) {
	for len(raw) >= lengthEnd {
		size := lengthEnd + int(binary.BigEndian.Uint32(raw[lengthEnd-4:]))
		if size > len(raw) {
			break
		}
		var b batch
		s.check(b.ReadFrom(raw[:size]))
		if uint32(b.CRC) != crc32.Checksum(raw[checksumAt:size], castagnoli) {
			s.t.Fatalf("%s: the batch at %d has a wrong checksum", s.broker.addr, b.FirstOffset)
		}
		f.Batches = append(f.Batches, fetchedBatch{
			b.FirstOffset, b.FirstOffset + int64(b.LastOffsetDelta), b.MaxTimestamp, b.ProducerID,
			b.PartitionLeaderEpoch, b.FirstSequence, b.Attributes, b.ProducerEpoch, s.recordsOf(&b),
		})
		raw = raw[size:]
	}
	f.CutOff = len(raw) > 0
	return f
}

func (s *script) recordsOf(b *batch) (records []record) {
	if b.NumRecords == 0 {
		return nil
	}
	raw, err := kgo.DefaultDecompressor().Decompress(b.Records, kgo.CompressionCodecType(b.Attributes&codecMask))
	s.check(err)
	for range b.NumRecords {
		length, n := binary.Varint(raw)
		var r kmsg.Record
		s.check(r.ReadFrom(raw[:n+int(length)]))
		records = append(records, record{b.FirstOffset + int64(r.OffsetDelta), b.FirstTimestamp + r.TimestampDelta64, r.Key, r.Value, r.Headers})
		raw = raw[n+int(length):]
	}
	return records
}
