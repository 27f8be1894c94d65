package objectstore

import (
	"context"
	"errors"
	"io"
	"iter"
	"log/slog"
	"sync"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/firnlog/firn/internal/telemetry"
)

// metered counts and times the calls of a back end.
type metered struct {
	backEnd Bucket
	log     *slog.Logger

	requests, bytes, errors metric.Int64Counter
	duration                metric.Float64Histogram

	deleteDenied sync.Once
}

func newMetered(b Bucket, o Options) *metered {
	m := telemetry.For(o.Meter)
	return &metered{
		backEnd:  b,
		log:      o.Logger,
		requests: m.Counter("firn.bucket.requests", "{request}", "Calls to the bucket, each with its retries and pages."),
		bytes:    m.Counter("firn.bucket.transferred", "By", "Bytes of objects written to the bucket and read from it."),
		errors:   m.Counter("firn.bucket.errors", "{error}", "Calls to the bucket that were denied, or failed after their retries."),
		duration: m.Seconds("firn.bucket.duration", "Time taken by a call to the bucket."),
	}
}

func (m *metered) Put(ctx context.Context, key string, body *io.SectionReader, cond Condition) (ETag, error) {
	start := time.Now()
	etag, err := m.backEnd.Put(ctx, key, body, cond)
	m.record(ctx, "put", time.Since(start), body.Size(), err)
	return etag, err
}

func (m *metered) Get(ctx context.Context, key string) ([]byte, ETag, error) {
	start := time.Now()
	data, etag, err := m.backEnd.Get(ctx, key)
	m.record(ctx, "get", time.Since(start), int64(len(data)), err)
	return data, etag, err
}

func (m *metered) ReadAt(ctx context.Context, key string, p []byte, off int64) error {
	start := time.Now()
	err := m.backEnd.ReadAt(ctx, key, p, off)
	m.record(ctx, "read", time.Since(start), int64(len(p)), err)
	return err
}

func (m *metered) ReadVersion(ctx context.Context, v Version, p []byte, off int64) error {
	start := time.Now()
	err := m.backEnd.ReadVersion(ctx, v, p, off)
	m.record(ctx, "read", time.Since(start), int64(len(p)), err)
	return err
}

func (m *metered) Stream(ctx context.Context, key string, off int64, sizes []int64) iter.Seq2[[]byte, error] {
	return meterEach(ctx, m, "read", m.backEnd.Stream(ctx, key, off, sizes), func(part []byte) int { return len(part) })
}

func (m *metered) List(ctx context.Context, prefix string) iter.Seq2[Object, error] {
	return meterListing(ctx, m, m.backEnd.List(ctx, prefix))
}

func (m *metered) Versions(ctx context.Context, prefix string) iter.Seq2[Version, error] {
	return meterListing(ctx, m, m.backEnd.Versions(ctx, prefix))
}

func meterListing[T any](ctx context.Context, m *metered, listing iter.Seq2[T, error]) iter.Seq2[T, error] {
	return meterEach(ctx, m, "list", listing, func(T) int { return 0 })
}

// meterEach leaves out the time that the caller spends on each entry.
func meterEach[T any](ctx context.Context, m *metered, operation string, entries iter.Seq2[T, error], size func(T) int) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		var bytes int64
		var took time.Duration
		var failure error
		resumed := time.Now()
		for entry, err := range entries {
			took += time.Since(resumed)
			bytes, failure = bytes+int64(size(entry)), err
			more := yield(entry, err)
			resumed = time.Now()
			if !more {
				break
			}
		}
		m.record(ctx, operation, took+time.Since(resumed), bytes, failure)
	}
}

func (m *metered) Delete(ctx context.Context, keys ...string) error {
	start := time.Now()
	err := m.backEnd.Delete(ctx, keys...)
	m.record(ctx, "delete", time.Since(start), 0, err)
	if errors.Is(err, ErrDenied) {
		m.deleteDenied.Do(func() {
			m.log.Warn("the bucket refuses to delete, so erasures will be blocked, and what retention and compaction remove stays in it",
				"bucket", m.String(), "error", err)
		})
	}
	return err
}

func (m *metered) String() string { return m.backEnd.String() }

func (m *metered) record(ctx context.Context, operation string, took time.Duration, bytes int64, err error) {
	op := attribute.String("operation", operation)
	labels := metric.WithAttributes(op)
	m.requests.Add(ctx, 1, labels)
	m.duration.Record(ctx, took.Seconds(), labels)
	switch {
	case err == nil:
		if bytes > 0 {
			m.bytes.Add(ctx, bytes, labels)
		}
	case errors.Is(err, ErrNotFound), errors.Is(err, ErrPrecondition), errors.Is(err, context.Canceled):
		// These are answers, or the caller's choice: nothing to raise an alert on.
	case errors.Is(err, ErrDenied):
		m.errors.Add(ctx, 1, metric.WithAttributes(op, attribute.String("reason", "denied")))
	default:
		m.errors.Add(ctx, 1, metric.WithAttributes(op, attribute.String("reason", "failed")))
	}
}
