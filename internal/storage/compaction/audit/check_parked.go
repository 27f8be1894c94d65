package audit

import (
	"context"
	"errors"
	"path"

	"github.com/firnlog/firn/internal/storage/objectstore"
	"github.com/firnlog/firn/internal/storage/tiering"
)

// parkedEpoch returns the epoch under which a parked object's batches were
// journaled, and false for any other key.
func parkedEpoch(key string) (int32, bool) {
	epoch, ours := tiering.WriterEpoch(path.Base(key))
	return epoch, ours && path.Ext(key) == ".parked"
}

// checkParked leaves it to findOrphans to say whether the objects are still needed.
func (c *checker) checkParked(ctx context.Context, p partition, held holdings) {
	for key, h := range held {
		if _, parked := parkedEpoch(key); parked && h.current {
			if _, err := c.verifyJournal(ctx, key); !errors.Is(err, objectstore.ErrNotFound) {
				c.judge(key, p, err)
			}
		}
	}
}

// awaitsMending reports whether a key is that of parked records which a manifest
// has not taken in. m is nil if it is missing or damaged.
func awaitsMending(key string, m *tiering.Manifest) bool {
	epoch, parked := parkedEpoch(key)
	return parked && (m == nil || !m.Deleted && (epoch > m.Epoch() || epoch == m.Epoch() && !m.Released))
}

func parkedStray(key string, p partition) stray {
	return stray{key: key, partition: p, parked: true,
		why: "it has journaled records that its partition could not take; keep it, restore the manifest if that is damaged, and restart the partition's broker"}
}
