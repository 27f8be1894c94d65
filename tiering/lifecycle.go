package tiering

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/firnlog/firn/internal/format"
	"github.com/firnlog/firn/internal/task"
	"github.com/firnlog/firn/objectstore"
)

// lifecycle says whether a log serves.
type lifecycle struct {
	started atomic.Bool
	cause   atomic.Pointer[error]
}

func (s *lifecycle) stopped() error {
	if cause := s.cause.Load(); cause != nil {
		return *cause
	}
	return nil
}

// chores are a log's background work. None costs anything until it is woken.
type chores struct{ upload, retain, evict, sweep, repair *task.Task }

func (c *chores) all() map[string]*task.Task {
	return map[string]*task.Task{"upload": c.upload, "retention": c.retain, "eviction": c.evict, "sweep": c.sweep, "repair": c.repair}
}

func (l *Log) start() {
	l.chores = chores{
		upload: task.New(task.Logged(l.logger, "upload", l.upload)),
		retain: task.New(task.Logged(l.logger, "retention", l.retain)),
		evict:  task.New(task.Logged(l.logger, "eviction", l.evict)),
		sweep:  task.New(task.Logged(l.logger, "sweep", l.sweep)),
		repair: task.New(task.Logged(l.logger, "repair", l.repair)),
	}
	l.manifest.OnPublish(l.onPublish)
	l.life.started.Store(true)
	l.chores.upload.Wake()
	l.chores.sweep.Wake()
	l.changed()
}

// halt makes the log refuse everything with cause, and ends its work without
// waiting for it. The first cause stands.
func (l *Log) halt(cause error) {
	if !l.life.cause.CompareAndSwap(nil, &cause) {
		return
	}
	if errors.Is(cause, ErrStopped) {
		l.logger.Error("partition stopped", "error", cause)
	}
	for _, t := range l.chores.all() {
		t.Cancel()
	}
	l.watchers.wake()
	l.node.OnChange(l)
}

// close halts the log and frees what it holds. It makes no request.
func (l *Log) close(cause error) error {
	l.halt(cause)
	l.manifest.Close()
	for _, t := range l.chores.all() {
		t.Stop()
	}
	return l.head.Close()
}

// release uploads the whole head and gives up the claim, so that any broker
// may open the partition. It waits through an outage until ctx ends.
func (l *Log) release(ctx context.Context) error {
	l.appender.refuse(fmt.Errorf("%w: %s is being released", ErrUnavailable, l.name))
	var backoff task.Backoff
	for {
		err := l.drain(ctx)
		if err == nil {
			break
		}
		if l.Err() != nil || errors.Is(err, format.ErrCorrupt) || errors.Is(err, objectstore.ErrDenied) || backoff.Wait(ctx) != nil {
			return l.explain(err)
		}
	}
	l.chores.retain.Stop()
	// What this leaves, the next owner finds.
	swept := l.Tidy(ctx) == nil
	return l.explain(l.commit(ctx, func(m *Manifest) error {
		m.Released, m.Swept = true, swept && l.sweeper.settled()
		return nil
	}))
}

func (l *Log) drain(ctx context.Context) error {
	if err := l.head.Roll(); err != nil {
		return err
	}
	if err := l.chores.upload.Run(ctx); err != nil {
		return err
	}
	if m, head := l.view(); m.End != head.Next {
		return fmt.Errorf("offsets %d to %d are not uploaded", m.End, head.Next-1)
	}
	return nil
}
