package vfs

import (
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestCallersShareTheNextSyncAndNeverTheOneUnderWay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var shared SharedSyncs
		var begun atomic.Int32
		second := errors.New("the second sync")
		slow := func(string) error {
			n := begun.Add(1)
			time.Sleep(time.Second)
			return map[int32]error{2: second}[n]
		}

		var callers sync.WaitGroup
		call := func(want error) {
			callers.Go(func() {
				if err := shared.Do("dir", slow); !errors.Is(err, want) {
					t.Errorf("got %v, want %v", err, want)
				}
			})
		}
		call(nil)
		time.Sleep(time.Second / 2)
		for range 10 {
			call(second)
		}
		time.Sleep(time.Second)
		call(nil)
		if callers.Wait(); begun.Load() != 3 || len(shared.dirs) > 0 {
			t.Errorf("%d syncs began, and %d directories are remembered", begun.Load(), len(shared.dirs))
		}
	})
}
