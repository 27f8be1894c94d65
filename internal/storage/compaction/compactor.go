// Package compaction removes superseded records and expired tombstones from the
// uploaded part of compacted logs, and joins the small segments of any log. It
// also erases chosen keys from any log.
//
// It plans from key indexes, pulls only the segments that must change, and
// swaps their replacements into the manifest, oldest first. It promises that:
//
//   - Offsets, order, timestamps and headers never change, and the latest value
//     of each key survives, wherever a crash falls.
//   - A finished pass leaves no superseded record below its end, whatever the
//     number of keys, in bounded memory.
//   - A tombstone stays for delete.retention.ms after the last older record of
//     its key has gone, and then goes too, with no new writes needed.
//   - A superseded record is gone within max.compaction.lag.ms, and an erased one
//     when its receipt says so; or what prevents that is named.
//   - A log that needs nothing costs no request.
package compaction

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"maps"
	"sync"
	"sync/atomic"

	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/firnlog/firn/internal/catalog"
	"github.com/firnlog/firn/internal/clock"
	"github.com/firnlog/firn/internal/record"
	"github.com/firnlog/firn/internal/storage/tiering"
	"github.com/firnlog/firn/internal/task"
	"github.com/firnlog/firn/internal/telemetry"
)

var errClosed = errors.New("the compactor is stopping")

// Config describes a Compactor. A zero limit stands for its default.
type Config struct {
	// MemoryBytes bounds all passes and index builds together: 128 MiB.
	MemoryBytes int64
	// BytesPerSecond bounds what all passes read and write: no limit.
	BytesPerSecond float64
	// Workers is how many logs are worked on at once: 2.
	Workers int

	Logger *slog.Logger
	Meter  metric.Meter
	Tracer trace.Tracer
}

// Progress says how far Compact is through one stage of its work.
type Progress struct {
	Stage       string
	Done, Total int
}

const (
	stageUpload     = "upload"
	stageIndex      = "index"
	stagePlan       = "plan"
	stageSearch     = "search"
	stageTombstones = "tombstones"
	stageRewrite    = "rewrite"
	stageJoin       = "join"
	stageDelete     = "delete"
)

// Result is what Compact did. Sizes are those of the batches in the bucket.
type Result struct {
	SegmentsRead, SegmentsWritten int
	RecordsRemoved                int64
	BytesBefore, BytesAfter       int64
	CleanOffset                   int64
}

// A Compactor works on the logs that it has been woken for.
type Compactor struct {
	resources *resources
	workers   turnstile
	asked     atomic.Int32 // the jobs that somebody waits for
	meter     telemetry.Meter

	mu      sync.Mutex
	logs    map[*tiering.Log]*schedule // nil once closed
	retired sync.WaitGroup
}

// New returns an idle compactor. Give its Index and Wake to the store, and
// Close it before the store.
func New(c Config) *Compactor {
	c.MemoryBytes, c.Workers = cmp.Or(c.MemoryBytes, 128<<20), cmp.Or(c.Workers, 2)
	compactor := &Compactor{resources: newResources(c), workers: turnstile{free: c.Workers}, meter: telemetry.For(c.Meter), logs: map[*tiering.Log]*schedule{}}
	compactor.declareMetrics()
	return compactor
}

// Index is the store's tiering.Indexer. It goes on working after Close.
func (c *Compactor) Index(ctx context.Context, topic *catalog.Topic, s tiering.Segment, batches iter.Seq2[record.Batch, error],
	put func([]byte, tiering.KeyIndex) error,
) error {
	return c.resources.builds.index(ctx, topic, s, batches, put)
}

// Wake has the compactor look at a log that has opened, changed or ended.
func (c *Compactor) Wake(l *tiering.Log) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if s, err := c.scheduleOf(l); err == nil {
		s.task.Wake()
	}
}

