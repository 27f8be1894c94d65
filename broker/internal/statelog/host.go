package statelog

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/firnlog/firn/internal/clock"
	"github.com/firnlog/firn/internal/record"
	"github.com/firnlog/firn/internal/storage/tiering"
	"github.com/firnlog/firn/internal/task"
)

var errClosed = errors.New("it has been closed")

// A Host runs the machine of one partition. Turns run on their callers'
// goroutines; loading and timers run on a task.
type Host[M Machine] struct {
	name       string
	partition  int32
	open       func() (*tiering.Log, error)
	newMachine func() M
	timeout    time.Duration
	room       int // of each Turn
	task       *task.Task

	turns   sync.Mutex    // held for a whole turn, append included; guards the fields below
	loaded  chan struct{} // closed while run is set, and once the host is closed
	failure error         // that ended the last run, until the task has reported it
	last    tiering.Appended
	closed  bool

	state sync.Mutex // guards a machine against Peek; run changes only under both locks
	run   *run[M]
}

// A run is the life of one machine, from its load to its first failed write.
type run[M Machine] struct {
	machine M
	log     *tiering.Log
	next    int64 // the offset that the next record must get
	due     int64 // when the task will run, in the machine's time
	skew    int64 // the greatest that the clock has had
	callers Caller
	parked  map[Caller]chan<- outcome
}

// now is the machine's time. It follows the broker's clock forward but not back, which
// would put off every timeout for as long.
func (r *run[M]) now() int64 {
	r.skew = max(r.skew, clock.Skew())
	return clock.Steady() + r.skew
}

// steady converts one of the machine's times.
func (r *run[M]) steady(at int64) int64 {
	if at == clock.Never {
		return at
	}
	return clock.Add(clock.Steady(), max(at-r.now(), 0))
}

// An outcome may be shown once after is durable.
type outcome struct {
	value any
	after tiering.Appended
	err   error
}

// Do gives fn a turn, and returns once all that fn saw and stored is durable.
// After an error, what fn found must not be shown.
func (h *Host[M]) Do(ctx context.Context, fn func(M, *Turn)) error {
	r, err := h.enter(ctx)
	if err != nil {
		return err
	}
	err = h.turn(r, fn)
	after := h.last
	h.turns.Unlock()
	if err != nil {
		return err
	}
	return h.settle(r, after)
}

// Read shows fn the machine, which it must not change. fn returns the offset of
// the last record that its finding rests on, and Read waits for no later one.
func (h *Host[M]) Read(ctx context.Context, fn func(M) int64) error {
	r, err := h.enter(ctx)
	if err != nil {
		return err
	}
	var after tiering.Appended
	if err = r.log.Err(); err != nil {
		err = h.fail(r, err)
	} else if fn(r.machine) >= r.log.Offsets().End {
		after = h.last
	}
	h.turns.Unlock()
	if err != nil {
		return err
	}
	return h.settle(r, after)
}

// Await is Do for a request that the machine answers with Turn.Reply, in this
// turn or a later one. It waits for that until ctx ends.
func (h *Host[M]) Await(ctx context.Context, fn func(M, *Turn, Caller)) (any, error) {
	r, err := h.enter(ctx)
	if err != nil {
		return nil, err
	}
	r.callers++
	caller, answer := r.callers, make(chan outcome, 1)
	r.parked[caller] = answer
	_ = h.turn(r, func(m M, t *Turn) { fn(m, t, caller) }) // a failure reaches all who are parked
	h.turns.Unlock()

	var o outcome
	select {
	case o = <-answer:
	case <-ctx.Done():
		h.turns.Lock()
		delete(r.parked, caller)
		h.turns.Unlock()
		if len(answer) == 0 {
			return nil, h.unavailable(context.Cause(ctx))
		}
		o = <-answer
	}
	if o.err == nil {
		o.err = h.settle(r, o.after)
	}
	if o.err != nil {
		return nil, o.err
	}
	return o.value, nil
}

// Partition returns the number of the host's partition.
func (h *Host[M]) Partition() int32 { return h.partition }

// Log returns the host's partition, if it is serving here.
func (h *Host[M]) Log() (*tiering.Log, error) {
	l, err := h.open()
	if err != nil {
		return nil, h.unavailable(err)
	}
	return l, nil
}

// Wake has the machine's Tick called soon, whether or not it is due.
func (h *Host[M]) Wake() { h.task.Wake() }

// Peek shows fn the machine, if one is loaded. It waits for no write, and so is
// for metrics and not for answers.
func (h *Host[M]) Peek(fn func(M)) {
	h.state.Lock()
	defer h.state.Unlock()
	if h.run != nil {
		fn(h.run.machine)
	}
}

