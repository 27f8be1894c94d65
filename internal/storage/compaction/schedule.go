package compaction

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/firnlog/firn/internal/clock"
	"github.com/firnlog/firn/internal/storage/tiering"
	"github.com/firnlog/firn/internal/task"
)

// A schedule is one log's place with the compactor.
type schedule struct {
	task *task.Task
	turn *turn
	// ctx ends with the log or the compactor, and forced counts the jobs beside
	// the task that must notice.
	ctx    context.Context
	cancel context.CancelCauseFunc
	forced sync.WaitGroup

	// owed is the deadline of finished work whose leavings are not deleted yet.
	owed atomic.Int64
	// trimmedAt is the task's alone: when it first saw trimmed records in a live
	// segment. It starts in the past, since a restart must not add to their time.
	trimmedAt int64
}

func newSchedule() *schedule {
	s := &schedule{turn: newTurn()}
	s.ctx, s.cancel = context.WithCancelCause(context.Background())
	s.owed.Store(clock.Never)
	return s
}

// tend does one round of what is due. It then gives up its worker, so that one
// busy log cannot keep others waiting.
func (c *Compactor) tend(ctx context.Context, l *tiering.Log, s *schedule) (int64, error) {
	j := c.newJob(l, nil)
	scrubAt := s.scrubAt(l.Tail())
	j.scrubNow = scrubAt <= clock.Now()
	due, idle := j.idle()

	var err error
	if !idle {
		if err := s.turn.take(ctx); err != nil {
			return 0, err
		}
		urgency := deadline(l)
		if j.scrubNow {
			urgency = min(urgency, clock.Add(scrubAt, scrubWait(l.Config())))
		} else {
			j.leisurely = c.leisure(l, urgency)
		}
		ctx, span := j.begin(ctx, "compaction", l)
		// An erasure that asks for the turn must not wait for as long as a join can.
		err = c.workers.do(ctx, urgency, s.turn.asked(), func() error { return j.run(ctx) })
		s.turn.release()
		if j.scrubNow && err == nil {
			s.trimmedAt = clock.Never
		}
		if errors.Is(err, tiering.ErrStale) {
			err = nil
		}
		span.End(err)
		s.owed.Store(min(s.owed.Load(), j.met))
		due = 0
	}
	err = errors.Join(err, c.settle(ctx, l, s))
	markersAt, markersErr := uploadMarkers(ctx, l)
	return min(due, scrubAt, markersAt), errors.Join(err, markersErr)
}

// leisure lets a log's job give way to producers while that keeps nobody waiting,
// puts no deadline at risk, and does not leave the log dirtier than it found it.
func (c *Compactor) leisure(l *tiering.Log, deadline int64) func() bool {
	until, began := deadline-max(lead(l.Config()), ampleLead.Milliseconds()), l.Tail().Manifest
	outgrown := began.End + (began.End - max(began.Compaction.Clean, began.Start))
	return func() bool {
		now, m := clock.Now(), l.Tail().Manifest
		return now < until && !needsScrub(m) && m.End <= outgrown &&
			c.asked.Load() == 0 && c.workers.earliest() > now+ampleLead.Milliseconds()
	}
}

func (s *schedule) scrubAt(tail tiering.Tail) int64 {
	if !needsScrub(tail.Manifest) {
		s.trimmedAt = clock.Never
		return clock.Never
	}
	s.trimmedAt = min(s.trimmedAt, clock.Now())
	return clock.Add(s.trimmedAt, scrubWait(tail.Config))
}

// settle waits for the deletes that complete a pass, and judges it by its deadline.
func (c *Compactor) settle(ctx context.Context, l *tiering.Log, s *schedule) error {
	owed := s.owed.Load()
	if owed == clock.Never {
		return nil
	}
	if err := l.Tidy(ctx); err != nil {
		return err
	}
	if late := clock.Now() - owed; late > 0 {
		c.resources.metrics.missed.Add(ctx, 1)
		c.resources.logger.Warn("superseded records outlived max.compaction.lag.ms", "partition", l.Name(), "late_ms", late)
	}
	s.owed.Store(clock.Never)
	return nil
}
