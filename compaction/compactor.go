// Package compaction removes superseded records and expired tombstones from the
// uploaded part of compacted logs, and joins the small segments of any log.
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
//   - A log that needs nothing costs no request.
package compaction

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"sync"

	"go.opentelemetry.io/otel/metric"
	"golang.org/x/sync/semaphore"

	"github.com/firnlog/firn/internal/catalog"
	"github.com/firnlog/firn/internal/record"
	"github.com/firnlog/firn/internal/task"
	"github.com/firnlog/firn/internal/telemetry"
	"github.com/firnlog/firn/tiering"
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
}

// Progress says how far Compact is through one stage of its work.
type Progress struct {
	Stage       string
	Done, Total int
}

const (
	stageUpload  = "upload"
	stageIndex   = "index"
	stagePlan    = "plan"
	stageRewrite = "rewrite"
	stageJoin    = "join"
	stageDelete  = "delete"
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
	workers   *semaphore.Weighted

	mu      sync.Mutex
	logs    map[*tiering.Log]*schedule // nil once closed
	retired sync.WaitGroup
}

// A schedule is one log's place with the compactor.
type schedule struct {
	task *task.Task
	turn *semaphore.Weighted // one job at a time
	// ctx ends with the log or the compactor, and forced counts the calls of
	// Compact that must notice.
	ctx    context.Context
	cancel context.CancelCauseFunc
	forced sync.WaitGroup
}

// New returns an idle compactor. Give its Index and Wake to the store, and
// Close it before the store.
func New(c Config) *Compactor {
	c.MemoryBytes, c.Workers = cmp.Or(c.MemoryBytes, 128<<20), cmp.Or(c.Workers, 2)
	compactor := &Compactor{resources: newResources(c), workers: semaphore.NewWeighted(int64(c.Workers)), logs: map[*tiering.Log]*schedule{}}
	telemetry.For(c.Meter).Troubled("firn.compaction.failing", "1 for each partition whose last compaction failed.", compactor.failing)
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
		s = &schedule{turn: semaphore.NewWeighted(1)}
		s.ctx, s.cancel = context.WithCancelCause(context.Background())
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

func (c *Compactor) failing(report func(partition, work string)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for l, s := range c.logs {
		if s.task.Err() != nil {
			report(l.Name(), "compaction")
		}
	}
}

// tend does one round of what is due. It then gives up its worker, so that one
// busy log cannot keep others waiting.
func (c *Compactor) tend(ctx context.Context, l *tiering.Log, s *schedule) (int64, error) {
	j := &job{resources: c.resources, log: l, progress: func(Progress) {}}
	if due, ok := j.idle(); ok {
		return due, nil
	}
	if err := s.turn.Acquire(ctx, 1); err != nil {
		return 0, err
	}
	defer s.turn.Release(1)
	err := c.work(ctx, j)
	if errors.Is(err, tiering.ErrStale) {
		err = nil
	}
	return 0, err
}

func (c *Compactor) work(ctx context.Context, j *job) error {
	if err := c.workers.Acquire(ctx, 1); err != nil {
		return err
	}
	defer c.workers.Release(1)
	return j.run(ctx)
}

// Compact uploads a log's head, applies retention, compacts it whatever its
// dirty ratio if its policy says compact, and deletes what that has replaced.
// It still honours min.compaction.lag.ms and delete.retention.ms. progress may
// be nil, and is called on the caller's goroutine.
func (c *Compactor) Compact(ctx context.Context, l *tiering.Log, progress func(Progress)) (Result, error) {
	c.mu.Lock()
	s, err := c.scheduleOf(l)
	if err != nil {
		c.mu.Unlock()
		return Result{}, err
	}
	s.forced.Add(1)
	c.mu.Unlock()
	defer s.forced.Done()

	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(s.ctx, func() { cancel(context.Cause(s.ctx)) })()

	j := &job{resources: c.resources, log: l, force: true, progress: progress}
	if progress == nil {
		j.progress = func(Progress) {}
	}
	if err := c.force(ctx, j, s); err != nil {
		return j.result, fmt.Errorf("compact %s: %w", l.Name(), cmp.Or(context.Cause(ctx), err))
	}
	return j.result, nil
}

func (c *Compactor) force(ctx context.Context, j *job, s *schedule) error {
	if err := s.turn.Acquire(ctx, 1); err != nil {
		return err
	}
	defer s.turn.Release(1)

	j.progress(Progress{stageUpload, 0, 1})
	if err := j.log.Flush(ctx); err != nil {
		return err
	}
	j.result.BytesBefore = j.log.Tail().Manifest.Bytes()
	err := c.work(ctx, j)
	for errors.Is(err, tiering.ErrStale) && j.log.Err() == nil {
		err = c.work(ctx, j)
	}
	if err != nil {
		return err
	}
	m := j.log.Tail().Manifest
	j.result.BytesAfter, j.result.CleanOffset = m.Bytes(), m.Compaction.Clean
	j.progress(Progress{stageDelete, 0, 1})
	return j.log.Tidy(ctx)
}
