package record

import (
	"fmt"
	"slices"
	"strings"
)

// Codec is a batch's compression, numbered as in its attributes.
type Codec int8

// The codecs that Kafka defines.
const (
	None Codec = iota
	Gzip
	Snappy
	LZ4
	Zstd
)

var codecNames = []string{None: "none", Gzip: "gzip", Snappy: "snappy", LZ4: "lz4", Zstd: "zstd"}

func (c Codec) String() string {
	if c < None || c > Zstd {
		return fmt.Sprintf("codec %d", int8(c))
	}
	return codecNames[c]
}

// ParseCodec is the inverse of String. It also takes "uncompressed", which
// is what topic configs call None. Errors wrap ErrCodec.
func ParseCodec(name string) (Codec, error) {
	if name == "uncompressed" {
		return None, nil
	}
	if i := slices.Index(codecNames, name); i >= 0 {
		return Codec(i), nil
	}
	return None, fmt.Errorf("%w %q; use one of %s", ErrCodec, name, strings.Join(codecNames, ", "))
}

// Java clients wrap snappy in the "xerial" framing: this header, which ends
// with two version numbers, then blocks that each follow an int32 length.
const (
	xerialMagic  = "\x82SNAPPY\x00"
	xerialHeader = xerialMagic + "\x00\x00\x00\x01\x00\x00\x00\x01"
)
