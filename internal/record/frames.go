package record

import "github.com/klauspost/compress/zstd"

// isPlainLZ4Frame reports whether src is exactly one LZ4 frame of independent
// blocks. Kafka and its Java client read nothing else, while the Go library
// also reads linked blocks, legacy frames and frames in a row.
func isPlainLZ4Frame(src []byte) bool {
	const (
		frameMagic = 0x184d2204
		headerSize = 7 // magic, flags, block size, header checksum

		hasDictionary      = 0x01
		hasContentChecksum = 0x04
		hasContentSize     = 0x08
		hasBlockChecksums  = 0x10
		independentBlocks  = 0x20

		blockSizeMask = 1<<31 - 1 // the top bit marks a stored block
	)
	if len(src) < headerSize || le.Uint32(src) != frameMagic {
		return false
	}
	flags := src[4]
	if flags&(independentBlocks|hasDictionary) != independentBlocks {
		return false
	}
	optional := func(flag byte, size int) int {
		if flags&flag == 0 {
			return 0
		}
		return size
	}
	for at := headerSize + optional(hasContentSize, 8); at+4 <= len(src); {
		block := le.Uint32(src[at:])
		at += 4
		if block == 0 {
			return at+optional(hasContentChecksum, 4) == len(src)
		}
		at += int(block&blockSizeMask) + optional(hasBlockChecksums, 4)
	}
	return false
}

// measureZstdFrame returns the length of src's first frame, and the most that it
// may hold, which is exact if it declares that. A frame that is cut short, or that
// declares more than its blocks could hold, is not ok.
func measureZstdFrame(src []byte) (length int, most uint64, exact, ok bool) {
	const (
		blockHeaderSize = 3
		maxBlockBytes   = 128 << 10
		repeatedByte    = 1 // a block type whose size field counts output, not input
		checksumSize    = 4
	)
	var h zstd.Header
	if h.Decode(src) != nil {
		return 0, 0, false, false
	}
	length = h.HeaderSize
	if h.Skippable {
		length += int(h.SkippableSize)
		return length, 0, true, length <= len(src)
	}
	for last := false; !last; most += maxBlockBytes {
		if length+blockHeaderSize > len(src) {
			return 0, 0, false, false
		}
		block := int(le.Uint16(src[length:])) | int(src[length+2])<<16
		size := block >> 3
		if block>>1&3 == repeatedByte {
			size = 1
		}
		length += blockHeaderSize + size
		last = block&1 != 0
	}
	if h.HasCheckSum {
		length += checksumSize
	}
	if h.HasFCS {
		return length, h.FrameContentSize, true, length <= len(src) && h.FrameContentSize <= most
	}
	return length, most, false, length <= len(src)
}
