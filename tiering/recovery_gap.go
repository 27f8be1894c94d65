package tiering

import (
	"context"
	"errors"

	"github.com/firnlog/firn/internal/format"
	"github.com/firnlog/firn/internal/journal"
	"github.com/firnlog/firn/objectstore"
)

// checkGap fails if the journal's last object shows that the one whose number the
// seal has taken was stored once. Records after it may then have been acknowledged.
func (r *recovery) checkGap(ctx context.Context, seal int64, sizes map[int64]int64) error {
	latest := seal
	for number, size := range sizes {
		if size != journal.SealBytes {
			latest = max(latest, number)
		}
	}
	if latest == seal || r.salvage {
		return nil
	}
	object, _, err := r.Bucket.Get(ctx, r.key(latest))
	if err != nil && !errors.Is(err, objectstore.ErrNotFound) {
		return err
	}
	stored := latest - journalWindow + 1 // which its number alone shows
	if _, err := journal.Decode(object); err == nil {
		stored = max(stored, journal.Stored(object))
	}
	if stored > seal {
		return format.Corruptf("%s is missing, and was stored before %s", r.key(seal), r.key(latest))
	}
	return nil
}
