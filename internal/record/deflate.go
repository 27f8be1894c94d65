package record

import (
	"io"
	"slices"
	"sync"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
)

const (
	// xerialBlockBytes is what Java clients put in one snappy block.
	xerialBlockBytes = 32 << 10
	// zstdWindowBytes bounds the memory of the encoder and of every consumer's decoder.
	zstdWindowBytes = 1 << 20
)

// A deflater holds the codecs' state between batches, each made on first use.
type deflater struct {
	out  appender
	gzip *gzip.Writer
	lz4  *lz4.Writer
	zstd *zstd.Encoder
}

var deflaters = sync.Pool{New: func() any { return new(deflater) }}

// deflate appends records to dst, compressed in the framing that Kafka's
// own broker writes, and so every client reads.
func deflate(dst []byte, codec Codec, records []byte) []byte {
	switch codec {
	case None:
		return append(dst, records...)
	case Snappy:
		return appendXerial(dst, records)
	default:
		d := deflaters.Get().(*deflater)
		d.out = dst
		w := d.writer(codec, len(records))
		must(w.Write(records))
		check(w.Close())
		dst, d.out = d.out, nil
		deflaters.Put(d)
		return dst
	}
}

// writer starts a stream of size bytes into d.out.
func (d *deflater) writer(codec Codec, size int) io.WriteCloser {
	switch codec {
	case Gzip:
		if d.gzip == nil {
			d.gzip = gzip.NewWriter(nil)
		}
		d.gzip.Reset(&d.out)
		return d.gzip
	case LZ4:
		if d.lz4 == nil {
			d.lz4 = lz4.NewWriter(nil)
			check(d.lz4.Apply(lz4.BlockSizeOption(lz4.Block64Kb), lz4.ChecksumOption(false)))
		}
		d.lz4.Reset(&d.out)
		return d.lz4
	case Zstd:
		// A stream with no concurrency uses neither a goroutine nor a
		// channel, so it may be pooled. EncodeAll makes a channel.
		if d.zstd == nil {
			d.zstd = must(zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(zstdWindowBytes), zstd.WithEncoderCRC(false)))
		}
		d.zstd.ResetContentSize(&d.out, int64(size))
		return d.zstd
	default:
		panic("record: no stream encoder for " + codec.String())
	}
}

func appendXerial(dst, records []byte) []byte {
	dst = append(dst, xerialHeader...)
	for chunk := range slices.Chunk(records, xerialBlockBytes) {
		dst = slices.Grow(dst, 4+s2.MaxEncodedLen(len(chunk)))
		block := s2.EncodeSnappy(dst[len(dst)+4:cap(dst)], chunk)
		dst = be.AppendUint32(dst, uint32(len(block)))
		dst = dst[:len(dst)+len(block)]
	}
	return dst
}

type appender []byte

func (a *appender) Write(p []byte) (int, error) {
	*a = append(*a, p...)
	return len(p), nil
}
