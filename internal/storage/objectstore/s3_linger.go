package objectstore

import (
	"context"
	"errors"
	"io"
	"sync/atomic"
	"time"
)

// lingerTime is how long a canceled write waits for the answer to a body that has gone whole.
const lingerTime = 2 * time.Second

// linger returns the context and the body for one attempt at a write, which must call done.
//
// To hang up on a body that has gone whole does not stop the write. It only lets it land
// after its caller has cleared up. So a cancellation then waits a little for the answer.
// Before then it ends the attempt at once, and the store never gets the last byte.
func linger(ctx context.Context, body io.Reader, size int64) (_ context.Context, _ io.Reader, done func()) {
	attempt, cancel := context.WithCancel(context.WithoutCancel(ctx))
	r := &revocableReader{ctx: ctx, body: body}
	r.left.Store(size)
	stop := context.AfterFunc(ctx, func() {
		defer cancel()
		if r.left.Load() == 0 && errors.Is(ctx.Err(), context.Canceled) && !errors.Is(context.Cause(ctx), errStalled) {
			select {
			case <-time.After(lingerTime):
			case <-attempt.Done():
			}
		}
	})
	return attempt, r, func() { stop(); cancel() }
}

// A revocableReader gives no byte once its context has ended.
type revocableReader struct {
	ctx  context.Context
	body io.Reader
	left atomic.Int64
}

func (r *revocableReader) Read(p []byte) (int, error) {
	n, err := r.body.Read(p)
	r.left.Add(-int64(n)) // first, so that whoever sees the end of ctx sees all that was given
	if n > 0 && r.ctx.Err() != nil {
		return 0, r.ctx.Err()
	}
	return n, err
}
