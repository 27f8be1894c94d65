package record

import (
	"bytes"
	"errors"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// FuzzAdmit shows that no input panics, and that whatever is admitted can be
// read by another decoder, and compacted.
func FuzzAdmit(f *testing.F) {
	small := sample()[:3]
	for _, codec := range allCodecs {
		f.Add([]byte(peerBatch(codec, small)))
	}
	f.Add([]byte(peerBatch(Snappy, small, withBody(xerial(peerCompress(Snappy, peerRecords(now, small)))))))
	f.Add([]byte(peerBatch(Zstd, small, withBody(zstdStream(peerRecords(now, small))))))
	f.Add((&kmsg.MessageV1{MessageSize: 23, Magic: 1, Value: []byte("v")}).AppendTo(nil))

	f.Fuzz(func(t *testing.T, raw []byte) {
		b := Batch(bytes.Clone(raw))
		if len(b) >= HeaderSize {
			b = resealed(b) // or the CRC would stop nearly every input
		}
		if _, err := b.Filter(nil, func(r Record) bool { return r.Offset%2 == 0 }); err != nil && !errors.Is(err, ErrCorrupt) {
			t.Fatalf("Filter: %v", err)
		}
		// franz-go holds times in nanoseconds, so keep them near.
		b, err := Admit(b, Rules{MaxBytes: 1 << 20, Now: now, MaxBeforeMs: now, MaxAfterMs: now})
		if err != nil {
			if !slices.ContainsFunc(refusals, func(kind error) bool { return errors.Is(err, kind) }) {
				t.Fatalf("an error with no Kafka code: %v", err)
			}
			return
		}
		records := read(t, b)
		holds(t, b, records)
		last := records[len(records)-1]
		holds(t, filter(t, b, last.Offset), []plain{last})
	})
}
