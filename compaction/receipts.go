package compaction

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"go.opentelemetry.io/otel/attribute"
	"golang.org/x/sync/errgroup"

	"github.com/firnlog/firn/internal/clock"
	"github.com/firnlog/firn/internal/erasure"
	"github.com/firnlog/firn/internal/format"
	"github.com/firnlog/firn/internal/register"
	"github.com/firnlog/firn/internal/telemetry"
	"github.com/firnlog/firn/objectstore"
)

// An erasure's objects come and go in this order: its selectors are written,
// then its receipt; every partition is marked gone, the selectors are deleted,
// and the receipt says done. So the selectors lead a new broker to the erasures
// that have work left, and none outlives one that is done.

// ErrUnknownErasure means that no erasure has an id.
var ErrUnknownErasure = errors.New("unknown erasure")

func selectorsKey(id string) string { return erasure.Prefix + id + erasure.SelectorsSuffix }

// ids returns the ids, oldest first, of the objects that have a suffix.
func (e *Eraser) ids(ctx context.Context, suffix string) (ids []string, err error) {
	for object, err := range objectstore.ListStored(ctx, e.bucket, erasure.Prefix) {
		if err != nil {
			return nil, err
		}
		if id, ok := strings.CutSuffix(strings.TrimPrefix(object.Key, erasure.Prefix), suffix); ok && erasure.IsID(id) {
			ids = append(ids, id)
		}
	}
	return ids, nil
}

// resumeAll takes up the selectors that this eraser does not know of.
func (e *Eraser) resumeAll(ctx context.Context) error {
	ids, err := e.ids(ctx, erasure.SelectorsSuffix)
	e.mu.Lock()
	ids = slices.DeleteFunc(ids, func(id string) bool { return e.pending[id] != nil || e.strays[id] != 0 })
	e.mu.Unlock()
	for i := 0; err == nil && i < len(ids); i++ {
		var stray bool
		if stray, err = e.resume(ctx, ids[i]); stray {
			e.mu.Lock()
			e.strays[ids[i]] = e.store.QuietAfter(clock.Now())
			e.mu.Unlock()
		}
	}
	return err
}

// resume takes up the erasure of some selectors, or reports that none needs them.
// They stand beside a receipt that is done if a PUT was retried and landed twice.
func (e *Eraser) resume(ctx context.Context, id string) (stray bool, err error) {
	r, err := e.load(ctx, id)
	if errors.Is(err, ErrUnknownErasure) {
		return true, nil
	}
	return err == nil && r.State == erasure.Done, err
}

func (e *Eraser) openReceipt(ctx context.Context, id string) (*register.Register[erasure.Receipt, *erasure.Receipt], error) {
	stored, err := register.Open[erasure.Receipt](ctx, e.bucket, erasure.Prefix+id)
	if errors.Is(err, objectstore.ErrNotFound) {
		return nil, fmt.Errorf("%w %s", ErrUnknownErasure, id)
	}
	return stored, err
}

// load reads a receipt, and resumes its erasure if that is not done.
func (e *Eraser) load(ctx context.Context, id string) (*erasure.Receipt, error) {
	stored, err := e.openReceipt(ctx, id)
	if err != nil {
		return nil, err
	}
	if stored.Load().State == erasure.Done {
		return stored.Load(), nil
	}
	if err := e.resuming.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer e.resuming.Release(1)
	if p := e.lookUp(id); p != nil {
		return p.receipt.Load(), nil
	}
	return e.adopt(ctx, id)
}

func (e *Eraser) lookUp(id string) *pending {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.pending[id]
}

