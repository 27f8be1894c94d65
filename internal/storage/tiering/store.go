// Package tiering keeps each partition as one log across the local disk and the
// bucket. It alone writes manifests and deletes segments.
//
// It promises that:
//
//   - Readers see only durable records, and the same ones from either tier.
//   - An object is uploaded, then committed, then evicted; and unpublished, then
//     deleted. A manifest never names a missing object.
//   - After a clean Close the bucket alone is enough. For the acknowledged records
//     of a journaled partition it always is.
//   - No clock decides who owns a partition: only the bucket's conditional writes do.
//   - An owner that finds a later epoch, or a manifest that it cannot read,
//     stops and deletes nothing.
//
// It knows nothing of keys: a key index is an opaque companion of a segment.
package tiering

import (
	"context"
	"errors"
	"fmt"

	"golang.org/x/sync/semaphore"

	"github.com/firnlog/firn/internal/catalog"
	"github.com/firnlog/firn/internal/clock"
	"github.com/firnlog/firn/internal/storage/localstore"
	"github.com/firnlog/firn/internal/storage/objectstore"
	"github.com/firnlog/firn/internal/storage/tiering/internal/blockcache"
	"github.com/firnlog/firn/internal/storage/tiering/internal/segfile"
	"github.com/firnlog/firn/internal/task"
	"github.com/firnlog/firn/internal/telemetry"
	"github.com/firnlog/firn/internal/uid"
)

// A Store is the topics of one broker. It is safe for concurrent use.
type Store struct {
	node        *node
	partitions  *partitions
	purger      *purger
	producerIDs *producerIDs
	jumps       *task.Task
}

// Open locks the data directory, takes the bucket and opens every partition. A
// partition that is damaged does not fail it, but stays stopped.
func Open(ctx context.Context, c Config) (*Store, error) {
	c, err := c.withDefaults()
	if err != nil {
		return nil, err
	}
	dir, err := localstore.OpenDir(c.FS, c.DataDir, localstore.Options{Logger: c.Logger, Meter: c.Meter})
	if err != nil {
		return nil, err
	}
	s := &Store{node: &node{Config: c, dir: dir, uploads: semaphore.NewWeighted(maxUploads), lanes: newLanes()}}
	s.node.roster, s.node.litter = newRosterReader(c.Bucket), newLitter(s.node)
	if err := s.open(ctx); err != nil {
		return nil, errors.Join(err, s.shut())
	}
	return s, nil
}

func (s *Store) open(ctx context.Context) (err error) {
	n, meter, skew := s.node, telemetry.For(s.node.Meter), clock.Skew()
	if err := objectstore.Probe(ctx, n.Bucket); err != nil {
		return err
	}
	if n.catalog, err = catalog.Open(ctx, n.Bucket, n.dir.Identity().Cluster); err != nil {
		return err
	}
	if n.cache, err = blockcache.New(n.CacheBytes, meter); err != nil {
		return err
	}
	if n.disk, err = newBudget(n.dir, n.Config, s.Logs); err != nil {
		return err
	}
	n.layout = segfile.NewLayout(min(n.ObjectBytes, n.disk.limit/4))
	if n.tenure, err = beginTenure(ctx, n); err != nil {
		return err
	}
	// The last broker may have written it while this one was being admitted.
	if err := n.catalog.Refresh(ctx); err != nil {
		return err
	}
	n.journal = newJournaler(n)
	s.producerIDs = newProducerIDs(n.catalog)
	s.purger = newPurger(n)
	s.partitions = newPartitions(n, s.purger.closed)
	n.metrics = newMetrics(meter, s)

	n.catalog.OnPublish(func(_, _ *catalog.Catalog) {
		s.partitions.task.Wake()
		n.OnFollow()
	})
	n.tenure.guard(n.Config, s.partitions.halt)
	if err := s.commitCatalog(ctx, func(*catalog.Catalog) error { return nil }); err != nil {
		return err
	}
	if err := s.partitions.settle(ctx); err != nil {
		return err
	}
	if n.tenure.self.Number > 1 { // whoever ran before may have been waiting for late PUTs
		n.litter.suspect()
	}
	n.litter.task.Wake()
	n.disk.uploaded()
	s.jumps = s.watchClock(skew)
	return nil
}

// Close uploads everything and releases the bucket, so that any data directory
// may use it next. It waits through an outage until ctx ends. If it fails, the
// store is closed all the same, and its directory still holds the rest.
func (s *Store) Close(ctx context.Context) error {
	n := s.node
	s.partitions.stop()
	s.purger.task.Stop()
	err := n.tenure.check()
	if err == nil {
		err = s.partitions.releaseAll(ctx)
	}
	if err == nil {
		err = n.journal.finish(ctx)
	}
	if err == nil {
		err = n.tenure.edit(ctx, func(b *catalog.Broker) error {
			b.State, b.Empty = catalog.Stopped, len(n.dir.Heads()) == 0
			return nil
		})
	}
	if err == nil && n.tenure.record.Load().Journal.Used {
		_ = n.litter.task.Run(ctx) // the next broker to start deletes what this leaves
	}
	if err == nil {
		s.purger.finish(ctx)
	} else if !errors.Is(err, ErrReplaced) {
		err = fmt.Errorf("the bucket was not released, so keep %s and start on it again: %w", s.node.DataDir, err)
	}
	return errors.Join(err, s.shut())
}

// shut frees whatever has been opened. It makes no request.
func (s *Store) shut() error {
	var err error
	n := s.node
	if s.jumps != nil {
		s.jumps.Stop()
	}
	if s.partitions != nil {
		s.partitions.stop()
		s.purger.task.Stop()
		n.journal.close()
	}
	if n.tenure != nil {
		n.tenure.close()
	}
	if s.partitions != nil {
		err = s.partitions.close()
		n.disk.relief.Stop()
	}
	n.litter.task.Stop()
	n.roster.task.Stop()
	if n.cache != nil {
		n.cache.Close()
	}
	if n.catalog != nil {
		n.catalog.Close()
	}
	return errors.Join(err, n.dir.Close())
}

// Replaced is closed when another broker has fenced this one. Every log has
// stopped by then, and all that is left to do is Close.
func (s *Store) Replaced() <-chan struct{} { return s.node.tenure.replaced }

// Catalog returns the current catalog, which the caller must not change.
func (s *Store) Catalog() *catalog.Catalog { return s.node.catalog.Load() }

// Log returns a partition that is serving.
func (s *Store) Log(topic uid.ID, partition int32) (*Log, error) {
	t := s.Catalog().TopicByID(topic)
	if t == nil || partition < 0 || partition >= t.Partitions {
		return nil, ErrUnknownPartition
	}
	return s.partitions.get(t, partition)
}

// Logs returns the partitions that have been opened, in no order.
func (s *Store) Logs() []*Log { return s.partitions.logs() }

// LargestAppend returns the most bytes that the disk budget lets a log take at once.
func (s *Store) LargestAppend() int64 { return s.node.disk.largestAppend() }

// DiskBudget returns the limit for head and scratch files, and how much of it is in use.
func (s *Store) DiskBudget() (limit, used int64) { return s.node.disk.limit, s.node.disk.used() }

// NextProducerID returns an id that the cluster has never given out.
func (s *Store) NextProducerID(ctx context.Context) (int64, error) { return s.producerIDs.take(ctx) }
