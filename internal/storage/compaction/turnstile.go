package compaction

import (
	"context"
	"slices"
	"sort"
	"sync"
	"time"

	"github.com/firnlog/firn/internal/clock"
)

// Deadlines alone would starve a join, which has none, and a pass whose own is far
// off, for as long as more urgent work keeps coming. So the job that has waited longest
// is passed over at most maxOvertakes times in a row, once it has waited for patience.
const (
	maxOvertakes = 3
	patience     = time.Minute
)

// A turnstile admits a number of jobs at once, the earliest deadline first.
// Equal deadlines go in the order of their arrival.
type turnstile struct {
	mu        sync.Mutex
	free      int
	waiting   []*waiter // by deadline
	overtakes int
}

type waiter struct {
	deadline int64
	arrived  time.Time
	admitted chan struct{}
}

// do runs fn in its turn. Once hurry is closed, the job is due at once. It may be nil.
func (t *turnstile) do(ctx context.Context, deadline int64, hurry <-chan struct{}, fn func() error) error {
	w := &waiter{deadline, time.Now(), make(chan struct{})}
	t.update(func() { t.enter(w) })
	defer t.update(func() {
		if !t.withdraw(w) {
			t.free++
		}
	})
	for {
		select {
		case <-w.admitted:
			return fn()
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-hurry:
			hurry = nil
			t.update(func() {
				if now := clock.Now(); now < w.deadline && t.withdraw(w) {
					w.deadline = now
					t.enter(w)
				}
			})
		}
	}
}

// earliest returns the first deadline among the jobs that wait, or clock.Never.
func (t *turnstile) earliest() int64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.waiting) == 0 {
		return clock.Never
	}
	return t.waiting[0].deadline
}

// update makes a change under the lock, and admits whom that leaves room for.
func (t *turnstile) update(change func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for change(); t.free > 0 && len(t.waiting) > 0; t.free-- {
		w := t.next()
		t.withdraw(w)
		close(w.admitted)
	}
}

func (t *turnstile) next() *waiter {
	oldest := slices.MinFunc(t.waiting, func(a, b *waiter) int { return a.arrived.Compare(b.arrived) })
	switch first := t.waiting[0]; {
	case time.Since(oldest.arrived) < patience:
		return first
	case first != oldest && t.overtakes < maxOvertakes:
		t.overtakes++
		return first
	}
	t.overtakes = 0
	return oldest
}

func (t *turnstile) enter(w *waiter) {
	i := sort.Search(len(t.waiting), func(i int) bool { return t.waiting[i].deadline > w.deadline })
	t.waiting = slices.Insert(t.waiting, i, w)
}

// withdraw reports whether w was still in line.
func (t *turnstile) withdraw(w *waiter) bool {
	i := slices.Index(t.waiting, w)
	if i >= 0 {
		t.waiting = slices.Delete(t.waiting, i, i+1)
	}
	return i >= 0
}