// adopt makes an erasure pending, while nobody else can. It reads the receipt
// again, since another caller may have seen the erasure through meanwhile.
func (e *Eraser) adopt(ctx context.Context, id string) (*erasure.Receipt, error) {
	stored, err := e.openReceipt(ctx, id)
	if err != nil {
		return nil, err
	}
	if stored.Load().State == erasure.Done {
		return stored.Load(), nil
	}

	p := &pending{id: id, receipt: stored}
	data, _, err := e.bucket.Get(ctx, selectorsKey(id))
	if err == nil {
		var selectors erasure.Selectors
		if selectors, err = erasure.DecodeSelectors(data); err == nil && selectors.Len() == len(stored.Load().Matches) {
			p.keys = newKeySet(selectors)
		}
	}
	if err != nil && !errors.Is(err, objectstore.ErrNotFound) && !errors.Is(err, format.ErrCorrupt) {
		return nil, err
	}

	e.mu.Lock()
	closed := e.ctx.Err() != nil
	if !closed {
		e.pending[id] = p
	}
	e.mu.Unlock()
	if closed {
		return stored.Load(), nil
	}
	defer e.start(p)
	if slices.ContainsFunc(stored.Load().Partitions, func(part erasure.Partition) bool { return part.Cutoff == nil && part.GoneAt == 0 }) {
		err = e.cutAll(ctx, p)
		return stored.Load(), err
	}
	return stored.Load(), nil
}

// closeFinished ends the erasures whose records are gone, and deletes strays.
func (e *Eraser) closeFinished(ctx context.Context) (int64, error) {
	var errs []error
	if e.relistAt <= clock.Now() {
		if err := e.resumeAll(ctx); err != nil {
			errs = append(errs, err)
		} else {
			e.relistAt = clock.Never
		}
	}

	e.mu.Lock()
	strays := maps.Clone(e.strays)
	finished := slices.DeleteFunc(slices.Collect(maps.Values(e.pending)), func(p *pending) bool { return !p.accepted || !p.receipt.Load().Gone() })
	e.mu.Unlock()

	due := e.relistAt
	for id, last := range strays {
		if last > clock.Now() {
			due = min(due, last)
		} else if err := e.dropStray(ctx, id); err != nil {
			errs = append(errs, err)
		} else {
			delete(strays, id)
		}
	}
	for _, p := range finished {
		switch {
		case slices.ContainsFunc(slices.Collect(maps.Keys(strays)), func(id string) bool { return id < p.id }):
			// It may be the second try of a request that has left the same keys behind.
		case p.quietAt > clock.Now():
			due = min(due, p.quietAt)
		default:
			errs = append(errs, e.closeOne(ctx, p))
		}
	}
	return due, errors.Join(errs...)
}

func (e *Eraser) closeOne(ctx context.Context, p *pending) error {
	if err := e.bucket.Delete(ctx, selectorsKey(p.id)); err != nil {
		return err
	}
	now := clock.Now()
	err := p.receipt.Edit(ctx, func(r *erasure.Receipt) error {
		if r.State == erasure.Done {
			return register.ErrUnchanged
		}
		r.State, r.DoneAt = erasure.Done, now
		return nil
	})
	if err != nil {
		return err
	}
	p.receipt.Close()
	e.mu.Lock()
	defer e.mu.Unlock()
	delete(e.pending, p.id)
	return nil
}

// dropStray deletes selectors, unless their receipt has landed after all.
func (e *Eraser) dropStray(ctx context.Context, id string) error {
	stray, err := e.resume(ctx, id)
	if stray {
		err = e.bucket.Delete(ctx, selectorsKey(id))
	}
	if err == nil {
		e.mu.Lock()
		defer e.mu.Unlock()
		delete(e.strays, id)
	}
	return err
}

// Receipt returns an erasure's receipt, with its progress and what blocks it.
// That of a pending erasure costs no request.
func (e *Eraser) Receipt(ctx context.Context, id string) (*erasure.Receipt, error) {
	if !erasure.IsID(id) {
		return nil, fmt.Errorf("%w %.40q", ErrUnknownErasure, id)
	}
	if p := e.lookUp(id); p != nil {
		return e.describe(p.receipt.Load()), nil
	}
	stored, err := e.load(ctx, id)
	if err != nil {
		return nil, err
	}
	return e.describe(stored), nil
}

