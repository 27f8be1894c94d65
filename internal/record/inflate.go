package record

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
)

const (
	// maxPooledBytes is the largest buffer worth keeping for the next batch.
	maxPooledBytes = 16 << 20
	// minReadBytes is the room that a stream is read into. With less than a
	// block, the lz4 reader would copy.
	minReadBytes = 64 << 10
	// maxSnappyRatio is above what the format can reach: 64 bytes from 3.
	maxSnappyRatio = 22
)

var (
	errInflatesTooFar = fmt.Errorf("the records take more than %d MiB", MaxInflatedBytes>>20)
	errFraming        = errors.New("bad framing")
)

var le = binary.LittleEndian

// An inflater holds a buffer and the codecs' state between batches. Each
// part is made on first use, and the collector empties an idle pool.
type inflater struct {
	buf  []byte
	src  bytes.Reader
	gzip *gzip.Reader
	lz4  *lz4.Reader
}

var inflaters = sync.Pool{New: func() any { return new(inflater) }}

func getInflater() *inflater { return inflaters.Get().(*inflater) }

func (in *inflater) release() {
	in.src.Reset(nil)
	if cap(in.buf) > maxPooledBytes {
		in.buf = nil
	}
	inflaters.Put(in)
}

// inflate returns the records in src, valid until release. It takes only
// what every client can decode, since consumers get these very bytes.
func (in *inflater) inflate(codec Codec, src []byte) ([]byte, error) {
	in.buf = in.buf[:0]
	var err error
	switch codec {
	case None:
		if len(src) > MaxInflatedBytes {
			return nil, errInflatesTooFar
		}
		return src, nil
	case Gzip:
		err = in.inflateGzip(src)
	case Snappy:
		err = in.inflateSnappy(src)
	case LZ4:
		err = in.inflateLZ4(src)
	case Zstd:
		err = in.inflateZstd(src)
	default:
		err = ErrCodec
	}
	if err != nil {
		return nil, fmt.Errorf("decompress %v: %w", codec, err)
	}
	return in.buf, nil
}

// reserve makes room for n more bytes.
func (in *inflater) reserve(n uint64) error {
	if n > uint64(MaxInflatedBytes-len(in.buf)) {
		return errInflatesTooFar
	}
	in.buf = slices.Grow(in.buf, int(n))
	return nil
}

func (in *inflater) readAll(r io.Reader) error {
	const stop = MaxInflatedBytes + 1
	for {
		if size := len(in.buf); cap(in.buf)-size < minReadBytes && cap(in.buf) < stop {
			in.buf = append(make([]byte, 0, min(2*(size+minReadBytes), stop)), in.buf...)
		}
		n, err := r.Read(in.buf[len(in.buf):cap(in.buf)])
		in.buf = in.buf[:len(in.buf)+n]
		switch {
		case len(in.buf) >= stop:
			return errInflatesTooFar
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		}
	}
}

func (in *inflater) inflateGzip(src []byte) error {
	if in.gzip == nil {
		in.gzip = new(gzip.Reader)
	}
	in.src.Reset(src)
	if err := in.gzip.Reset(&in.src); err != nil {
		return err
	}
	return in.readAll(in.gzip)
}

func (in *inflater) inflateSnappy(src []byte) error {
	if len(src) < len(xerialHeader) || string(src[:len(xerialMagic)]) != xerialMagic {
		return in.inflateSnappyBlock(src)
	}
	for src = src[len(xerialHeader):]; len(src) > 0; {
		if len(src) < 4 || int(be.Uint32(src)) > len(src)-4 {
			return errFraming
		}
		end := 4 + int(be.Uint32(src))
		if err := in.inflateSnappyBlock(src[4:end]); err != nil {
			return err
		}
		src = src[end:]
	}
	return nil
}

func (in *inflater) inflateSnappyBlock(block []byte) error {
	n, err := snappy.DecodedLen(block)
	if err != nil {
		return err
	}
	if n > maxSnappyRatio*len(block) {
		return errFraming
	}
	if err := in.reserve(uint64(n)); err != nil {
		return err
	}
	start := len(in.buf)
	in.buf = in.buf[:start+n]
	// Plain Decode also takes the S2 extensions, which other languages do not.
	_, err = snappy.DecodeStrict(in.buf[start:], block)
	return err
}

func (in *inflater) inflateLZ4(src []byte) error {
	if !isPlainLZ4Frame(src) {
		return fmt.Errorf("%w: want one frame of independent blocks", errFraming)
	}
	if in.lz4 == nil {
		in.lz4 = lz4.NewReader(nil)
	}
	in.src.Reset(src)
	in.lz4.Reset(&in.src)
	return in.readAll(in.lz4)
}

// zstdDecoder is shared, and decodes as many batches at once as there are
// processors. It holds a channel, so it cannot be made on demand and pooled:
// a channel made in a synctest bubble is unusable outside it.
var zstdDecoder = must(zstd.NewReader(nil, zstd.WithDecoderConcurrency(0), zstd.WithDecoderMaxMemory(MaxInflatedBytes)))

// inflateZstd goes a frame at a time. Given many, the decoder would copy all
// its output so far for each.
func (in *inflater) inflateZstd(src []byte) error {
	for len(src) > 0 {
		length, declared, ok := measureZstdFrame(src)
		if !ok {
			return errFraming
		}
		if err := in.reserve(declared); err != nil {
			return err
		}
		out, err := zstdDecoder.DecodeAll(src[:length], in.buf)
		if errors.Is(err, zstd.ErrDecoderSizeExceeded) || len(out) > MaxInflatedBytes {
			return errInflatesTooFar
		}
		if err != nil {
			return err
		}
		in.buf, src = out, src[length:]
	}
	return nil
}

// must is for codec calls that fail only on a bad option or a failing
// writer, neither of which input can cause.
func must[T any](v T, err error) T {
	check(err)
	return v
}

func check(err error) {
	if err != nil {
		panic(fmt.Errorf("record: codec misused: %w", err))
	}
}
