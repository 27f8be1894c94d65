package statelog

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/firnlog/firn/internal/clock"
	"github.com/firnlog/firn/internal/storage/tiering"
	"github.com/firnlog/firn/internal/task"
)

// newHost returns a host that, once woken, loads a machine from the log that open returns.
func newHost[M Machine](name string, partition int32, open func() (*tiering.Log, error), newMachine func() M, room int, timeout time.Duration, logger *slog.Logger) *Host[M] {
	h := &Host[M]{name: name, partition: partition, open: open, newMachine: newMachine, room: room, timeout: timeout, loaded: make(chan struct{})}
	h.task = task.New(task.Logged(logger.With("partition", name), "coordinating", h.work))
	return h
}

// work loads a machine if there is none, and gives it the time.
func (h *Host[M]) work(ctx context.Context) (int64, error) {
	h.turns.Lock()
	r, failure, last := h.run, h.failure, h.last
	h.failure = nil
	h.turns.Unlock()
	switch {
	case failure != nil && !errors.Is(failure, tiering.ErrUnavailable):
		return 0, failure // to be logged, and to put a pause before the load
	case r != nil:
		return h.tick(ctx, r)
	}

	// A write of the last machine's may yet become durable.
	select {
	case <-last.Done():
	case <-ctx.Done():
		return 0, context.Cause(ctx)
	}
	r, err := h.load(ctx)
	if errors.Is(err, tiering.ErrUnavailable) {
		return clock.Never, nil // Follow wakes it when the partition comes
	} else if err != nil {
		return 0, err
	}
	return h.tick(ctx, r)
}

// load replays the log into a new machine, and starts it.
func (h *Host[M]) load(ctx context.Context) (*run[M], error) {
	log, err := h.open()
	if err != nil {
		return nil, err
	}
	next, err := log.Sync(ctx)
	if err != nil {
		return nil, err
	}
	r := &run[M]{machine: h.newMachine(), log: log, next: next, skew: clock.Skew(), parked: map[Caller]chan<- outcome{}}
	for b, err := range log.Batches(ctx, 0, r.next) {
		if err == nil {
			err = b.Verify()
		}
		if err == nil {
			err = r.machine.Replay(b)
		}
		if err == nil {
			err = ctx.Err()
		}
		if err != nil {
			return nil, err
		}
	}

	h.turns.Lock()
	defer h.turns.Unlock()
	h.last = tiering.Appended{}
	h.setRun(r)
	close(h.loaded)
	return r, h.turn(r, M.Start)
}

// tick gives r's machine the time, and returns when that is next needed.
func (h *Host[M]) tick(ctx context.Context, r *run[M]) (int64, error) {
	h.turns.Lock()
	if h.run != r {
		h.turns.Unlock()
		return clock.Never, nil // whatever ended it has woken the task
	}
	r.due = 0 // so that this turn does not wake the task
	err := h.turn(r, M.Tick)
	r.due = r.machine.Due()
	due, last := r.steady(r.due), h.last
	h.turns.Unlock()

	// Nobody else may be waiting for what a timer stored.
	if err == nil && last.Wait(ctx) != nil && ctx.Err() == nil {
		err = h.settle(r, last)
	}
	if errors.Is(err, tiering.ErrUnavailable) || errors.Is(err, ErrElsewhere) {
		return clock.Never, nil // the partition is moving, and the end of its run has woken the task
	}
	return clock.When(due), err
}

// close sends away all who wait. What has been appended is the log's to finish.
func (h *Host[M]) close() {
	h.task.Stop()
	h.turns.Lock()
	defer h.turns.Unlock()
	if h.run != nil {
		_ = h.fail(h.run, errClosed)
	}
	h.closed = true
	close(h.loaded)
}
