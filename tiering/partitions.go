package tiering

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/firnlog/firn/internal/catalog"
	"github.com/firnlog/firn/internal/clock"
	"github.com/firnlog/firn/internal/task"
	"github.com/firnlog/firn/internal/uid"
	"github.com/firnlog/firn/localstore"
)

// partitions keeps the open logs in step with the catalog.
type partitions struct {
	node *node
	// task opens and configures logs. giver releases them, which may take long.
	task, giver *task.Task
	// closed is told of a catalog whose deleted topics have no log left here.
	closed   func(*catalog.Catalog)
	settings map[uid.ID]*settings // the task's alone
	followed atomic.Int64
	// removing keeps a deleted topic's heads, and a new one's of the same name, from
	// those who close released logs.
	removing sync.RWMutex

	mu       sync.RWMutex
	slots    map[partitionID]slot
	halted   error        // of every log, present or future
	patience task.Backoff // with the last owners of partitions that wait
}

type partitionID struct {
	topic     uid.ID
	partition int32
}

// A slot holds a log, or why the partition will not open, or has not yet.
type slot struct {
	name string
	log  *Log
	err  error
}

func (s slot) stopped() error {
	if s.log != nil {
		return s.log.Err()
	}
	return s.err
}

func (s slot) waiting() bool { return errors.Is(s.err, errWaiting) }

func newPartitions(n *node, closed func(*catalog.Catalog)) *partitions {
	p := &partitions{node: n, closed: closed, settings: map[uid.ID]*settings{}, slots: map[partitionID]slot{}}
	p.task = task.New(task.Logged(n.Logger, "opening partitions", p.follow))
	p.giver = task.New(task.Logged(n.Logger, "releasing partitions", p.handOver))
	return p
}

func (p *partitions) get(t *catalog.Topic, partition int32) (*Log, error) {
	s := p.slot(partitionID{t.ID, partition})
	switch ok := s.name != ""; {
	case !ok && p.node.assigned(t, partition):
		return nil, ErrUnavailable
	case !ok:
		return nil, ErrNotOwner
	}
	if err := s.stopped(); err != nil {
		return nil, err
	}
	return s.log, nil
}

func (p *partitions) all() map[partitionID]slot {
	p.mu.RLock()
	defer p.mu.RUnlock()
	return maps.Clone(p.slots)
}

func (p *partitions) logs() []*Log {
	p.mu.RLock()
	defer p.mu.RUnlock()
	logs := make([]*Log, 0, len(p.slots))
	for _, s := range p.slots {
		if s.log != nil {
			logs = append(logs, s.log)
		}
	}
	return logs
}

// settle returns once the logs have followed the current catalog, but for those
// that wait for another broker or are on their way to one.
func (p *partitions) settle(ctx context.Context) error {
	for {
		switch err := p.task.Run(ctx); {
		case errors.Is(err, ErrStale):
		case err != nil || !p.converting():
			return err
		case p.giver.Run(ctx) != nil: // which keeps trying
			return ctx.Err()
		}
	}
}

// retry looks again at the partitions that wait for their last owners.
func (p *partitions) retry() {
	p.mu.Lock()
	p.patience = task.Backoff{}
	p.mu.Unlock()
	p.task.Wake()
}

