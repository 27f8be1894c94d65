package tiering

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/firnlog/firn/internal/catalog"
	"github.com/firnlog/firn/internal/clock"
	"github.com/firnlog/firn/internal/task"
	"github.com/firnlog/firn/internal/uid"
)

// partitions keeps the open logs in step with the catalog.
type partitions struct {
	node    *node
	catalog *catalog.Register
	task    *task.Task
	// closed is told of a catalog whose deleted topics have no log left here.
	closed   func(*catalog.Catalog)
	settings map[uid.ID]*settings // the task's alone

	mu     sync.RWMutex
	slots  map[partitionID]slot
	halted error // of every log, present or future
}

type partitionID struct {
	topic     uid.ID
	partition int32
}

// A slot holds a log, or why the partition will not open.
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

func newPartitions(n *node, c *catalog.Register, closed func(*catalog.Catalog)) *partitions {
	p := &partitions{node: n, catalog: c, closed: closed, settings: map[uid.ID]*settings{}, slots: map[partitionID]slot{}}
	p.task = task.New(task.Logged(n.Logger, "opening partitions", p.follow))
	return p
}

func (p *partitions) get(topic uid.ID, partition int32) (*Log, error) {
	p.mu.RLock()
	s, ok := p.slots[partitionID{topic, partition}]
	p.mu.RUnlock()
	if !ok {
		return nil, ErrUnavailable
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

// settle returns once the logs have followed the current catalog.
func (p *partitions) settle(ctx context.Context) error {
	for {
		if err := p.task.Run(ctx); !errors.Is(err, ErrStale) {
			return err
		}
	}
}

// follow closes before it opens, since a new topic may have an old one's name.
func (p *partitions) follow(ctx context.Context) (int64, error) {
	c := p.catalog.Load()
	if err := p.dropDeleted(c); err != nil {
		return 0, err
	}
	p.closed(c)

	slots := p.all()
	var missing []partitionID
	for _, t := range c.All() {
		s, changed, err := p.resolve(t)
		for partition := range t.Partitions {
			id := partitionID{t.ID, partition}
			switch slot, ok := slots[id]; {
			case !ok && err != nil:
				p.put(id, t.Name, nil, err)
			case !ok:
				missing = append(missing, id)
			case slot.log != nil && changed:
				slot.log.configure(s)
			}
		}
	}
	return clock.Never, wide(slices.Values(missing), func(id partitionID) error {
		s := p.settings[id.topic]
		l, err := openLog(ctx, p.node, s, id.partition)
		if err == nil || errors.Is(err, ErrStopped) {
			p.put(id, s.topic.Name, l, err)
			return nil
		}
		return err
	})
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
	if err != nil {
		p.node.Logger.Error("partition stopped", "partition", s.name, "error", err)
	}
	p.mu.Lock()
	p.slots[id] = s
	halted := p.halted
	p.mu.Unlock()
	if l != nil && halted != nil {
		l.halt(halted)
	}
}

// dropDeleted closes the logs, and removes the heads, of deleted topics.
func (p *partitions) dropDeleted(c *catalog.Catalog) error {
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
		p.mu.Lock()
		delete(p.slots, id)
		p.mu.Unlock()
		delete(p.settings, id.topic)
	}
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

// release releases every partition. The task must have been stopped.
func (p *partitions) release(ctx context.Context) error {
	c, logs := p.catalog.Load(), p.logs()
	err := wide(slices.Values(logs), func(l *Log) error {
		if c.TopicByID(l.Topic().ID) == nil {
			return nil
		}
		return l.release(ctx)
	})
	if err != nil {
		return err
	}
	opened := map[string]bool{}
	for _, l := range logs {
		opened[l.name] = true
	}
	for _, head := range p.node.dir.Heads() {
		if !opened[head.Name] && !c.IsDeleted(head.TopicID) {
			return fmt.Errorf("%s is on the disk, and could not be opened", head.Name)
		}
	}
	return nil
}

func (p *partitions) close() error {
	p.task.Stop()
	return wide(slices.Values(p.logs()), func(l *Log) error {
		return l.close(fmt.Errorf("%w: the broker is stopping", ErrUnavailable))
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
