package tiering

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"

	"github.com/firnlog/firn/internal/catalog"
	"github.com/firnlog/firn/internal/clock"
	"github.com/firnlog/firn/internal/task"
	"github.com/firnlog/firn/internal/uid"
)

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

// dropDeleted closes the logs, and removes the heads, of deleted topics.
func (p *partitions) dropDeleted(c *catalog.Catalog) error {
	if len(c.Deleted) > 0 {
		p.removing.Lock()
		defer p.removing.Unlock()
	}
	deleted := p.all()
	maps.DeleteFunc(deleted, func(id partitionID, _ slot) bool { return c.TopicByID(id.topic) != nil })
	for _, s := range deleted {
		if s.log != nil { // all first, so that their uploads end side by side
			s.log.halt(fmt.Errorf("%w: %s has been deleted", ErrUnknownPartition, s.name))
		}
	}
	for id, s := range deleted {
		if s.log != nil {
			// A failure to sync what is about to be removed is of no interest.
			_ = s.log.close(ErrUnknownPartition)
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

// reportTidy tells a cluster once this incarnation has claimed or wiped every head
// that it found, but for those of partitions that have stopped.
func (p *partitions) reportTidy(ctx context.Context) error {
	t := p.node.tenure
	if !p.node.clustered() || t.record.Load().Tidied == t.self.Number {
		return nil
	}
	slots := map[string]slot{}
	for _, s := range p.all() {
		slots[s.name] = s
	}
	var kept []string
	for _, head := range p.node.dir.Heads() {
		switch s := slots[head.Name]; {
		case s.log != nil:
		case errors.Is(s.err, ErrStopped):
			kept = append(kept, head.Name)
		default:
			return nil
		}
	}
	return t.edit(ctx, func(b *catalog.Broker) error {
		b.Tidied, b.Kept = t.self.Number, kept
		return nil
	})
}