// follow closes before it opens, since a new topic may have an old one's name.
func (p *partitions) follow(ctx context.Context) (int64, error) {
	c := p.node.catalog.Load()
	if err := p.dropDeleted(c); err != nil {
		return 0, err
	}
	p.closed(c)
	missing := p.configure(c)
	p.giver.Wake()

	var waiting atomic.Bool
	err := wide(slices.Values(missing), func(id partitionID) error {
		s := p.settings[id.topic]
		switch l, err := openLog(ctx, p.node, s, id.partition); {
		case errors.Is(err, ErrNotOwner):
			p.forget(id, nil)
		case err == nil, errors.Is(err, ErrStopped), errors.Is(err, errWaiting):
			p.put(id, s.topic.Name, l, err)
			waiting.CompareAndSwap(false, errors.Is(err, errWaiting))
		default:
			// Its claim may have landed, and must then be released wherever it goes next.
			p.put(id, s.topic.Name, nil, fmt.Errorf("%w: %s", errWaiting, err.Error()))
			return err
		}
		return nil
	})
	if len(missing) > 0 {
		p.giver.Wake()
	}
	if !p.converting() && p.followed.Swap(c.Revision) != c.Revision {
		p.node.OnFollow()
	}
	if err == nil {
		err = p.reportTidy(ctx)
	}
	if !waiting.Load() {
		return clock.Never, err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	return clock.After(p.patience.Next()), err
}

// configure gives the open logs their settings. It returns the partitions that are
// not open, and are this broker's, have a head here, or were last tried in vain.
func (p *partitions) configure(c *catalog.Catalog) (missing []partitionID) {
	slots, heads := p.all(), map[string]bool{}
	for _, head := range p.node.dir.Heads() {
		heads[head.Name] = true
	}
	for _, t := range c.All() {
		s, changed, err := p.resolve(t)
		for partition := range t.Partitions {
			id := partitionID{t.ID, partition}
			switch slot, ok := slots[id]; {
			case ok && !slot.waiting():
				if slot.log != nil && changed {
					slot.log.configure(s)
				}
			case !ok && !p.node.assigned(t, partition) && !heads[headName(t.Name, partition)]:
			case err != nil:
				p.put(id, t.Name, nil, err)
			default:
				missing = append(missing, id)
			}
		}
	}
	return missing
}

// reportTidy tells a cluster once this incarnation has claimed or wiped every head
// that it found.
func (p *partitions) reportTidy(ctx context.Context) error {
	t := p.node.tenure
	if !p.node.clustered() || t.record.Load().Tidied == t.self.Number {
		return nil
	}
	opened := p.opened()
	if slices.ContainsFunc(p.node.dir.Heads(), func(h localstore.HeadInfo) bool { return !opened[h.Name] }) {
		return nil
	}
	return t.raise(ctx, func(b *catalog.Broker) *int64 { return &b.Tidied }, t.self.Number)
}

// opened returns the names of the logs.
func (p *partitions) opened() map[string]bool {
	names := map[string]bool{}
	for _, l := range p.logs() {
		names[l.name] = true
	}
	return names
}

func (p *partitions) resolve(t *catalog.Topic) (s *settings, changed bool, err error) {
	old := p.settings[t.ID]
	if old != nil && old.topic == t {
		return old, false, nil
	}
	if old != nil && maps.Equal(old.topic.Configs, t.Configs) {
		s = &settings{t, old.config} // work under way stays valid
	} else if config, err := p.node.TopicDefaults.Resolve(t.Configs); err == nil {
		s = &settings{t, config}
	} else {
		return nil, false, fmt.Errorf("%w: the config of %s does not go with this broker's settings: %w", ErrStopped, t.Name, err)
	}
	p.settings[t.ID] = s
	return s, true, nil
}

func (p *partitions) put(id partitionID, topic string, l *Log, err error) {
	s := slot{headName(topic, id.partition), l, err}
	if errors.Is(err, ErrStopped) {
		p.node.Logger.Error("partition stopped", "partition", s.name, "error", err)
	}
	p.mu.Lock()
	p.slots[id] = s
	halted := p.halted
	p.mu.Unlock()
	if l != nil && halted != nil {
		l.halt(halted)
	}
	if l != nil {
		p.node.OnFollow()
	}
}

// forget empties a slot if it holds l, which may be nil.
func (p *partitions) forget(id partitionID, l *Log) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.slots[id].log == l {
		delete(p.slots, id)
	}
}

// remove closes a log that has been released.
func (p *partitions) remove(l *Log, wipe bool) error {
	p.node.OnFollow()
	p.removing.RLock()
	defer p.removing.RUnlock()
	if p.slot(l.id()).log != l {
		return nil // its topic has been deleted
	}
	_ = l.close(ErrNotOwner) // all that it held is in the bucket
	if wipe {
		if err := p.node.dir.RemoveHead(l.name); err != nil {
			return err
		}
	}
	p.forget(l.id(), l)
	p.task.Wake()
	return nil
}

func (p *partitions) slot(id partitionID) slot {
	p.mu.RLock()
	defer p.mu.RUnlock()
	return p.slots[id]
}

// dropDeleted closes the logs, and removes the heads, of deleted topics.
func (p *partitions) dropDeleted(c *catalog.Catalog) error {
	if len(c.Deleted) > 0 {
		p.removing.Lock()
		defer p.removing.Unlock()
	}
	for id, s := range p.all() {
		if c.TopicByID(id.topic) != nil {
			continue
		}
		if s.log != nil {
			// A failure to sync what is about to be removed is of no interest.
			_ = s.log.close(fmt.Errorf("%w: %s has been deleted", ErrUnknownPartition, s.name))
		}
		// By name, since its head may be too damaged to say whose it is.
		if err := p.node.dir.RemoveHead(s.name); err != nil {
			return err
		}
		p.forget(id, s.log)
	}
	maps.DeleteFunc(p.settings, func(id uid.ID, _ *settings) bool { return c.TopicByID(id) == nil })
	defer p.node.disk.signal()
	for _, head := range p.node.dir.Heads() {
		if c.IsDeleted(head.TopicID) {
			if err := p.node.dir.RemoveHead(head.Name); err != nil {
				return err
			}
		}
	}
	return nil
}

func (p *partitions) halt(cause error) {
	cause = fmt.Errorf("%w: %w", ErrUnavailable, cause)
	p.mu.Lock()
	p.halted = cause
	p.mu.Unlock()
	for _, l := range p.logs() {
		l.halt(cause)
	}
}

func (p *partitions) stop() {
	p.task.Stop()
	p.giver.Stop()
}

func (p *partitions) close() error {
	return wide(slices.Values(p.logs()), func(l *Log) error {
		if err := l.close(fmt.Errorf("%w: the broker is stopping", ErrUnavailable)); !errors.Is(err, localstore.ErrClosed) {
			return err
		}
		return nil
	})
}

// wide calls fn with every item, many at once, and returns the first error.
func wide[T any](items iter.Seq[T], fn func(T) error) error {
	var group errgroup.Group
	group.SetLimit(width)
	for item := range items {
		group.Go(func() error { return fn(item) })
	}
	return group.Wait()
}
