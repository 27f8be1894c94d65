package tiering_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/firnlog/firn/internal/catalog"
	"github.com/firnlog/firn/internal/clock"
	"github.com/firnlog/firn/internal/storage/objectstore"
	"github.com/firnlog/firn/internal/storage/tiering"
	"github.com/firnlog/firn/internal/testkit/fakebucket"
	"github.com/firnlog/firn/internal/testkit/rig"
	"github.com/firnlog/firn/internal/topicconfig"
	"github.com/firnlog/firn/internal/uid"
)

func TestADeletedTopicLeavesNothingAndItsNameStartsAfresh(t *testing.T) {
	rig.Run(t, func(r *rig.Rig) {
		r.Start()
		p := r.Topic("t")
		p.Upload("a=1")
		p.Produce("b=2")
		old, prefix := p.Log(), p.Prefix()
		p.Delete()
		_, err := old.Read(r.Context(), 0, 100, true)
		r.MustFail(err, tiering.ErrUnknownPartition)

		r.Topic("t").Produce("c=3")
		r.Sleep(0)
		rig.Equal(r, "keys at once", strings.Join(r.Bucket.Keys(prefix), " "), prefix+"manifest")
		m, err := tiering.ReadManifest(r.Context(), r.Bucket, old.Topic().ID, 0)
		r.Must(err)
		rig.Equal(r, "the manifest is marked, and names nothing", m.Deleted && len(m.Segments) == 0, true)
		r.Sleep(time.Hour + time.Second)
		rig.Equal(r, "keys after the grace", len(r.Bucket.Keys(prefix)), 0)
		rig.Equal(r, "marks in the catalog", len(r.Store.Catalog().Deleted), 0)
		p.Want("0:c=3")
	})
}

// markDeleted does the first step of a deletion, as a broker that then crashed would have.
func markDeleted(r *rig.Rig, topic uid.ID) {
	editCatalog(r, func(c *catalog.Catalog) error { return c.Delete(topic, time.Now().UnixMilli()) })
}

func editCatalog(r *rig.Rig, edit func(*catalog.Catalog) error) {
	c, err := catalog.Open(r.Context(), r.Bucket, [16]byte{})
	r.Must(err)
	defer c.Close()
	r.Must(c.Edit(r.Context(), edit))
}

func TestADeletionIsFinishedAfterACrash(t *testing.T) {
	rig.Run(t, func(r *rig.Rig) {
		r.Start()
		p := r.Topic("t")
		p.Upload("a=1")
		p.Produce("b=2")
		id, prefix := p.Log().Topic().ID, p.Prefix()
		r.Crash()
		markDeleted(r, id)

		r.Start()
		rig.Equal(r, "keys", len(r.Bucket.Keys(prefix)), 1)
		rig.Equal(r, "bytes on the disk", r.Metric("firn.disk.used"), 0)
	})
}

func TestADeletionStaysMarkedForAHeadThatCannotSayWhoseItIs(t *testing.T) {
	rig.Run(t, func(r *rig.Rig) {
		r.Start()
		p := r.Topic("t")
		p.Produce("a=1")
		id := p.Log().Topic().ID
		r.Crash()
		markDeleted(r, id)
		mend := damageState(r, "t-0")

		r.Start()
		r.Sleep(2 * time.Hour)
		rig.Equal(r, "marked", r.Store.Catalog().IsDeleted(id), true)
		r.Crash()
		mend()

		r.Start()
		r.Sleep(time.Hour)
		rig.Equal(r, "bytes on the disk", r.Metric("firn.disk.used"), 0)
		rig.Equal(r, "marked at last", r.Store.Catalog().IsDeleted(id), false)
	})
}

// A mark does not wait for a directory that has been written off.
func TestADeletedTopicsHeadGoesThoughTheMarkIsDroppedDuringTheStart(t *testing.T) {
	rig.Run(t, func(r *rig.Rig) {
		r.Start()
		p := r.Topic("t")
		p.Produce("a=1")
		id := p.Log().Topic().ID
		r.Crash()
		markDeleted(r, id)
		r.When(rig.On(fakebucket.Put, "brokers/").Nth(1), func(_ context.Context, do func() error) error {
			editCatalog(r, func(c *catalog.Catalog) error {
				rig.Equal(r, "the mark is dropped", c.Forget(id), true)
				return nil
			})
			return do()
		})

		r.Start()
		rig.Equal(r, "marked", r.Store.Catalog().IsDeleted(id), false)
		rig.Equal(r, "bytes on the disk", r.Metric("firn.disk.used"), 0)
	})
}

