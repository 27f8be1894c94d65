package task

import (
	"context"
	"math/rand/v2"
	"time"
)

const (
	firstDelay = 50 * time.Millisecond
	maxDelay   = 10 * time.Second
)

// Backoff spaces out retries: each delay is about twice the last, up to ten
// seconds. The zero value is ready to use.
type Backoff struct{ ceiling time.Duration }

// Next returns the next delay. It is jittered, so that partitions that failed
// together do not retry together. The jitter comes from the clock's last digits,
// so that a run on a simulated clock can be replayed.
func (b *Backoff) Next() time.Duration {
	b.ceiling = min(max(2*b.ceiling, firstDelay), maxDelay)
	jitter := rand.NewPCG(uint64(time.Now().UnixNano()), 0).Uint64()
	return b.ceiling/2 + time.Duration(jitter%uint64(b.ceiling/2))
}

// Wait sleeps for the next delay, or until ctx ends.
func (b *Backoff) Wait(ctx context.Context) error {
	timer := time.NewTimer(b.Next())
	defer timer.Stop()
	select {
	case <-timer.C:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
