package audit

import (
	"context"
	"errors"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/firnlog/firn/internal/catalog"
	"github.com/firnlog/firn/internal/clock"
	"github.com/firnlog/firn/internal/erasure"
	"github.com/firnlog/firn/internal/format"
	"github.com/firnlog/firn/internal/journal"
	"github.com/firnlog/firn/internal/storage/objectstore"
	"github.com/firnlog/firn/internal/storage/tiering"
	"github.com/firnlog/firn/internal/task"
)

// settleTime is how long strays are watched after the last of them has been
// committed or deleted. A broker deletes an object as soon as it has unpublished it.
const settleTime = 10 * time.Second

const foreignName = "Firn gives no such name, so it will never read or delete it"

// A stray is an object that nothing names.
type stray struct {
	key, why  string
	partition partition
	// begun is when a broker began work on it that may still be under way, or 0.
	begun int64
	// parked says that it is no orphan, but waits for its partition.
	parked bool
}

// findOrphans tells orphans from the strays that a running broker has in hand,
// by looking again until they have stopped going away.
func (c *checker) findOrphans(ctx context.Context, listed map[string]holdings, before brokers) {
	strays := c.strays(ctx, listed)
	running := len(strays) > 0 && !c.readBrokers(ctx).stoppedSince(before)
	// A broker deletes its journal only after it has recorded that it is finished.
	watched := running || slices.ContainsFunc(strays, func(s stray) bool { return strings.HasPrefix(s.key, journal.Prefix) })
	var backoff task.Backoff
	for changed := time.Now(); watched && len(strays) > 0 && time.Since(changed) < settleTime && pause(ctx, &backoff) == nil; {
		n := len(strays)
		if listed = c.relist(ctx, strays); len(listed) == 0 {
			return
		}
		if strays = c.strays(ctx, listed); len(strays) < n {
			changed = time.Now()
		}
	}
	for _, s := range strays {
		dir, _ := path.Split(s.key)
		f := s.partition.finding(Orphan, s.key, s.why)
		if s.parked {
			f.Kind = Parked
		}
		if !listed[dir][s.key].current {
			f.Detail += "; a delete marker hides it, and its older versions remain"
		} else if running && s.begun != 0 && clock.Now()-s.begun < c.Grace.Milliseconds() {
			f.Kind = InFlight
		}
		c.report(f)
	}
}

// relist returns the holdings of those strays that are still there.
func (c *checker) relist(ctx context.Context, strays []stray) map[string]holdings {
	keys := map[string]map[string]bool{}
	for _, s := range strays {
		dir, _ := path.Split(s.key)
		if keys[dir] == nil {
			keys[dir] = map[string]bool{}
		}
		keys[dir][s.key] = true
	}
	var mu sync.Mutex
	left := map[string]holdings{}
	for dir, wanted := range keys {
		c.readers.Go(func() error {
			listed, err := c.list(ctx, dir)
			if err != nil {
				c.fail(dir, "", err)
			}
			maps.DeleteFunc(listed[dir], func(key string, _ holding) bool { return !wanted[key] })
			mu.Lock()
			defer mu.Unlock()
			if len(listed[dir]) > 0 {
				left[dir] = listed[dir]
			}
			return nil
		})
	}
	_ = c.readers.Wait()
	return left
}

// strays returns what nothing names now, of what has been listed before.
func (c *checker) strays(ctx context.Context, listed map[string]holdings) (all []stray) {
	var topics *catalog.Catalog
	if c.catalog != nil {
		var err error
		if topics, err = catalog.Read(ctx, c.bucket); err != nil {
			c.judge(catalog.Key, noPartition, err)
			return nil
		}
	}
	var mu sync.Mutex
	for dir, held := range listed {
		c.readers.Go(func() error {
			var strays []stray
			switch {
			case dir == erasure.Prefix:
				strays = c.erasureStrays(ctx, held)
			case strings.HasPrefix(dir, journal.Prefix):
				strays = c.journalStrays(ctx, dir, held)
			default:
				strays = c.partitionStrays(ctx, topics, dir, held)
			}
			mu.Lock()
			defer mu.Unlock()
			all = append(all, strays...)
			return nil
		})
	}
	_ = c.readers.Wait()
	return all
}

func (c *checker) partitionStrays(ctx context.Context, topics *catalog.Catalog, dir string, held holdings) (strays []stray) {
	p, ok := partitionAt(dir, topics)
	if !ok {
		return allStray(held, stray{why: foreignName})
	}
	if topics != nil && p.entry == nil {
		deletion, deleted := topics.Deletion(p.topic)
		if !deleted {
			return allStray(held, stray{why: "the catalog has no such partition"})
		}
		// Its manifest stays for a while, to fence late writers.
		return slices.DeleteFunc(allStray(held, stray{why: "its topic is deleted", begun: deletion.Time}),
			func(s stray) bool { return s.key == dir+manifestName })
	}

	m, err := tiering.ReadManifest(ctx, c.bucket, p.topic, p.partition)
	if err != nil {
		// Without a manifest nothing can be called an orphan.
		if !errors.Is(err, objectstore.ErrNotFound) && !errors.Is(err, format.ErrCorrupt) {
			c.fail(dir+manifestName, "", err)
			return nil
		}
		for key := range held {
			if awaitsMending(key, nil) {
				strays = append(strays, parkedStray(key, p))
			}
		}
		return strays
	}
	named := p.named(m)
	for key, h := range held {
		s := stray{key: key, partition: p, why: "the manifest does not name it"}
		switch epoch, ours := tiering.WriterEpoch(path.Base(key)); {
		case named[key], key == dir+manifestName:
			continue
		case !ours:
			s.why = foreignName
		case m.Deleted:
			s.begun = clock.Now() // since the catalog was read
		case awaitsMending(key, m):
			s = parkedStray(key, p)
		case epoch == m.Epoch()+1 && m.Journaled:
			s.begun = h.modified // a drain's, which the next owner sweeps if another drain came first
		case epoch > m.Epoch():
			s.why = "it is from a later epoch than the manifest; was that restored from a backup?"
		case epoch == m.Epoch() && !m.Released:
			s.begun = h.modified // no other writer can commit it
		case m.Released && !m.Swept, len(m.Remnants) > 0,
			epoch < m.Epoch() && p.entry != nil && p.entry.Owner(p.partition) != catalog.NoOwner:
			s.begun = h.modified // a former owner's, which the next one sweeps
		}
		strays = append(strays, s)
	}
	return strays
}

func allStray(held holdings, like stray) (strays []stray) {
	for like.key = range held {
		strays = append(strays, like)
	}
	return strays
}
