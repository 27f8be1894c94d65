package tiering

import (
	"context"
	"errors"
	"path"
	"slices"
	"sync/atomic"
	"time"

	"github.com/firnlog/firn/internal/catalog"
	"github.com/firnlog/firn/internal/clock"
	"github.com/firnlog/firn/internal/format"
	"github.com/firnlog/firn/internal/register"
	"github.com/firnlog/firn/internal/task"
	"github.com/firnlog/firn/internal/uid"
	"github.com/firnlog/firn/objectstore"
)

// deletionGrace is how long a deleted topic's manifests stay, empty and marked,
// for the sake of any writer that still holds one. Some stores would accept its
// conditional write on a missing key.
const deletionGrace = time.Hour

// purger removes the objects of the topics that the catalog marks deleted.
type purger struct {
	node    *node
	catalog *catalog.Register
	task    *task.Task
	ready   atomic.Pointer[[]catalog.Deletion] // those whose logs are closed
	emptied map[uid.ID]bool                    // the task's alone
}

func newPurger(n *node, c *catalog.Register) *purger {
	p := &purger{node: n, catalog: c, emptied: map[uid.ID]bool{}}
	p.task = task.New(task.Logged(n.Logger, "deleting topics", p.run))
	return p
}

func (p *purger) closed(c *catalog.Catalog) {
	deleted := c.Deleted
	p.ready.Store(&deleted)
	if len(deleted) > 0 {
		p.task.Wake()
	}
}

func (p *purger) run(ctx context.Context) (int64, error) {
	due := clock.Never
	var errs []error
	for _, d := range *p.ready.Load() {
		if forget := clock.Add(d.Time, deletionGrace.Milliseconds()); forget <= clock.Now() {
			errs = append(errs, p.forget(ctx, d.ID))
		} else {
			due = min(due, forget)
			errs = append(errs, p.empty(ctx, d.ID))
		}
	}
	return due, errors.Join(errs...)
}

// empty unpublishes a topic's segments, and deletes them.
func (p *purger) empty(ctx context.Context, topic uid.ID) error {
	if p.emptied[topic] {
		return nil
	}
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
	p.emptied[topic] = true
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
	delete(p.emptied, topic)
	return p.catalog.Edit(ctx, func(c *catalog.Catalog) error {
		if !c.Forget(topic) {
			return register.ErrUnchanged
		}
		return nil
	})
}

func (p *purger) list(ctx context.Context, topic uid.ID) (manifests, objects []string, err error) {
	for object, err := range p.node.Bucket.List(ctx, catalog.TopicPrefix(topic)) {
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
