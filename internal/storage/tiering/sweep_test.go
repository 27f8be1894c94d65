package tiering_test

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/firnlog/firn/internal/storage/objectstore"
	"github.com/firnlog/firn/internal/storage/tiering"
	"github.com/firnlog/firn/internal/testkit/fakebucket"
	"github.com/firnlog/firn/internal/testkit/rig"
)

func orphan(p rig.Partition, epoch int32) string {
	return fmt.Sprintf("%s%020d-%d-%016x.seg", p.Prefix(), 0, epoch, 1)
}

func TestTheSweeperTakesOnlyOrphansOfItsOwnEpochOrEarlier(t *testing.T) {
	rig.Run(t, func(r *rig.Rig) {
		r.Start()
		p := r.Topic("t")
		p.Upload("a=1")
		kept := map[string]bool{orphan(p, 0): false, orphan(p, 1): false, orphan(p, 2): true, p.Prefix() + "notes.txt": true}
		for key := range kept {
			r.Bucket.SetObject(key, []byte("x"))
		}
		r.Crash()
		r.Start()
		for key, want := range kept {
			rig.Equal(r, key+" exists", r.Bucket.Object(key) != nil, want)
		}
		r.Restore()
		p.Want("0:a=1")
	})
}

// withALatePut returns a partition whose first upload was given up, and has landed since.
func withALatePut(r *rig.Rig) rig.Partition {
	r.Start()
	p := r.Topic("t", "segment.ms=1")
	r.When(segmentPuts.Nth(1), func(_ context.Context, do func() error) error {
		time.AfterFunc(time.Minute, func() { r.Must(do()) })
		return rig.ErrOutage
	})
	p.Produce("a=1")
	r.Sleep(2 * time.Minute)
	return p
}

func TestAPutThatLandsLateIsSweptToo(t *testing.T) {
	rig.Run(t, func(r *rig.Rig) {
		p := withALatePut(r)
		rig.Equal(r, "objects with the late one", len(r.Bucket.Keys(p.Prefix())), 3)
		r.Sleep(4 * time.Minute)
		p.WantTidy()
	})
}

// suspectIn restarts after a crash, so that the partition is listed again after
// five minutes, and returns a second before that.
func suspectIn(r *rig.Rig) {
	r.Crash()
	r.Start()
	r.Sleep(5*time.Minute - time.Second)
	r.Bucket.ResetRequests()
}

func TestTheSweeperSparesAnObjectThatAwaitsItsCommit(t *testing.T) {
	rig.Run(t, func(r *rig.Rig) {
		r.Start()
		p := r.Topic("t", "segment.ms=1")
		suspectIn(r)
		r.When(segmentPuts, func(_ context.Context, do func() error) error {
			defer time.Sleep(time.Minute) // the reply is slow
			return do()
		})
		p.Produce("a=1")
		r.Sleep(2 * time.Minute)
		r.WantRequests(rig.On(fakebucket.List, "topics/"), 1)
		r.Restore()
		p.Want("0:a=1")
	})
}

func TestTheSweeperSparesAnObjectThatIsWrittenWhileItLists(t *testing.T) {
	for name, reply := range map[string]time.Duration{"and committed": 0, "and not committed yet": time.Minute} {
		t.Run(name, func(t *testing.T) {
			rig.Run(t, func(r *rig.Rig) {
				r.Start()
				p, listings := r.Topic("t", "segment.ms=1"), rig.On(fakebucket.List, "topics/")
				suspectIn(r)
				r.Bucket.Intercept(func(_ context.Context, q fakebucket.Request, do func() error) error {
					if listings(q) {
						time.Sleep(10 * time.Second)
					} else if segmentPuts(q) {
						defer time.Sleep(reply)
					}
					return do()
				})
				r.Sleep(2 * time.Second)
				r.WantRequests(listings, 1)

				p.Produce("a=1")
				r.Sleep(2 * time.Minute)
				r.WantRequests(deletes, 0)
				p.WantTidy()
			})
		})
	}
}

func TestObjectsOutliveACommitThatLandsLate(t *testing.T) {
	rig.Run(t, func(r *rig.Rig) {
		r.Start()
		p := r.Topic("t", "segment.ms=1")
		suspectIn(r)
		// Reads show the old manifest all the while, and the sweeper runs.
		first := make(chan func() error, 1)
		r.When(manifestPuts, func(_ context.Context, do func() error) error {
			select {
			case first <- do:
			default:
			}
			return context.DeadlineExceeded
		})
		p.Produce("a=1")
		r.Sleep(time.Minute)
		r.Must((<-first)())
		r.Heal()
		r.Sleep(time.Minute)
		r.WantRequests(deletes, 0)
		r.Restore()
		p.Want("0:a=1")
	})
}

