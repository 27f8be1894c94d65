package tiering

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"

	"github.com/firnlog/firn/internal/catalog"
	"github.com/firnlog/firn/internal/storage/localstore"
	"github.com/firnlog/firn/internal/telemetry"
	"github.com/firnlog/firn/internal/topicconfig"
)

// A Log is one partition across both tiers. It is safe for concurrent use.
//
// Its methods are in a file for each concern. One that has state keeps it in a
// field with its own lock, and they meet in the manifest and the head.
type Log struct {
	node      *node
	name      string
	partition int32
	prefix    string // of its objects
	epoch     int32
	claimedAt int64
	journaled bool
	logger    *slog.Logger

	settings atomic.Pointer[settings]
	manifest *manifestRegister
	head     *localstore.Head
	// distrusted is the offset below which the head has failed a read.
	distrusted atomic.Int64
	// outgrownAt is the count of synced bytes at which retention is next due.
	outgrownAt atomic.Int64
	// straysUntil is the steady time until which a recovery's parked objects may land.
	straysUntil atomic.Int64

	life     lifecycle
	watchers watchers

	appender  appender
	watermark watermark // these two are used only if it is journaled
	trail     trail
	readers   coldReaders
	sweeper   sweeper
	chores    chores
}

// settings are a topic as the catalog has it, with its effective config.
type settings struct {
	topic  *catalog.Topic
	config *topicconfig.Config
}

// Name returns "topic-partition".
func (l *Log) Name() string { return l.name }

// Topic returns the log's topic.
func (l *Log) Topic() *catalog.Topic { return l.settings.Load().topic }

// Partition returns the log's number in its topic.
func (l *Log) Partition() int32 { return l.partition }

func (l *Log) id() partitionID { return partitionID{l.Topic().ID, l.partition} }

// Journaled reports whether a record counts as durable only once it is in the
// bucket. That does not change while the log is open.
func (l *Log) Journaled() bool { return l.journaled }

// Config returns the topic's effective config, which the caller must not change.
func (l *Log) Config() *topicconfig.Config { return l.settings.Load().config }

// Err returns why the log no longer serves, or nil if it does.
func (l *Log) Err() error { return l.life.stopped() }

// Offsets are the landmarks of a log.
type Offsets struct {
	Start      int64 // the first that can be read
	LocalStart int64 // the first that is read from the disk
	Uploaded   int64 // the first that is not in the bucket
	Stable     int64 // the first that is not durable, or in a transaction that is undecided
	End        int64 // the first that is not durable: the high watermark
}

// Offsets returns the log's landmarks.
func (l *Log) Offsets() Offsets {
	m, head := l.view()
	return Offsets{Start: m.Start, LocalStart: l.localStart(m, head), Uploaded: m.End, Stable: max(l.appender.stable(head.Durable), m.Start), End: head.Durable}
}

// LocalBytes returns the size of the batches on this disk.
func (l *Log) LocalBytes() int64 { return l.head.Bounds().Bytes }

// view returns a manifest and the bounds of a head that together leave no gap:
// the head is evicted only below what a published manifest covers. Of a journaled
// log, only what is in the bucket counts as durable.
func (l *Log) view() (*Manifest, localstore.Bounds) {
	for {
		m, head := l.manifest.Load(), l.head.Bounds()
		if l.journaled {
			head.Durable = min(head.Durable, max(l.watermark.offset.Load(), m.End))
		}
		if m == l.manifest.Load() {
			return m, head
		}
	}
}

// localStart returns the offset from which the head may be read. Below the
// manifest's end, the manifest wins.
func (l *Log) localStart(m *Manifest, head localstore.Bounds) int64 {
	return max(m.Start, m.intactFrom, head.Start, min(l.distrusted.Load(), m.End))
}

// distrust gives up the local copy of an uploaded segment if err says that the
// disk cannot serve it, and reports whether so.
func (l *Log) distrust(s Segment, err error) bool {
	if err == nil || errors.Is(err, localstore.ErrEvicted) || errors.Is(err, localstore.ErrClosed) {
		return false
	}
	for old := l.distrusted.Load(); old < s.End; old = l.distrusted.Load() {
		if l.distrusted.CompareAndSwap(old, s.End) {
			l.logger.Warn("a local segment cannot be read; the bucket's copy takes its place", "error", err)
			l.chores.evict.Wake()
		}
	}
	return true
}

// Flush closes the active segment, and returns once all that was appended
// before the call is in the bucket and retention has been applied.
func (l *Log) Flush(ctx context.Context) (err error) {
	ctx, span := telemetry.Step(ctx, "flush")
	defer func() { span.End(err) }()
	if err := l.uploadAll(ctx); err != nil {
		return err
	}
	return l.explain(l.chores.retain.Run(ctx))
}

// begin starts the trace of some background work.
func (l *Log) begin(ctx context.Context, work string) (context.Context, telemetry.Span) {
	ctx, span := telemetry.Begin(ctx, l.node.Tracer, work)
	span.Partition(l.name)
	return ctx, span
}

// explain names the log in an error. If the log has stopped, that is the cause.
func (l *Log) explain(err error) error {
	if err == nil {
		return nil
	}
	if stopped := l.life.stopped(); stopped != nil {
		return stopped
	}
	return fmt.Errorf("%s: %w", l.name, err)
}
