package task

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/firnlog/firn/internal/clock"
)

func TestWakesDuringARunCauseOneMoreRun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var runs atomic.Int32
		task := New(func(context.Context) (int64, error) {
			runs.Add(1)
			time.Sleep(time.Second)
			return clock.Never, nil
		})
		defer task.Stop()
		for range 10 {
			task.Wake()
		}
		time.Sleep(48 * time.Hour)
		if got := runs.Load(); got != 2 {
			t.Fatalf("%d runs, want 2", got)
		}
	})
}

func TestRunsAgainWhenDue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		due := clock.After(90 * time.Second)
		var last atomic.Int64
		task := New(func(context.Context) (int64, error) {
			last.Store(clock.Now())
			if clock.Now() < due {
				return due, nil
			}
			return clock.Never, nil
		})
		defer task.Stop()
		task.Wake()
		time.Sleep(time.Hour)
		if got := last.Load(); got != due {
			t.Fatalf("last ran at %d, want %d", got, due)
		}
	})
}

func TestAClockThatIsSetBackDuringARunDoesNotDelayTheNext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const jump = 24 * time.Hour
		defer clock.Jump(jump)
		setBack := sync.OnceFunc(func() { clock.Jump(-jump) })
		due := clock.Steady() + time.Minute.Milliseconds()
		var last atomic.Int64
		task := New(func(context.Context) (int64, error) {
			defer setBack()
			if last.Store(clock.Steady()); clock.Steady() < due {
				return clock.When(due), nil
			}
			return clock.Never, nil
		})
		defer task.Stop()
		task.Wake()
		time.Sleep(2 * maxSleep)
		if late := last.Load() - due; late != 0 {
			t.Fatalf("it ran %d ms late", late)
		}
	})
}

func TestWakesDoNotCutBackOffShortButRunDoes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		down := errors.New("down")
		var runs atomic.Int32
		task := New(func(context.Context) (int64, error) {
			runs.Add(1)
			return 0, down
		})
		defer task.Stop()
		for range 6000 {
			task.Wake()
			time.Sleep(10 * time.Millisecond)
		}
		synctest.Wait()
		before := runs.Load()
		if before < 8 || before > 20 {
			t.Fatalf("%d runs in a minute of failures, want 8 to 20", before)
		}
		if err := task.Run(t.Context()); !errors.Is(err, down) || runs.Load() == before {
			t.Fatalf("Run returned %v after %d new runs", err, runs.Load()-before)
		}
	})
}

func TestStopEndsTheRunAndRefusesMore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		task := New(func(ctx context.Context) (int64, error) {
			<-ctx.Done()
			return 0, ctx.Err()
		})
		task.Wake()
		queued := make(chan error)
		go func() { queued <- task.Run(t.Context()) }()
		synctest.Wait()
		task.Stop()
		for _, err := range []error{<-queued, task.Run(t.Context())} {
			if !errors.Is(err, ErrStopped) {
				t.Fatalf("Run returned %v, want ErrStopped", err)
			}
		}
	})
}

func TestAWakeDuringARetryIsNotLost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var task *Task
		runs := 0
		task = New(func(context.Context) (int64, error) {
			switch runs++; runs {
			case 1:
				return 0, errors.New("down")
			case 2:
				task.Wake()
			}
			return clock.Never, nil
		})
		task.Wake()
		time.Sleep(time.Minute)
		task.Stop()
		if runs != 3 {
			t.Errorf("it ran %d times", runs)
		}
	})
}
