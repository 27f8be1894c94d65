package tiering

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/firnlog/firn/internal/format"
	"github.com/firnlog/firn/internal/register"
	"github.com/firnlog/firn/internal/storage/objectstore"
	"github.com/firnlog/firn/internal/storage/tiering/internal/producers"
)

// commit is the one way in which an owner changes its manifest.
func (l *Log) commit(ctx context.Context, edit func(*Manifest) error) error {
	if err := l.life.stopped(); err != nil {
		return err
	}
	return l.checkManifest(l.manifest.Edit(ctx, func(m *Manifest) error {
		if err := l.owns(m); err != nil {
			return err
		}
		if err := edit(m); err != nil {
			return err
		}
		m.dropOutdated()
		return nil
	}))
}

// settle waits for the edits whose callers have stopped waiting. It makes no request.
func (l *Log) settle(ctx context.Context) error {
	return l.commit(ctx, func(*Manifest) error { return register.ErrUnchanged })
}

// owns reports whether m is still this log's to change.
func (l *Log) owns(m *Manifest) error {
	switch {
	case m.Deleted:
		return fmt.Errorf("%w: %s has been deleted", ErrUnknownPartition, l.name)
	case m.Epoch() != l.epoch:
		return fmt.Errorf("%w: node %d has claimed %s with epoch %d", ErrStopped, m.Owner.Node, l.name, m.Epoch())
	case m.Released:
		return fmt.Errorf("%s: %w", l.name, ErrNotOwner)
	}
	return nil
}

// checkManifest stops the log if err says that its manifest is gone or cannot
// be read. What the bucket holds is then unknown, so nothing may be deleted.
func (l *Log) checkManifest(err error) error {
	if errors.Is(err, objectstore.ErrNotFound) || format.Unreadable(err) {
		l.halt(fmt.Errorf("%w: %s: %w; restore the manifest and restart", ErrStopped, l.name, err))
	}
	if stopped := l.life.stopped(); err != nil && stopped != nil {
		return stopped
	}
	return err
}

// extend adds a segment from the head.
func (m *Manifest) extend(s Segment, state producers.Snapshot, straddling []Aborted) error {
	if m.End != s.Base {
		return fmt.Errorf("%w: the uploaded log ends at %d, not %d", ErrStale, m.End, s.Base)
	}
	m.Segments, m.End, m.Producers = append(m.Segments, s), s.End, state
	m.Aborted = slices.Concat(m.Aborted, straddling)
	return nil
}

// replace puts outputs in the place of inputs, which are neighbours. Inputs that
// have been trimmed do not stop it: retention takes the oldest segments just as
// a pass does, and could otherwise undo every pass.
func (m *Manifest) replace(inputs, outputs []Segment) error {
	if inputs = slices.DeleteFunc(slices.Clone(inputs), func(s Segment) bool { return s.End <= m.Start }); len(inputs) == 0 {
		return nil
	}
	first := m.index(inputs[0])
	for i, s := range inputs {
		if first < 0 || m.index(s) != first+i {
			return fmt.Errorf("%w: segment %s has gone", ErrStale, s.Name)
		}
	}
	m.Segments = slices.Replace(m.Segments, first, first+len(inputs), outputs...)
	return nil
}

// trim raises the start offset. The head segments below skip, which is no
// greater, need not be uploaded; state is that of the producers there.
func (m *Manifest) trim(start, skip int64, state producers.Snapshot) error {
	if start <= m.Start && skip <= m.End {
		return register.ErrUnchanged
	}
	m.Start = max(m.Start, start)
	if skip > m.End {
		m.End, m.Producers = skip, state
	}
	return nil
}

// dropOutdated removes what the start offset, or an edit, has left no use for.
func (m *Manifest) dropOutdated() {
	m.Segments, m.Epochs = m.after(m.Start), m.Epochs[m.epochIndex(m.Start):]
	m.Aborted = slices.DeleteFunc(normalize(slices.Clone(m.Aborted)), func(a Aborted) bool {
		holder := m.after(a.First)
		return a.Marker < max(m.Start, m.Compaction.Clean) || len(holder) > 0 && holder[0].End > a.Marker
	})
}
