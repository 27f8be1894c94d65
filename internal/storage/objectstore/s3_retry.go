package objectstore

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/firnlog/firn/internal/task"
)

// maxStalls bounds the attempts that a call spends waiting in vain.
const maxStalls = 2

// patience is how long a call keeps trying.
type patience struct {
	attempts int
	// An attempt has stalled when no byte has moved for this long. A store may
	// think for a while before it answers a write, a listing or a delete.
	readStall, workStall time.Duration
}

// Seven attempts are spread over two or three seconds.
var defaultPatience = patience{attempts: 7, readStall: 10 * time.Second, workStall: 30 * time.Second}

var errStalled = errors.New("the request stalled")

// final marks an error that another attempt would only repeat.
type final struct{ error }

// retry runs attempt until it succeeds, the store gives a definite answer, or
// patience runs out. Calls share no budget, so an outage leaves nothing spent.
func (b *s3Bucket) retry(ctx context.Context, attempts int, stall time.Duration, attempt func(context.Context, *watchdog) error) error {
	var backoff task.Backoff
	for n, stalls := 1, 0; ; n++ {
		err := watch(ctx, stall, attempt)
		if err == nil {
			return nil
		}
		if f, ok := errors.AsType[final](err); ok {
			return f.error
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
		switch answer, answered := errors.AsType[*s3Error](err); {
		case answered && answer.expired():
			var renewable bool
			if renewable, err = b.client.keys.expire(err); !renewable {
				return err
			}
		case answered && !answer.passing():
			return err
		case answered && answer.connectionSpoilt():
			b.client.transport.CloseIdleConnections() // of which it is one again
		case errors.Is(err, errStalled):
			// The idle connections most likely lead to the same place.
			b.client.transport.CloseIdleConnections()
			stalls++
		}
		if n == attempts || stalls == maxStalls {
			return err
		}
		b.log.Debug("retrying a request to the bucket", "bucket", b.String(), "attempt", n, "error", err)
		if backoff.Wait(ctx) != nil {
			return fmt.Errorf("%w (last failure: %s)", ctx.Err(), err.Error())
		}
	}
}

// work is retry for a request that is not a read of an object.
func (b *s3Bucket) work(ctx context.Context, attempt func(context.Context, *watchdog) error) error {
	return b.retry(ctx, b.patience.attempts, b.patience.workStall, attempt)
}

// A watchdog ends an attempt that makes no progress. A fixed timeout would
// have to be long enough for the largest object on the slowest link.
type watchdog struct {
	timer *time.Timer
	stall time.Duration
}

func watch(ctx context.Context, stall time.Duration, attempt func(context.Context, *watchdog) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	w := &watchdog{stall: stall, timer: time.AfterFunc(stall, func() { cancel(errStalled) })}
	defer w.timer.Stop()
	err := attempt(ctx, w)
	if err != nil && errors.Is(context.Cause(ctx), errStalled) {
		if waiting, ok := errors.AsType[credentialsError](err); ok {
			return fmt.Errorf("%w for %v: %w", errStalled, stall, waiting)
		}
		return fmt.Errorf("%w for %v", errStalled, stall)
	}
	return simplify(err)
}

// reader returns r, each read of which counts as progress.
func (w *watchdog) reader(r io.Reader) watchedReader { return watchedReader{r, w} }

// rest stops the clock until the next read.
func (w *watchdog) rest() { w.timer.Stop() }

type watchedReader struct {
	io.Reader
	dog *watchdog
}

func (r watchedReader) Read(p []byte) (int, error) {
	r.dog.timer.Reset(r.dog.stall)
	return r.Reader.Read(p)
}
