package compaction

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/firnlog/firn/compaction/internal/keyindex"
	"github.com/firnlog/firn/internal/clock"
	"github.com/firnlog/firn/internal/format"
	"github.com/firnlog/firn/tiering"
)

// A job is one round of work on one log.
type job struct {
	*resources
	log      *tiering.Log
	force    bool
	progress func(Progress)
	result   Result
}

func (j *job) assess() (tiering.Tail, agenda) {
	tail := j.log.Tail()
	return tail, assess(tail.Manifest, tail.Config, clock.Now(), j.force)
}

// idle reports whether the log needs nothing now, and if so until when.
func (j *job) idle() (due int64, ok bool) {
	tail, a := j.assess()
	return a.due, a.end == 0 && !a.checkpoint && len(joinSteps(tail.Manifest, tail.Config, tail.Joinable)) == 0
}

// run does each kind of work once, so that none can starve another. If the log
// changes under it, it fails with tiering.ErrStale, and what it has committed stands.
func (j *job) run(ctx context.Context) error {
	if tail, a := j.assess(); a.end > 0 {
		began := time.Now()
		if err := j.pass(ctx, tail, a); err != nil {
			return err
		}
		j.metrics.passes.Record(ctx, time.Since(began).Seconds())
	}
	if tail, a := j.assess(); a.checkpoint {
		checkpoints := withCheckpoint(tail.Manifest, clock.Now())
		if err := tail.Commit(ctx, nil, func(p *tiering.Compaction) { p.Checkpoints = checkpoints }); err != nil {
			return err
		}
	}
	tail := j.log.Tail()
	return j.execute(ctx, tail, stageJoin, joinSteps(tail.Manifest, tail.Config, tail.Joinable), nil)
}

// pass leaves no superseded record and no expired tombstone below a.end. It
// takes one plan, unless the offsets to drop outgrow their memory.
func (j *job) pass(ctx context.Context, began tiering.Tail, a agenda) error {
	rebuilt := map[string]bool{}
	for from := int64(0); ; {
		tail := j.log.Tail()
		if tail.Config != began.Config {
			return fmt.Errorf("%w: the topic has a new config", tiering.ErrStale)
		}
		segments, _ := splitAt(tail.Manifest.Segments, a.end)
		if _, segments = splitAt(segments, from); len(segments) == 0 {
			return nil
		}
		if missing := slices.DeleteFunc(slices.Clone(segments), func(s tiering.Segment) bool { return !unindexed(s) }); len(missing) > 0 {
			if err := j.reindex(ctx, tail, missing); err != nil {
				return err
			}
			continue
		}

		plan, err := j.plan(ctx, tail, segments)
		if bad, ok := errors.AsType[*indexError](err); ok && !rebuilt[bad.segment.Name] {
			j.logger.Warn("rebuilding a damaged key index", "partition", j.log.Name(), "error", err)
			rebuilt[bad.segment.Name] = true
			if err = j.reindex(ctx, tail, []tiering.Segment{bad.segment}); err == nil {
				continue
			}
		}
		if err != nil {
			return err
		}
		v := &verdict{tail, plan, a.horizon, newMarkers(tail.Manifest, tail.Config, clock.Now())}
		if err := j.execute(ctx, tail, stageRewrite, rewriteSteps(plan.segments, plan.counts(), v.changes, tail.Joinable), v); err != nil {
			return err
		}
		from = plan.end()
	}
}

func (j *job) reindex(ctx context.Context, tail tiering.Tail, segments []tiering.Segment) error {
	return inOrder(ctx, len(segments), j.rewriters, func(ctx context.Context, i int) (struct{}, error) {
		s := segments[i]
		if err := j.read(ctx, s.Bytes); err != nil {
			return struct{}{}, err
		}
		// It holds memory while it downloads, so not the memory that uploads need.
		return struct{}{}, unlessTrimmed(tail, s, tail.Reindex(ctx, s, j.tables.index))
	}, func(i int, _ struct{}) error {
		j.progress(Progress{stageIndex, i + 1, len(segments)})
		return nil
	}, func(struct{}) {})
}

// An indexError is a key index that is missing or damaged, and can be made again.
type indexError struct {
	segment tiering.Segment
	error
}

func (e *indexError) Unwrap() error { return e.error }

func (j *job) plan(ctx context.Context, tail tiering.Tail, segments []tiering.Segment) (*drops, error) {
	p := &planner{readers: j.readers, drops: newDrops(segments, j.dropBytes)}
	p.clean, p.dirty = splitAt(segments, tail.Manifest.Compaction.Clean)
	p.progress = func(done int) { j.progress(Progress{stagePlan, done, planStages}) }
	p.scan = func(ctx context.Context, s tiering.Segment, lo, hi uint64, want func(lo, hi uint64) bool, fn func([]keyindex.Entry) error) error {
		aborted, err := abortedIn(ctx, tail, s)
		if err != nil {
			return unlessTrimmed(tail, s, err)
		}
		head, err := tail.IndexHead(ctx, s, func(head []byte) error { return keyindex.Check(head, s.Base, s.End) })
		if err == nil {
			index := keyindex.Open(head, func(buffer []byte, position int64) error {
				if err := j.read(ctx, int64(len(buffer))); err != nil {
					return err
				}
				return tail.ReadIndex(ctx, s, buffer, position)
			})
			index.Aborted = aborted.covers
			err = index.Scan(lo, hi, want, fn)
		}
		if errors.Is(err, format.ErrCorrupt) {
			return &indexError{s, fmt.Errorf("the key index of segment %s: %w", s.Name, err)}
		}
		return unlessTrimmed(tail, s, err)
	}

	bytes, release, err := j.tables.take(ctx, latestBytes(min(countEntries(p.dirty), math.MaxInt32)))
	if err != nil {
		return nil, err
	}
	defer release()
	p.table = newLatest(bytes)
	return p.drops, p.run(ctx)
}
