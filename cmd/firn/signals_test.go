package main

import (
	"os"
	"testing"
	"testing/synctest"
	"time"
)

func TestOneSignalThatArrivesTwiceCountsOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		caught, passed := make(chan os.Signal), make(chan os.Signal, 3)
		defer close(caught)
		go dropEchoes(caught, passed)
		for _, step := range []struct {
			after time.Duration
			want  int
		}{{0, 1}, {time.Millisecond, 1}, {echoTime, 2}} {
			time.Sleep(step.after)
			caught <- os.Interrupt
			if synctest.Wait(); len(passed) != step.want {
				t.Errorf("%v after the last signal, %d have counted; want %d", step.after, len(passed), step.want)
			}
		}
	})
}
