package tiering

import (
	"context"
	"time"

	"github.com/firnlog/firn/internal/clock"
	"github.com/firnlog/firn/internal/task"
)

// jumpCheck is how soon a jump of the clock is noticed. Timers do not follow one.
const jumpCheck = 10 * time.Second

// watchClock has all that waits for a time by the broker's clock look again after a jump.
func (s *Store) watchClock(known int64) *task.Task {
	t := task.New(func(context.Context) (int64, error) {
		skew := clock.Skew()
		if by := skew - known; max(by, -by) >= clock.MinJump.Milliseconds() {
			known = skew
			s.node.Logger.Warn("the clock has jumped, and retention and deadlines go by it", "ms", by)
			for _, l := range s.Logs() {
				l.changed()
			}
			s.purger.task.Wake()
		}
		return clock.After(jumpCheck), nil
	})
	t.Wake()
	return t
}
