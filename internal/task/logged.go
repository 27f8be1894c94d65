package task

import (
	"context"
	"log/slog"
	"time"
)

// reminder is how often work that keeps failing is logged again.
const reminder = 5 * time.Minute

// Logged returns fn with its failures logged: the first, a reminder now and
// then, and the recovery. A long outage thus takes few lines.
func Logged(logger *slog.Logger, work string, fn Func) Func {
	var reported time.Time
	return func(ctx context.Context) (int64, error) {
		due, err := fn(ctx)
		switch {
		case ctx.Err() != nil:
		case err != nil && time.Since(reported) >= reminder:
			reported = time.Now()
			logger.Warn("background work failed, and will be retried", "work", work, "error", err)
		case err == nil && !reported.IsZero():
			reported = time.Time{}
			logger.Info("background work has recovered", "work", work)
		}
		return due, err
	}
}
