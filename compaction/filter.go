package compaction

import "github.com/firnlog/firn/internal/record"

// A filter removes what a plan has condemned from one segment's batches, which
// it must be shown in order.
type filter struct {
	superseded *dropCursor // nil: none
	// Tombstones from firstTombstone up to horizon have expired.
	firstTombstone, horizon int64

	buffer []byte
}

// apply returns what is left of b, which may be b itself or nothing. The result
// is valid until the next call.
func (f *filter) apply(b record.Batch) (record.Batch, error) {
	var superseded []int64
	if f.superseded != nil {
		superseded = f.superseded.between(b.BaseOffset(), b.NextOffset())
	}
	expiring := b.NextOffset() > f.firstTombstone && b.BaseOffset() < f.horizon
	switch {
	case b.Control(), len(superseded) == 0 && !expiring:
		return b, nil
	case len(superseded) == b.Count():
		return nil, nil
	}

	left, err := b.Filter(f.buffer, func(r record.Record) bool {
		if len(superseded) > 0 && superseded[0] == r.Offset {
			superseded = superseded[1:]
			return false
		}
		return r.Value != nil || r.Key == nil || r.Offset >= f.horizon
	})
	if len(left) > 0 && &left[0] != &b[0] {
		f.buffer = left
	}
	return left, err
}
