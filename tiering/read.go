package tiering

import (
	"errors"
	"fmt"
	"io"

	"github.com/firnlog/firn/internal/format"
	"github.com/firnlog/firn/internal/record"
	"github.com/firnlog/firn/localstore"
	"github.com/firnlog/firn/tiering/internal/blockcache"
)

// maxParts bounds the files and blocks that one Read pins.
const maxParts = 16

// Records are whole batches, in files of the head or in blocks of the cache.
// They stay readable until Release, whatever becomes of the log. The zero
// Records is empty.
type Records struct {
	// Loading says that what comes next is being downloaded. Watchers are woken
	// when it arrives.
	Loading bool
	// More says that the log has more, so that waiting for appends is pointless.
	More bool

	parts []part
	size  int
}

type part struct {
	span *localstore.Span
	data []byte
}

// Len returns the size of the batches.
func (r *Records) Len() int { return r.size }

// WriteTo writes the batches. Those on disk reach a socket by sendfile.
func (r *Records) WriteTo(w io.Writer) (total int64, err error) {
	for _, p := range r.parts {
		var n int64
		if p.span != nil {
			n, err = p.span.WriteTo(w)
		} else {
			var written int
			written, err = w.Write(p.data)
			n = int64(written)
		}
		if total += n; err != nil {
			break
		}
	}
	return total, err
}

// Release unpins the batches, and leaves r empty.
func (r *Records) Release() {
	for _, p := range r.parts {
		if p.span != nil {
			p.span.Release()
		}
	}
	*r = Records{}
}

func (r *Records) add(p part, size int) {
	r.parts = append(r.parts, p)
	r.size += size
}

// A reading is one Read in progress.
type reading struct {
	Records
	offset int64 // the next to read
	room   int
	minOne bool
	cold   bool // it has turned to the bucket
}

// take reports whether the next size bytes may be added.
func (r *reading) take(size int) bool {
	return r.size+size <= r.room || r.minOne && r.size == 0
}

// Read returns durable batches from the one that holds offset, or from the
// first after it if that record is gone: at most maxBytes, or one batch that is
// larger if minOne is set. It never waits for the bucket.
func (l *Log) Read(offset int64, maxBytes int, minOne bool) (Records, error) {
	if err := l.Err(); err != nil {
		return Records{}, err
	}
	m, head := l.view()
	if offset < m.Start || offset > head.Next {
		return Records{}, fmt.Errorf("%w: %s has offsets %d to %d, not %d", ErrOffsetOutOfRange, l.name, m.Start, head.Durable, offset)
	}

	r := reading{offset: offset, room: maxBytes, minOne: minOne}
	err := l.fill(&r, m, head)
	if r.cold {
		l.readAhead(m, head, r.offset, l.streams.advance(offset, r.offset, r.size))
	}
	r.More = r.size > 0 && r.offset < head.Durable
	switch {
	case errors.Is(err, blockcache.ErrPending):
		r.Loading = true
	case err == nil, r.size > 0: // the next Read meets the error first
	case errors.Is(err, ErrStale), errors.Is(err, localstore.ErrEvicted) && m != l.manifest.Load(),
		errors.Is(err, localstore.ErrEvicted) && head.Start != l.head.Bounds().Start:
		return l.Read(offset, maxBytes, minOne)
	case errors.Is(err, format.ErrCorrupt), errors.Is(err, format.ErrNewer):
		return Records{}, l.explain(err)
	default:
		return Records{}, l.explain(fmt.Errorf("%w: %w", ErrStorage, err))
	}
	return r.Records, nil
}

func (l *Log) fill(r *reading, m *Manifest, head localstore.Bounds) (err error) {
	local := localStart(m, head)
	for progress := true; progress && err == nil && r.offset < head.Durable && len(r.parts) < maxParts; {
		before, segments := r.offset, m.after(r.offset)
		switch {
		case r.offset >= local:
			err = l.readHead(r, head.Durable)
		case len(segments) > 0 && segments[0].Base < local:
			r.cold = true
			err = l.readCold(r, segments[0])
		case local < head.Durable:
			r.offset = local
		default:
			// Nothing lives between here and the end. One empty batch carries a
			// consumer there; some clients fail on two in a row.
			if gap := record.Gap(r.offset, local-1, l.EpochAt(local-1)); r.take(len(gap)) {
				r.add(part{data: gap}, len(gap))
				r.offset = gap.NextOffset()
			}
			return nil
		}
		progress = r.offset > before
	}
	return err
}

func (l *Log) readHead(r *reading, below int64) error {
	span, err := l.head.Read(r.offset, below, max(r.room-r.size, 0), r.minOne && r.size == 0)
	if span != nil {
		r.add(part{span: span}, int(span.Size()))
		r.offset = span.End()
	}
	return err
}