// Receipts returns those of the latest erasures, up to limit, and of all that are
// pending, newest first.
func (e *Eraser) Receipts(ctx context.Context, limit int) ([]*erasure.Receipt, error) {
	ids, err := e.ids(ctx, "")
	if err != nil {
		return nil, err
	}
	ids = ids[max(len(ids)-limit, 0):]
	for _, p := range e.all() {
		ids = append(ids, p.id)
	}
	ids = slices.Compact(slices.Sorted(slices.Values(ids)))
	slices.Reverse(ids)

	receipts := make([]*erasure.Receipt, len(ids))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(erasingWidth)
	for i, id := range ids {
		group.Go(func() (err error) {
			if receipts[i], err = e.Receipt(ctx, id); errors.Is(err, ErrUnknownErasure) {
				return nil // it was being accepted, and has failed
			}
			return err
		})
	}
	err = group.Wait()
	return slices.DeleteFunc(receipts, func(r *erasure.Receipt) bool { return r == nil }), err
}

// describe adds to a stored receipt what only this broker knows.
func (e *Eraser) describe(stored *erasure.Receipt) *erasure.Receipt {
	r := stored.Clone()
	if r.Warn(); r.State == erasure.Done {
		return r
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if err := e.closer.Err(); err != nil && r.Gone() {
		r.Blocker = &erasure.Blocker{Kind: blockedBySelectors, Detail: "the request's own copy of the keys cannot be deleted: " + err.Error()}
	} else if p := e.pending[r.ID]; p != nil && r.Gone() && (p.quietAt > clock.Now() || len(e.strays) > 0) {
		r.Blocker = &erasure.Blocker{Kind: blockedByLateWrites, Detail: "a write of a request's keys was cut off and may still land, and will be looked for"}
	} else if p != nil && p.keys == nil && !r.Gone() {
		r.Blocker = &erasure.Blocker{Kind: blockedBySelectors, Detail: selectorsKey(r.ID) + " is missing or damaged, so this erasure can never finish; erase the keys again"}
	}
	blocked := r.Blocker != nil
	for i := range r.Partitions {
		part := &r.Partitions[i]
		if w := e.workers[partitionID{part.TopicID, part.Partition}]; w != nil && part.GoneAt == 0 {
			part.Progress, part.Blocker = w.progress, w.currentBlocker()
			blocked = blocked || part.Blocker != nil
		}
	}
	if blocked {
		r.State = erasure.Blocked
	}
	return r
}

// currentBlocker needs the lock. An attempt that waits through an outage has not
// failed, so it also asks the log.
func (w *eraseWorker) currentBlocker() *erasure.Blocker {
	if l, err := w.store.Log(w.id.topic, w.id.partition); err == nil && w.blocker == nil {
		return obstacle(l, nil)
	}
	return w.blocker
}

func (e *Eraser) declareMetrics(m telemetry.Meter) {
	m.Gauge("firn.erasure.pending", "{erasure}", "Erasures that are not done.", func(observe func(int64, ...attribute.KeyValue)) {
		observe(int64(len(e.all())))
	})
	m.Gauge("firn.erasure.oldest.age", "s", "How long the oldest erasure that is not done has waited.", func(observe func(int64, ...attribute.KeyValue)) {
		var age int64
		for _, p := range e.all() {
			age = max(age, clock.Now()-p.receipt.Load().RequestedAt)
		}
		observe(age / 1000)
	})
	m.Troubled("firn.erasure.blocked", "1 for each partition in which an erasure is blocked, with the kind of blocker. The blocker selectors has the erasure's id instead.", func(report func(partition, work string)) {
		e.mu.Lock()
		defer e.mu.Unlock()
		for _, p := range e.pending {
			if r := p.receipt.Load(); p.keys == nil && !r.Gone() || r.Gone() && e.closer.Err() != nil {
				report(p.id, blockedBySelectors)
			}
		}
		for _, w := range e.workers {
			if b := w.currentBlocker(); b != nil {
				report(w.name, b.Kind)
			}
		}
	})
}