func TestAStopFinishesADeletionUnlessThatTakesLong(t *testing.T) {
	for delay, keys := range map[time.Duration]int{time.Second: 1, time.Hour: 2} {
		rig.Run(t, func(r *rig.Rig) {
			r.Start()
			p := r.Topic("t")
			p.Upload("a=1")
			prefix, began := p.Prefix(), time.Now()
			defer time.AfterFunc(delay, r.Hold(deletes)).Stop()
			p.Delete()
			r.Stop()
			rig.Equal(r, "keys", len(r.Bucket.Keys(prefix)), keys)
			rig.Equal(r, "the time to stop", time.Since(began), min(delay, 5*time.Second))
		})
	}
}

func TestADeletedTopicsUploadsEndSideBySide(t *testing.T) {
	rig.Run(t, func(r *rig.Rig) {
		r.Start()
		topic, err := r.Store.CreateTopic(r.Context(), "t", 4, 1, map[string]string{"segment.ms": "1"})
		r.Must(err)
		r.When(segmentPuts, func(ctx context.Context, _ func() error) error {
			<-ctx.Done()
			time.Sleep(2 * time.Second) // as when S3 has the whole body
			return ctx.Err()
		})
		for _, l := range r.Store.Logs() {
			_, err := l.Append(r.Context(), rig.Batch("a=1"))
			r.Must(err)
		}
		r.Sleep(time.Second)
		r.WantRequests(segmentPuts, int(topic.Partitions))
		began := time.Now()
		r.Partition("t").Delete()
		rig.Equal(r, "the time to delete", time.Since(began), 2*time.Second)
	})
}

// After a start, every topic that was deleted in the last hour is looked at again.
func TestEarlierDeletionsDoNotHoldUpANewOne(t *testing.T) {
	rig.Run(t, func(r *rig.Rig) {
		r.Start()
		for range 200 {
			r.Topic("earlier").Delete()
		}
		p := r.Topic("t")
		p.Upload("a=1")
		prefix := p.Prefix()
		r.Stop()
		listings := rig.On(fakebucket.List, "topics/")
		r.When(listings, func(_ context.Context, do func() error) error {
			time.Sleep(time.Second)
			return do()
		})
		r.Bucket.ResetRequests()
		r.Start()
		p.Delete()
		r.Sleep(3 * time.Second)
		rig.Equal(r, "keys", strings.Join(r.Bucket.Keys(prefix), " "), prefix+"manifest")
		r.Sleep(time.Minute)
		r.WantRequests(listings, 201)
	})
}

func TestATopicThatTheCatalogDoesNotMarkKeepsItsObjects(t *testing.T) {
	rig.Run(t, func(r *rig.Rig) {
		r.Start()
		doomed, older := r.Topic("doomed"), r.Bucket.Object("catalog")
		doomed.Upload("a=1")
		p := r.Topic("t")
		p.Upload("b=2")
		prefix := p.Prefix()
		r.Stop()
		objects := strings.Join(r.Bucket.Keys(prefix), " ")

		// A catalog from a backup has never heard of the topic.
		r.Bucket.SetObject("catalog", older)
		heir := r.Peer()
		heir.Start()
		heir.Partition("doomed").Delete()
		heir.Sleep(70 * time.Minute) // past the end of that deletion
		rig.Equal(r, "objects", strings.Join(r.Bucket.Keys("topics/"), " "), objects)
	})
}

func TestAnOwnerThatHasNotHeardOfADeletionMeetsTheMark(t *testing.T) {
	rig.Run(t, func(a *rig.Rig) {
		b := a.StartCluster()
		p := a.Topic("t")
		p.Upload("a=1")
		b.Follow()
		b.Partition("t").Delete()
		b.Sleep(70 * time.Minute) // past the hour that a mark stays in any case

		// Some stores would take its conditional write on a missing key.
		rig.Equal(a, "the manifest is marked", p.Manifest().Deleted, true)
		p.Produce("b=2")
		a.MustFail(p.Log().Flush(a.Context()), tiering.ErrUnknownPartition)
		rig.Equal(a, "segments in the manifest", len(p.Manifest().Segments), 0)
	})
}