// enter waits a while for a machine. It returns with turns held, unless it fails.
func (h *Host[M]) enter(ctx context.Context) (*run[M], error) {
	var patience <-chan time.Time
	for {
		h.turns.Lock()
		if r := h.run; r != nil && errors.Is(r.log.Err(), tiering.ErrNotOwner) {
			_ = h.fail(r, r.log.Err()) // the partition may be open here again
		}
		if h.run != nil {
			return h.run, nil
		}
		loaded, closed := h.loaded, h.closed
		h.turns.Unlock()
		if closed {
			return nil, h.unavailable(errClosed)
		}
		if _, err := h.open(); err != nil {
			return nil, h.unavailable(err)
		}
		if patience == nil {
			patience = time.After(h.timeout)
		}
		select {
		case <-loaded:
		case <-patience:
			return nil, fmt.Errorf("%w %s", ErrLoading, h.name)
		case <-ctx.Done():
			return nil, h.unavailable(context.Cause(ctx))
		}
	}
}

// turn runs fn and carries out what it asks for. The caller holds turns.
func (h *Host[M]) turn(r *run[M], fn func(M, *Turn)) error {
	if err := r.log.Err(); err != nil {
		return h.fail(r, err)
	}
	t := Turn{Now: r.now(), Offset: r.next, Epoch: r.log.Epoch(), Room: h.room}
	h.state.Lock()
	fn(r.machine, &t)
	h.state.Unlock()

	err := h.store(r, &t)
	if err != nil && !errors.Is(err, tiering.ErrProducerFenced) && !errors.Is(err, tiering.ErrCoordinatorFenced) {
		return h.fail(r, err)
	}
	for _, reply := range t.Replies {
		if answer, ok := r.parked[reply.To]; ok {
			answer <- outcome{value: reply.Value, after: h.last}
			delete(r.parked, reply.To)
		}
	}
	if due := r.machine.Due(); due < r.due {
		r.due = due
		h.task.Wake()
	}
	return err
}

// store is bound by no caller's context: one that hangs up must not cost the
// others their machine.
func (h *Host[M]) store(r *run[M], t *Turn) error {
	if len(t.Records) == 0 && t.Offered == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), h.timeout)
	defer cancel()
	for i := range t.Records {
		t.Records[i].Timestamp = clock.Now() // the log may refuse the machine's time
	}
	for b := range t.batches() {
		appended, err := r.log.Append(ctx, b)
		if err == nil {
			err = h.advance(r, b, appended)
		}
		if err != nil {
			return err
		}
	}
	if t.Offered == nil {
		return nil
	}
	appended, err := r.log.AppendOwn(ctx, t.Offered.Batch)
	if err == nil {
		err = h.advance(r, t.Offered.Batch, appended)
	}
	if err == nil {
		h.state.Lock()
		defer h.state.Unlock()
		t.Offered.Taken()
	}
	return err
}

// advance notes an append. A log that lost a write may be repaired before anyone
// has waited for that write. Without this check, a later sync would vouch for it.
func (h *Host[M]) advance(r *run[M], b record.Batch, appended tiering.Appended) error {
	if h.last = appended; appended.Offset != r.next {
		return fmt.Errorf("the log went on at offset %d, not %d", appended.Offset, r.next)
	}
	r.next += int64(b.Count())
	return nil
}

// settle waits until after, and so all before it, is durable. The wait outlasts
// a request's context, so that a stopping broker answers what it has begun.
func (h *Host[M]) settle(r *run[M], after tiering.Appended) error {
	select {
	case <-after.Done():
	default:
		patience := time.NewTimer(h.timeout)
		defer patience.Stop()
		select {
		case <-after.Done():
		case <-patience.C:
			return h.unavailable(context.DeadlineExceeded)
		}
	}
	err := after.Wait(context.Background())
	if err == nil {
		return nil
	}
	h.turns.Lock()
	defer h.turns.Unlock()
	return h.fail(r, err)
}

// fail ends r, whose machine may know more than its log. The caller holds turns.
func (h *Host[M]) fail(r *run[M], cause error) error {
	err := h.unavailable(cause)
	if h.run == r {
		h.setRun(nil)
		h.loaded, h.failure = make(chan struct{}), cause
		for _, answer := range r.parked {
			answer <- outcome{err: err}
		}
		clear(r.parked)
		h.task.Wake()
	}
	return err
}

func (h *Host[M]) setRun(r *run[M]) {
	h.state.Lock()
	defer h.state.Unlock()
	h.run = r
}

func (h *Host[M]) unavailable(cause error) error {
	if errors.Is(cause, tiering.ErrNotOwner) {
		return fmt.Errorf("%w: %w of %s", ErrUnavailable, ErrElsewhere, h.name)
	}
	return fmt.Errorf("%w: %s: %w", ErrUnavailable, h.name, cause)
}
