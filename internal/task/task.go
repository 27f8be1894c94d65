// Package task runs background work when an event or a due time calls for it.
// An idle task costs no goroutine, so every partition can have several.
package task

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/firnlog/firn/internal/clock"
	"github.com/firnlog/firn/internal/telemetry"
)

// maxSleep bounds the harm of a wall clock that jumps past a due time.
const maxSleep = time.Hour

// ErrStopped is the result of Run on a task that has been stopped.
var ErrStopped = errors.New("stopped")

// Func does whatever is due and returns when it is next due, or clock.Never.
// After an error it is run again with back-off.
type Func func(ctx context.Context) (due int64, err error)

// A Task runs one Func, never twice at once.
type Task struct {
	fn   Func
	runs sync.WaitGroup

	mu      sync.Mutex
	cancel  context.CancelFunc // set while running
	again   bool               // woken since the current run began
	waiters []chan<- error     // served by the next run
	span    telemetry.Span     // of one of them
	timer   *time.Timer
	backoff Backoff
	err     error // of the last run
	stopped bool
}

// New returns an idle task.
func New(fn Func) *Task { return &Task{fn: fn} }

// Wake makes sure that a run begins after this call. It does not cut short a
// back-off, so a stream of events cannot hammer something that is failing.
func (t *Task) Wake() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if running := t.cancel != nil; running || t.err == nil {
		t.start()
	}
}

// Run is Wake that ignores any back-off and waits for the run's result. The run
// joins the trace of ctx.
func (t *Task) Run(ctx context.Context) error {
	result := make(chan error, 1)
	t.mu.Lock()
	if t.stopped {
		t.mu.Unlock()
		return ErrStopped
	}
	t.waiters = append(t.waiters, result)
	if !t.span.Traced() {
		t.span = telemetry.SpanOf(ctx)
	}
	t.start()
	t.mu.Unlock()

	select {
	case err := <-result:
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Err returns the error of the last run.
func (t *Task) Err() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.err
}

// Cancel ends the context of the current run and prevents any other. Unlike
// Stop, it may be called from the task itself.
func (t *Task) Cancel() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.stopped = true
	t.disarm()
	if t.cancel != nil {
		t.cancel()
	}
	for _, w := range t.waiters {
		w <- ErrStopped
	}
	t.waiters = nil
}

// Stop cancels the task and waits for its current run.
func (t *Task) Stop() {
	t.Cancel()
	t.runs.Wait()
}

func (t *Task) start() {
	switch {
	case t.stopped:
	case t.cancel != nil:
		t.again = true
	default:
		t.disarm()
		ctx, cancel := context.WithCancel(t.span.Into(context.Background()))
		waiters := t.waiters
		t.cancel, t.again, t.waiters, t.span = cancel, false, nil, telemetry.Span{}
		t.runs.Go(func() {
			skew := clock.Skew()
			due, err := t.fn(ctx)
			t.finish(due, skew, err)
			for _, w := range waiters {
				w <- err
			}
		})
	}
}

func (t *Task) finish(due, skew int64, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.cancel()
	t.cancel, t.err = nil, err
	if err == nil {
		t.backoff = Backoff{}
	}
	switch {
	case t.stopped:
	case len(t.waiters) > 0, t.again && err == nil:
		t.start()
	case err != nil:
		t.arm(t.backoff.Next())
	case due != clock.Never:
		t.arm(until(due, skew))
	}
}

// until returns the sleep after a run that began with the given skew. If the clock has
// been set back since, due may count from before that, so the task is asked again.
func until(due, skew int64) time.Duration {
	left := min(max(due-clock.Now(), 0), maxSleep.Milliseconds()) // first, so that a jump before it is seen below
	if skew-clock.Skew() >= clock.MinJump.Milliseconds() {
		return 0
	}
	return time.Duration(left) * time.Millisecond
}

func (t *Task) arm(d time.Duration) {
	t.timer = time.AfterFunc(d, func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.start()
	})
}

func (t *Task) disarm() {
	if t.timer != nil {
		t.timer.Stop()
		t.timer = nil
	}
}
