package clients

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/klauspost/compress/s2"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firnlog/firn/internal/record"
	"github.com/firnlog/firn/internal/storage/tiering"
	"github.com/firnlog/firn/internal/testkit/firnproc"
	"github.com/firnlog/firn/internal/testkit/must"
)

const (
	kept = 'k' // in a shape; any other record is removed
	// A hundred values of this size fill several blocks of lz4 and of snappy,
	// and more than one object.
	valueBytes = 1000
)

// A shape is a batch to produce, with a letter for the fate of each record.
type shape struct {
	name      string // if a test looks for it
	codec     record.Codec
	rawSnappy bool // as librdkafka and Go clients frame it, not as Java does
	fates     string
}

// shapes returns a log with each kind of gap but the last, which its tombstones leave.
func shapes() []shape {
	segment := shape{fates: strings.Repeat("x", 100)}
	log := []shape{segment, {name: "one survivor", fates: "xxkxxxxxxx"}}
	for _, codec := range codecs {
		log = append(log, shape{codec: codec, fates: "xkxxkx"}, shape{codec: codec, fates: strings.Repeat("xkkkk", 20) + "x"})
	}
	return append(log,
		shape{codec: record.Snappy, rawSnappy: true, fates: "xkxxkx"},
		shape{name: "raw snappy", codec: record.Snappy, rawSnappy: true, fates: "kkk"},
		shape{name: "two survivors", codec: record.LZ4, fates: "kxxxxxxxkx"},
		segment, segment,
		shape{codec: record.Gzip, fates: "xxkxx"},
	)
}

// A gapLog is a compacted partition.
type gapLog struct {
	survivors []message
	bases     map[string]int64 // of the shapes that have names
	end       int64
}

// makeGapLog produces the shapes, deletes the records that are not to be kept,
// and waits until their tombstones have gone too.
func (p *player) makeGapLog() gapLog {
	p.t.Helper()
	p.createTopic(1, "cleanup.policy=compact", "delete.retention.ms=1")
	var (
		log        = gapLog{bases: map[string]int64{}}
		tombstones []record.Record
		wantCodecs []record.Codec
		now        = time.Now().UnixMilli()
	)
	for _, s := range shapes() {
		log.bases[s.name] = log.end
		var records []record.Record
		for _, fate := range s.fates {
			m := message{offset: log.end, key: fmt.Sprint("key-", log.end), value: valueAt(log.end)}
			records = append(records, record.Record{Timestamp: now, Key: []byte(m.key), Value: []byte(m.value)})
			if log.end++; fate == kept {
				log.survivors = append(log.survivors, m)
			} else {
				tombstones = append(tombstones, record.Record{Timestamp: now, Key: []byte(m.key)})
			}
		}
		if strings.ContainsRune(s.fates, kept) {
			wantCodecs = append(wantCodecs, s.codec)
		}
		p.produceBatch(s.build(records))
	}
	p.compact()
	before := p.inspect()[0]

	p.produceBatch(record.Build(record.BuildOptions{}, tombstones...))
	log.end += int64(len(tombstones))
	var (
		after   storedPartition
		batches []record.Batch
	)
	firnproc.Eventually(p.t, func() error {
		p.compact()
		after = p.inspect()[0]
		if last := after.Segments[len(after.Segments)-1]; last.End > before.End {
			return fmt.Errorf("%s still holds tombstones", last.Name)
		}
		return nil
	})
	batches = p.download(after)

	// The log must be what the scenario takes it for.
	must.Pass(p.t, difference(p.decode(batches), log.survivors))
	if after.Start != 0 || after.End != log.end {
		p.t.Fatalf("the bucket has offsets %d to %d, want 0 to %d", after.Start, after.End, log.end)
	}
	for i, b := range batches {
		if b.Codec() != wantCodecs[i] {
			p.t.Fatalf("the batch at %d is now in %v, want %v", b.BaseOffset(), b.Codec(), wantCodecs[i])
		}
		if b.Codec() == record.Snappy && isXerial(b) == (b.BaseOffset() == log.bases["raw snappy"]) {
			p.t.Fatalf("the snappy batch at %d has the other framing", b.BaseOffset())
		}
	}
	gone := slices.DeleteFunc(before.Segments, func(s tiering.Segment) bool {
		return slices.ContainsFunc(log.survivors, func(m message) bool { return s.Base <= m.offset && m.offset < s.End })
	})
	if len(gone) != 3 || gone[0].Base != 0 || gone[1].End != gone[2].Base {
		p.t.Fatalf("the segments that went whole are %+v; want the first, and two neighbours", gone)
	}
	return log
}

// valueAt returns a value that codecs can halve, and no more.
func valueAt(offset int64) string {
	random := rand.New(rand.NewPCG(uint64(offset), 0))
	half := make([]byte, valueBytes/2)
	for i := range half {
		half[i] = byte('a' + random.IntN(26))
	}
	return string(half) + string(half)
}

func (s shape) build(records []record.Record) []byte {
	if !s.rawSnappy {
		return record.Build(record.BuildOptions{Codec: s.codec}, records...)
	}
	const lengthAt, crcAt, attributesAt = 8, 17, 21
	plain := record.Build(record.BuildOptions{}, records...)
	b := slices.Concat([]byte(plain[:record.HeaderSize]), s2.EncodeSnappy(nil, plain[record.HeaderSize:]))
	binary.BigEndian.PutUint32(b[lengthAt:], uint32(len(b)-lengthAt-4))
	binary.BigEndian.PutUint16(b[attributesAt:], uint16(record.Snappy))
	binary.BigEndian.PutUint32(b[crcAt:], crc32.Checksum(b[attributesAt:], crc32.MakeTable(crc32.Castagnoli)))
	return b
}

func isXerial(b record.Batch) bool {
	return bytes.HasPrefix(b[record.HeaderSize:], []byte("\x82SNAPPY"))
}

// produceBatch appends a batch to partition 0 as it is.
func (p *player) produceBatch(batch []byte) {
	p.t.Helper()
	req := kmsg.NewPtrProduceRequest()
	req.Acks, req.TimeoutMillis = -1, int32(firnproc.Patience.Milliseconds())
	req.Topics = []kmsg.ProduceRequestTopic{{Topic: p.topic(), Partitions: []kmsg.ProduceRequestTopicPartition{{Records: batch}}}}
	resp, err := req.RequestWith(p.t.Context(), p.kafka)
	must.Pass(p.t, err)
	must.Pass(p.t, kerr.ErrorForCode(resp.Topics[0].Partitions[0].ErrorCode))
}
