package tiering

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync"

	"github.com/firnlog/firn/internal/clock"
	"github.com/firnlog/firn/internal/record"
	"github.com/firnlog/firn/localstore"
	"github.com/firnlog/firn/tiering/internal/producers"
)

// appender keeps the producers' state in step with the head.
type appender struct {
	mu        sync.Mutex
	producers *producers.Table
	refusal   error // of all appends from now on
	cut       bool  // the head has been cut, and producers does not know yet
}

// Appended is a batch that has its offsets, and may not be durable yet.
type Appended struct {
	Offset        int64
	LogAppendTime int64 // -1 unless the broker stamped the batch

	commit *localstore.Commit
}

// Done is closed when Wait would not block.
func (a Appended) Done() <-chan struct{} { return a.commit.Done() }

// Wait returns once the batch is durable. After ErrStorage it has been cut from
// the log, or soon will be.
func (a Appended) Wait(ctx context.Context) error {
	err := a.commit.Wait(ctx)
	if err != nil && !errors.Is(err, context.Canceled) && !errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("%w: %w", ErrStorage, err)
	}
	return err
}

// Append checks one batch against the topic's config and its producer's
// sequence, and writes it to the head. A batch that was sent before gets the
// same answer again. raw is changed in place, and is the caller's on return.
//
// It blocks only while the disk budget is full, and then until ctx ends.
func (l *Log) Append(ctx context.Context, raw []byte) (Appended, error) {
	if err := l.Err(); err != nil {
		return Appended{}, err
	}
	now := clock.Now()
	b, err := record.Admit(raw, l.Config().Rules(now))
	if err != nil {
		return Appended{}, err
	}
	if b.Transactional() {
		return Appended{}, fmt.Errorf("%w: this broker does not support transactions", record.ErrInvalid)
	}

	size := int64(len(b))
	full := l.node.disk.reserve(ctx, size)
	if full == nil {
		defer l.node.disk.release(size)
	}

	a := &l.appender
	a.mu.Lock()
	defer a.mu.Unlock()
	switch {
	case a.refusal != nil:
		return Appended{}, a.refusal
	case a.cut:
		return Appended{}, fmt.Errorf("%w: %s is being repaired", ErrStorage, l.name)
	}
	earlier, resent, err := a.producers.Check(b)
	switch {
	case err != nil:
		return Appended{}, err
	case resent:
		// The first copy may still be waiting for its sync.
		return appended(b, earlier.Offset, earlier.Timestamp, l.head.Pending()), nil
	case errors.Is(full, record.ErrTooLarge):
		return Appended{}, full
	case full != nil:
		a.producers.Expect(b, now)
		return Appended{}, full
	}
	commit, err := l.head.Append(b)
	if err != nil {
		a.producers.Expect(b, now)
		return Appended{}, l.explain(fmt.Errorf("%w: %w", ErrStorage, err))
	}
	a.producers.Apply(b, now)
	return appended(b, b.BaseOffset(), b.MaxTimestamp(), commit), nil
}

func appended(b record.Batch, offset, timestamp int64, commit *localstore.Commit) Appended {
	if !b.LogAppendTime() {
		timestamp = -1
	}
	return Appended{Offset: offset, LogAppendTime: timestamp, commit: commit}
}

func (a *appender) refuse(err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.refusal = err
}

func (a *appender) snapshot(below int64) producers.Snapshot {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.producers.Snapshot(below)
}

func (a *appender) expire(before int64) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.producers.Expire(before)
}

// repair cuts the head back to what is durable after a failed write or sync,
// and makes the producers' state forget what was cut.
func (l *Log) repair(context.Context) (int64, error) {
	a := &l.appender
	a.mu.Lock()
	defer a.mu.Unlock()
	a.cut = true
	if err := l.head.Repair(); err != nil {
		return 0, err
	}
	table, err := l.replayProducers()
	if err != nil {
		return 0, err
	}
	table.ExpectAll(a.producers)
	a.producers, a.cut = table, false
	l.logger.Warn("the head was cut back to its last sync after a disk error", "end", l.head.Bounds().Durable)
	return clock.Never, nil
}

// replayProducers derives the producers' state at the head's durable end from
// the manifest's and the batches that follow it.
func (l *Log) replayProducers() (*producers.Table, error) {
	for {
		m := l.manifest.Load()
		table := producers.Restore(m.Producers)
		err := l.eachUnuploaded(m, table.Apply)
		if m == l.manifest.Load() {
			table.Expire(l.node.producerHorizon())
			return table, err
		}
	}
}

// eachUnuploaded calls fn with each durable batch past m's end, and a time by
// which it had been appended.
func (l *Log) eachUnuploaded(m *Manifest, fn func(b record.Batch, appended int64)) error {
	for _, s := range l.unuploaded(m, math.MaxInt64) {
		for b, err := range l.headBatches(s.Base, s.End) {
			if err != nil {
				return err
			}
			fn(b, s.LastAppend)
		}
	}
	return nil
}
