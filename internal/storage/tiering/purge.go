package tiering

import (
	"context"
	"errors"
	"path"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/firnlog/firn/internal/catalog"
	"github.com/firnlog/firn/internal/clock"
	"github.com/firnlog/firn/internal/format"
	"github.com/firnlog/firn/internal/register"
	"github.com/firnlog/firn/internal/storage/localstore"
	"github.com/firnlog/firn/internal/storage/objectstore"
	"github.com/firnlog/firn/internal/task"
	"github.com/firnlog/firn/internal/uid"
)

// deletionGrace is how long a deleted topic's manifests stay, empty and marked,
// for the sake of any writer that still holds one. Some stores would accept its
// conditional write on a missing key.
const deletionGrace = time.Hour

// holderCheck is how often a mark that waits for an absent broker, or for a damaged
// head, is looked at. Only the mark says that the topic's heads may go.
const holderCheck = time.Minute

// purgeWidth is how many deleted topics are worked on at once.
const purgeWidth = 16

// lastPurgeTime bounds how long deleted topics hold up a stop.
const lastPurgeTime = 5 * time.Second

// purger removes the objects of the topics that the catalog marks deleted.
type purger struct {
	node  *node
	task  *task.Task
	ready atomic.Pointer[catalog.Catalog] // one whose deleted topics' logs are closed
	// marking bounds the requests for the manifests of all topics together.
	marking *semaphore.Weighted

	mu sync.Mutex
	// emptied holds, for each topic that has been emptied, the steady time at which to look
	// again for PUTs that landed late; or 0 once that is done too.
	emptied map[uid.ID]int64
}

func newPurger(n *node) *purger {
	p := &purger{node: n, marking: semaphore.NewWeighted(width), emptied: map[uid.ID]int64{}}
	p.task = task.New(task.Logged(n.Logger, "deleting topics", p.run))
	return p
}

func (p *purger) closed(c *catalog.Catalog) {
	if p.ready.Store(c); len(c.Deleted) > 0 {
		p.task.Wake()
	}
}

// run takes the newest deletion next, until none is waiting. After a start it has
// every mark of the last hour to look at, and most of those need nothing.
func (p *purger) run(ctx context.Context) (int64, error) {
	var (
		group errgroup.Group
		mu    sync.Mutex
		errs  []error
		c     *catalog.Catalog
	)
	group.SetLimit(purgeWidth)
	due, seen := clock.Never, map[uid.ID]bool{}
	for c != p.ready.Load() {
		c = p.ready.Load()
		for _, d := range slices.Backward(c.Deleted) {
			if c != p.ready.Load() {
				break
			}
			if seen[d.ID] {
				continue
			}
			seen[d.ID] = true
			group.Go(func() error {
				next, err := p.tend(ctx, d)
				mu.Lock()
				defer mu.Unlock()
				due, errs = min(due, next), append(errs, err)
				return nil
			})
		}
	}
	_ = group.Wait()
	return due, errors.Join(append(errs, p.report(ctx, c))...)
}

// tend does what is due for one deletion, and returns when more will be.
func (p *purger) tend(ctx context.Context, d catalog.Deletion) (int64, error) {
	if !p.node.catalog.Load().IsDeleted(d.ID) {
		return clock.Never, nil // forgotten since
	}
	forgetAt := clock.Add(d.Time, deletionGrace.Milliseconds())
	if forgetAt > clock.Now() || !p.isPurged(d.ID) {
		again, err := p.empty(ctx, d)
		if again != 0 {
			return clock.When(again), err
		}
		return forgetAt, err
	}
	if holders, err := p.node.topicHolders(ctx, d); err != nil || len(holders.Awaited) > 0 || p.inDoubt() {
		return clock.After(holderCheck), err
	}
	return clock.Never, p.forget(ctx, d.ID)
}

// inDoubt reports whether a head is too damaged to say whose it is. It may be any deleted topic's.
func (p *purger) inDoubt() bool {
	return slices.ContainsFunc(p.node.dir.Heads(), func(h localstore.HeadInfo) bool { return h.TopicID.IsZero() })
}

