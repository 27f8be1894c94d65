package compaction

import (
	"context"
	"sync"

	"golang.org/x/sync/semaphore"
)

// A turn lets one job at a time work on a log. The job that has it may still be in
// line for a worker, so it learns when somebody is kept waiting.
type turn struct {
	held *semaphore.Weighted

	mu     sync.Mutex
	askers int
	wanted chan struct{} // closed while there are any
}

func newTurn() *turn { return &turn{held: semaphore.NewWeighted(1), wanted: make(chan struct{})} }

func (t *turn) take(ctx context.Context) error { return t.held.Acquire(ctx, 1) }
func (t *turn) release()                       { t.held.Release(1) }

// ask is take for a job that somebody waits for.
func (t *turn) ask(ctx context.Context) error {
	t.mu.Lock()
	if t.askers++; t.askers == 1 {
		close(t.wanted)
	}
	t.mu.Unlock()
	defer func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		if t.askers--; t.askers == 0 {
			t.wanted = make(chan struct{})
		}
	}()
	return t.take(ctx)
}

// asked gives the turn's holder a channel that is closed once a job asks for it.
func (t *turn) asked() <-chan struct{} {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.wanted
}