func (c *Compactor) scheduleOf(l *tiering.Log) (*schedule, error) {
	if c.logs == nil {
		return nil, errClosed
	}
	if err := l.Err(); err != nil {
		c.retire(l, err)
		return nil, err
	}
	s := c.logs[l]
	if s == nil {
		s = newSchedule()
		s.task = task.New(task.Logged(c.resources.logger.With("partition", l.Name()), "compaction",
			func(ctx context.Context) (int64, error) { return c.tend(ctx, l, s) }))
		c.logs[l] = s
	}
	return s, nil
}

func (c *Compactor) retire(l *tiering.Log, cause error) {
	s := c.logs[l]
	if s == nil {
		return
	}
	delete(c.logs, l)
	s.cancel(cause)
	s.task.Cancel()
	c.retired.Go(func() {
		s.task.Stop()
		s.forced.Wait()
	})
}

// Close abandons the work under way. What has been committed stands.
func (c *Compactor) Close() {
	c.mu.Lock()
	for l := range c.logs {
		c.retire(l, errClosed)
	}
	c.logs = nil
	c.mu.Unlock()
	c.retired.Wait()
}

func (c *Compactor) all() map[*tiering.Log]*schedule {
	c.mu.Lock()
	defer c.mu.Unlock()
	return maps.Clone(c.logs)
}

// exclusively runs fn as a log's only job. Its context also ends with the log or
// the compactor. progress may be nil.
func (c *Compactor) exclusively(ctx context.Context, l *tiering.Log, progress func(Progress), fn func(context.Context, *job) error) error {
	c.mu.Lock()
	s, err := c.scheduleOf(l)
	if err != nil {
		c.mu.Unlock()
		return err
	}
	s.forced.Add(1)
	c.mu.Unlock()
	defer s.forced.Done()
	c.asked.Add(1)
	defer c.asked.Add(-1)

	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(s.ctx, func() { cancel(context.Cause(s.ctx)) })()
	if err = s.turn.ask(ctx); err == nil {
		defer s.turn.release()
		err = fn(ctx, c.newJob(l, progress))
	}
	if err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	return nil
}

func (c *Compactor) newJob(l *tiering.Log, progress func(Progress)) *job {
	if progress == nil {
		progress = func(Progress) {}
	}
	return &job{resources: c.resources, log: l, progress: progress, met: clock.Never}
}

// work runs fn on a worker, and again for as long as the log changes under it.
func (c *Compactor) work(ctx context.Context, j *job, deadline int64, fn func() error) error {
	for {
		if err := c.workers.do(ctx, deadline, nil, fn); !errors.Is(err, tiering.ErrStale) || j.log.Err() != nil {
			return err
		}
	}
}

// Compact uploads a log's head, applies retention, compacts it whatever its
// dirty ratio if its policy says compact, and deletes what that has replaced.
// It still honours min.compaction.lag.ms and delete.retention.ms. progress may
// be nil, and is called on the caller's goroutine.
func (c *Compactor) Compact(ctx context.Context, l *tiering.Log, progress func(Progress)) (result Result, err error) {
	ctx, span := c.resources.begin(ctx, "compaction", l)
	defer func() { span.End(err) }()
	err = c.exclusively(ctx, l, progress, func(ctx context.Context, j *job) error {
		j.progress(Progress{stageUpload, 0, 1})
		if err := l.Flush(ctx); err != nil {
			return err
		}
		j.force, j.scrubNow, j.result.BytesBefore = true, true, l.Tail().Manifest.Bytes()
		if err := c.work(ctx, j, clock.Now(), func() error { return j.run(ctx) }); err != nil {
			return err
		}
		m := l.Tail().Manifest
		result = j.result
		result.BytesAfter, result.CleanOffset = m.Bytes(), m.Compaction.Clean
		j.progress(Progress{stageDelete, 0, 1})
		return errors.Join(l.Tidy(ctx), l.PurgeJournal(ctx))
	})
	if err != nil {
		return result, fmt.Errorf("compact %s: %w", l.Name(), err)
	}
	return result, nil
}