// report tells a cluster up to which deletion this broker has nothing left.
func (p *purger) report(ctx context.Context, c *catalog.Catalog) error {
	if !p.node.clustered() {
		return nil
	}
	purged, inDoubt := c.Deletions, p.inDoubt()
	for _, d := range c.Deleted {
		if (inDoubt || !p.isPurged(d.ID)) && p.node.catalog.Load().IsDeleted(d.ID) {
			purged = min(purged, d.Number-1)
		}
	}
	return p.node.tenure.raise(ctx, func(b *catalog.Broker) *int64 { return &b.Purged }, purged)
}

func (p *purger) isPurged(topic uid.ID) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	again, ok := p.emptied[topic]
	return ok && again == 0
}

// empty deletes a topic's objects, twice, and returns the steady time at which the second is due.
func (p *purger) empty(ctx context.Context, d catalog.Deletion) (int64, error) {
	topic := d.ID
	p.mu.Lock()
	again, emptied := p.emptied[topic]
	p.mu.Unlock()
	if emptied && (again == 0 || again > clock.Steady()) {
		return again, nil
	}
	if err := p.deleteSegments(ctx, topic); err != nil {
		return 0, err
	}
	if err := errors.Join(p.node.journal.trimmer.purgeTopic(ctx, d), p.node.litter.task.Run(ctx)); err != nil {
		return 0, err
	}
	if again = 0; !emptied {
		again = p.node.quietAt()
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.emptied[topic] = again
	return again, nil
}

// finish deletes what a stop would otherwise leave of deleted topics. The task must have been stopped.
func (p *purger) finish(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, lastPurgeTime)
	defer cancel()
	for _, d := range slices.Backward(p.ready.Load().Deleted) {
		if !p.isPurged(d.ID) {
			_ = p.deleteSegments(ctx, d.ID) // any broker that runs later deletes the rest
		}
	}
}

// deleteSegments unpublishes a topic's segments first.
func (p *purger) deleteSegments(ctx context.Context, topic uid.ID) error {
	manifests, objects, err := p.list(ctx, topic)
	if err != nil {
		return err
	}
	if err := wide(slices.Values(manifests), func(key string) error { return p.markDeleted(ctx, key) }); err != nil {
		return err
	}
	if err := p.node.Bucket.Delete(ctx, objects...); err != nil {
		return err
	}
	p.node.metrics.deleted.Add(ctx, int64(len(objects)))
	return nil
}

// forget deletes the manifests, and whatever landed late, and then the mark.
func (p *purger) forget(ctx context.Context, topic uid.ID) error {
	manifests, objects, err := p.list(ctx, topic)
	if err != nil {
		return err
	}
	if err := p.node.Bucket.Delete(ctx, append(manifests, objects...)...); err != nil {
		return err
	}
	err = p.node.catalog.Edit(ctx, func(c *catalog.Catalog) error {
		if !c.Forget(topic) {
			return register.ErrUnchanged
		}
		return nil
	})
	if err == nil {
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.emptied, topic)
	}
	return err
}

func (p *purger) list(ctx context.Context, topic uid.ID) (manifests, objects []string, err error) {
	for object, err := range objectstore.ListStored(ctx, p.node.Bucket, catalog.TopicPrefix(topic)) {
		if err != nil {
			return nil, nil, err
		}
		name := path.Base(object.Key)
		if _, ours := parseObjectName(name); ours {
			objects = append(objects, object.Key)
		} else if name == manifestName {
			manifests = append(manifests, object.Key)
		}
	}
	return manifests, objects, nil
}

func (p *purger) markDeleted(ctx context.Context, key string) error {
	if err := p.marking.Acquire(ctx, 1); err != nil {
		return err
	}
	defer p.marking.Release(1)
	r, err := register.Open[Manifest](ctx, p.node.Bucket, key)
	if errors.Is(err, format.ErrCorrupt) || errors.Is(err, objectstore.ErrNotFound) {
		return nil // nobody can commit to it either
	} else if err != nil {
		return err
	}
	defer r.Close()
	return r.Edit(ctx, func(m *Manifest) error {
		if m.Deleted {
			return register.ErrUnchanged
		}
		*m = Manifest{Deleted: true}
		return nil
	})
}