// bury has the next write of the catalog land, and lose its reply beneath more
// revisions than the catalog remembers the writers of. first makes one of them.
func bury(r *rig.Rig, first func(*catalog.Catalog) error) {
	r.When(rig.On(fakebucket.Put, "catalog").Nth(1), func(ctx context.Context, do func() error) error {
		if err := do(); err != nil {
			return err
		}
		other, err := catalog.Open(ctx, r.Bucket.Client(), uid.ID{})
		if err != nil {
			return err
		}
		defer other.Close()
		err = other.Edit(ctx, first)
		for range 100 {
			err = errors.Join(err, other.Edit(ctx, func(*catalog.Catalog) error { return nil }))
		}
		if err != nil {
			r.T.Error(err)
		}
		return rig.ErrOutage
	})
}

func TestAnEditOfTheCatalogThatMayHaveLandedUndoesNoLaterOne(t *testing.T) {
	rig.Run(t, func(r *rig.Rig) {
		r.Start()
		id := r.Topic("t").ID()
		bury(r, func(c *catalog.Catalog) error { return c.Configure(id, map[string]string{"retention.ms": "-1"}) })
		r.MustFail(r.Store.ConfigureTopic(r.Context(), id, func(configs map[string]string) error {
			configs["retention.ms"] = "1000"
			return nil
		}), objectstore.ErrUndecided)
		rig.Equal(r, "retention.ms", r.Store.Catalog().Topic("t").Configs["retention.ms"], "-1")

		bury(r, func(c *catalog.Catalog) error { return c.Delete(c.Topic("brief").ID, clock.Now()) })
		r.MustFail(r.Store.AddTopic(r.Context(), catalog.NewTopic("brief", 1, 1, nil)), objectstore.ErrUndecided)
		c := r.Store.Catalog()
		rig.Equal(r, "topics and deletions", [2]int{len(c.Topics), len(c.Deleted)}, [2]int{1, 1})
	})
}

func TestAStoppedPartitionCanBeDeleted(t *testing.T) {
	rig.Run(t, func(r *rig.Rig) {
		r.Start()
		p := r.Topic("t")
		p.Upload("a=1")
		prefix := p.Prefix()
		r.Crash()
		r.Flip(prefix+"manifest", 40)
		r.Start()
		p.Delete()
		r.Topic("t").Produce("b=2")
		r.Sleep(2 * time.Hour)
		rig.Equal(r, "keys", len(r.Bucket.Keys(prefix)), 0)
		r.Restore()
		p.Want("0:b=2")
	})
}

func TestABadTopicIsRefusedBeforeAnyWrite(t *testing.T) {
	rig.Run(t, func(r *rig.Rig) {
		r.Start()
		p := r.Topic("t")
		r.Bucket.ResetRequests()
		_, err := r.Store.CreateTopic(r.Context(), "../t", 1, 1, nil)
		r.MustFail(err, catalog.ErrInvalidName)
		_, err = r.Store.CreateTopic(r.Context(), "t", 1, 1, nil)
		r.MustFail(err, catalog.ErrExists)
		_, err = r.Store.CreateTopic(r.Context(), "u", 1, 1, map[string]string{"retention.ms": "soon"})
		r.MustFail(err, topicconfig.ErrInvalid)
		err = r.Store.ConfigureTopic(r.Context(), p.Log().Topic().ID, func(c map[string]string) error {
			c["cleanup.policy"] = "sometimes"
			return nil
		})
		r.MustFail(err, topicconfig.ErrInvalid)
		r.WantRequests(rig.On(fakebucket.Put), 0)
	})
}

func TestPartitionsThatCannotOpenYetKeepTrying(t *testing.T) {
	rig.Run(t, func(r *rig.Rig) {
		r.Start()
		r.Refuse(rig.ForTopics)
		p := r.Topic("t")
		_, err := p.TryLog()
		r.MustFail(err, tiering.ErrUnavailable)
		r.Heal()
		r.Sleep(time.Minute)
		p.Produce("a=1")
		p.Want("0:a=1")
	})
}
