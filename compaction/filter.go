package compaction

import (
	"context"
	"math"

	"github.com/firnlog/firn/internal/record"
	"github.com/firnlog/firn/tiering"
)

// A verdict is all that a pass removes.
type verdict struct {
	tail       tiering.Tail
	superseded *drops
	horizon    int64 // tombstones below this offset have expired
	markers    *markers
}

// changes reports whether a segment needs rewriting for more than its
// superseded records.
func (v *verdict) changes(s tiering.Segment) bool {
	first, ok := firstTombstone([]tiering.Segment{s})
	return ok && first < v.horizon || holdsAborted(v.tail.Manifest, s) || v.markers.dueIn(s) <= v.markers.now
}

// A filter applies a verdict to the batches of one step, which it must be shown
// in order. The nil filter keeps everything.
type filter struct {
	*verdict
	cursor  *dropCursor
	markers markerFilter
	buffer  []byte

	// These are the current segment's.
	firstTombstone int64
	aborted        abortedSet
}

// filter returns the filter for a step that begins at an offset.
func (v *verdict) filter(base int64) *filter {
	if v == nil {
		return nil
	}
	return &filter{verdict: v, cursor: v.superseded.cursor(), markers: v.markers.filter(base)}
}

// begin must come before each segment's batches.
func (f *filter) begin(ctx context.Context, s tiering.Segment) (err error) {
	if f == nil {
		return nil
	}
	f.firstTombstone = math.MaxInt64
	if first, ok := firstTombstone([]tiering.Segment{s}); ok {
		f.firstTombstone = first
	}
	f.aborted, err = abortedIn(ctx, f.tail, s)
	return err
}

// apply returns what is left of b, which may be b itself or nothing. The result
// is valid until the next call.
func (f *filter) apply(b record.Batch) (record.Batch, error) {
	switch {
	case f == nil:
		return b, nil
	case b.Control():
		return f.markers.marker(b)
	case b.Transactional() && f.aborted.covers(b.ProducerID(), b.BaseOffset()):
		return nil, nil
	}
	left, err := f.records(b)
	if left != nil && b.Transactional() {
		f.markers.survivor(b)
	}
	return left, err
}

func (f *filter) records(b record.Batch) (record.Batch, error) {
	superseded := f.cursor.between(b.BaseOffset(), b.NextOffset())
	expiring := b.NextOffset() > f.firstTombstone && b.BaseOffset() < f.horizon
	switch {
	case len(superseded) == 0 && !expiring:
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
