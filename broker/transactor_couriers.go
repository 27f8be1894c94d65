package broker

import (
	"context"
	"errors"
	"log/slog"
	"sync"

	"golang.org/x/time/rate"

	"github.com/firnlog/firn/broker/internal/statelog"
	"github.com/firnlog/firn/broker/internal/txn"
	"github.com/firnlog/firn/internal/task"
)

// couriers carry decided transactions to completion: a goroutine for each id,
// while it has markers to send.
//
// An id has one courier at most, even when its machine is loaded again, and only
// that courier completes it. So no marker can take effect once the next transaction
// can begin.
type couriers struct {
	send     markerSender
	logger   *slog.Logger
	warnings *rate.Limiter

	from    *transactor
	started chan struct{} // closed once from is set; a machine may load before that

	// Attempts are bound by the first context, and the pauses between them by the second.
	working, retrying         context.Context
	stopWorking, stopRetrying context.CancelFunc
	running                   sync.WaitGroup

	mu      sync.Mutex
	errands map[string]*errand
}

type errand struct {
	again   bool            // the id has been dispatched since its courier last looked
	failing []txn.Partition // in the last attempt
}

func newCouriers(send markerSender, logger *slog.Logger) *couriers {
	c := &couriers{send: send, logger: logger, warnings: rate.NewLimiter(1, 10), started: make(chan struct{}), errands: map[string]*errand{}}
	c.working, c.stopWorking = context.WithCancel(context.Background())
	c.retrying, c.stopRetrying = context.WithCancel(c.working)
	return c
}

func (c *couriers) start(from *transactor) {
	c.from = from
	close(c.started)
}

// stop waits for the attempts that are under way, and ends them when ctx does.
func (c *couriers) stop(ctx context.Context) {
	c.mu.Lock()
	c.stopRetrying()
	c.mu.Unlock()
	defer c.stopWorking()
	defer context.AfterFunc(ctx, c.stopWorking)()
	c.running.Wait()
}

// dispatch has each id's decision carried out. It does not block.
func (c *couriers) dispatch(ids []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, id := range ids {
		if e := c.errands[id]; e != nil {
			e.again = true
		} else if c.retrying.Err() == nil {
			e = &errand{}
			c.errands[id] = e
			c.running.Go(func() { c.run(id, e) })
		}
	}
}

func (c *couriers) run(id string, e *errand) {
	<-c.started
	for again := true; again; {
		var backoff task.Backoff
		for !c.deliver(id, e) {
			if backoff.Wait(c.retrying) != nil {
				return
			}
		}
		c.mu.Lock()
		if again, e.again = e.again, false; !again {
			delete(c.errands, id)
		}
		c.mu.Unlock()
	}
}

// deliver reports whether the id is left without a decision to carry out. The
// coordinator reports its own failures.
func (c *couriers) deliver(id string, e *errand) bool {
	var d *txn.Decision
	err := c.from.read(c.working, id, func(m *txn.Machine) (restsOn int64) {
		d, restsOn = m.Decision(id)
		return restsOn
	})
	if err != nil || d == nil {
		return err == nil || errors.Is(err, statelog.ErrElsewhere)
	}
	var backoff task.Backoff
	for d.Partitions = c.attempt(d, e); len(d.Partitions) > 0; d.Partitions = c.attempt(d, e) {
		if backoff.Wait(c.retrying) != nil || !c.stillDue(id, d) {
			return false
		}
	}
	// The id may have been to another broker and back, and decided again.
	return c.from.do(c.working, id, func(m *txn.Machine, t *statelog.Turn) {
		if m.Epoch() == d.Marker.CoordinatorEpoch {
			m.Complete(t, id)
		}
	}) == nil
}

// stillDue reports whether the coordinator that made a decision is still the id's.
func (c *couriers) stillDue(id string, d *txn.Decision) (due bool) {
	err := c.from.read(c.working, id, func(m *txn.Machine) int64 {
		due = m.Epoch() == d.Marker.CoordinatorEpoch
		return -1
	})
	return due && err == nil
}

// attempt returns the partitions that still need the marker.
func (c *couriers) attempt(d *txn.Decision, e *errand) (failing []txn.Partition) {
	for i, err := range c.send(c.working, d.Marker, d.Partitions) {
		if p := d.Partitions[i]; err != nil && !needless(err) {
			failing = append(failing, p)
			if c.retrying.Err() == nil && !errors.Is(err, errLeaderless) && c.warnings.Allow() {
				c.logger.Warn("a transaction's marker cannot be written yet", "producer", d.Marker.ProducerID, "topic", p.Topic, "partition", p.Number, "error", err)
			}
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	e.failing = failing
	return failing
}

// failing returns the partitions that have not taken a marker.
func (c *couriers) failing() map[txn.Partition]bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	partitions := map[txn.Partition]bool{}
	for _, e := range c.errands {
		for _, p := range e.failing {
			partitions[p] = true
		}
	}
	return partitions
}