func TestWithoutAReadableManifestThePartitionStopsAndNothingIsDeleted(t *testing.T) {
	damages := map[string]func(r *rig.Rig, key string){
		"corrupt": func(r *rig.Rig, key string) { r.Flip(key, 40) },
		"empty":   func(r *rig.Rig, key string) { r.Bucket.SetObject(key, nil) },
		"gone":    func(r *rig.Rig, key string) { r.Bucket.Remove(key) },
	}
	for name, damage := range damages {
		t.Run(name, func(t *testing.T) {
			rig.Run(t, func(r *rig.Rig) {
				r.Start()
				p, other := r.Topic("t"), r.Topic("other")
				p.Upload("a=1")
				p.Produce("b=2")
				suspectIn(r)
				key := p.Prefix() + "manifest"
				good := r.Bucket.Object(key)
				damage(r, key)

				for _, event := range []func(){func() {}, func() { r.Crash(); r.Start() }} {
					event()
					r.Sleep(time.Hour)
					_, err := p.TryLog()
					r.MustFail(err, tiering.ErrStopped, "manifest")
					rig.Equal(r, "stopped partitions", r.Metric("firn.partition.failing", "partition=t-0", "work=stopped"), 1)
					r.WantRequests(deletes, 0)
					other.Upload("c=3")
				}

				r.Bucket.SetObject(key, good)
				r.Crash()
				r.Start()
				p.Want("0:a=1", "1:b=2")
			})
		})
	}
}

func TestWithDeletesDeniedTheLogGoesOnAndAMetricSaysSo(t *testing.T) {
	rig.Run(t, func(r *rig.Rig) {
		r.Start()
		p := r.Topic("t", "retention.ms=1000")
		r.When(deletes, func(context.Context, func() error) error { return objectstore.ErrDenied })
		for range 20 {
			p.Upload("a=1")
			r.Sleep(2 * time.Second)
		}
		rig.Equal(r, "segments in the manifest", len(p.Manifest().Segments), 0)
		rig.Equal(r, "failing sweeps", r.Metric("firn.partition.failing", "partition=t-0", "work=sweep"), 1)

		r.Stop()
		r.Heal()
		r.Start()
		p.WantTidy()
	})
}

func TestACleanRestartListsNoPartition(t *testing.T) {
	rig.Run(t, func(r *rig.Rig) {
		r.Start()
		r.Topic("t").Produce("a=1")
		r.Bucket.ResetRequests()
		r.Restore()
		r.Sleep(time.Hour)
		r.WantRequests(rig.On(fakebucket.List, "topics/"), 0)
	})
}

func TestASegmentThatIsDroppedInTheWriteThatReleasesItsLogIsSweptByTheNextOwner(t *testing.T) {
	rig.Run(t, func(r *rig.Rig) {
		r.Start()
		p := r.Topic("t")
		p.Upload("a=1")
		p.Upload("b=1", "c=1")
		var steps errgroup.Group
		begin := func(step func() error) {
			steps.Go(step)
			synctest.Wait()
		}
		l, finishSweep := p.Log(), r.Hold(deletes)
		begin(func() error { return l.Trim(r.Context(), 1) })
		begin(r.TryStop) // whose last sweep waits
		finishWrite := r.Hold(manifestPuts)
		begin(func() error { return l.Trim(r.Context(), 2) }) // whose write the next and the release wait for, and then share one
		begin(func() error { return l.Trim(r.Context(), 3) })
		finishSweep()
		synctest.Wait()
		finishWrite()
		r.Must(steps.Wait())
		r.Start()
		p.WantTidy()
	})
}

func wantSegmentsAfterStop(r *rig.Rig, p rig.Partition, want int) {
	r.T.Helper()
	segments := p.Prefix() + "0"
	r.Stop()
	rig.Equal(r, "segments in the bucket", len(r.Bucket.Keys(segments)), want)
}

func TestAStopDeletesWhatAnEditThatItCutShortHasDropped(t *testing.T) {
	rig.Run(t, func(r *rig.Rig) {
		r.Start()
		p := r.Topic("t", "retention.ms=1000")
		p.Upload("a=1")
		release := r.Hold(manifestPuts)
		r.Sleep(time.Minute) // retention is waiting for its commit
		time.AfterFunc(time.Second, release)
		time.AfterFunc(2*time.Second, r.Hold(deletes))
		wantSegmentsAfterStop(r, p, 0)
	})
}

func TestAStopDeletesAPutThatHasLandedLate(t *testing.T) {
	rig.Run(t, func(r *rig.Rig) {
		p := withALatePut(r)
		wantSegmentsAfterStop(r, p, 1)
	})
}
