package tiering_test

import (
	"testing"
	"time"

	"github.com/firnlog/firn/internal/testkit/rig"
	"github.com/firnlog/firn/tiering"
)

func TestAJournaledRecordSurvivesItsDisk(t *testing.T) {
	rig.Run(t, func(r *rig.Rig) {
		r.Start()
		r.JournaledTopic("t").Upload("a=1")
		r.Partition("t").Produce("b=2")
		r.Crash()

		heir := r.Peer()
		heir.Config.TakeOver = true
		heir.Start()
		heir.Partition("t").Produce("c=3")
		heir.Partition("t").Want("0:a=1", "1:b=2", "2:c=3")
		heir.Restore()
		heir.Partition("t").WantTidy()
		rig.Equal(r, "journal objects, of which the seal stays", len(r.Bucket.Keys("journal/")), 1)
	})
}

func TestAPeerTakesAJournaledPartitionOnlyOnceItsOwnerIsDrained(t *testing.T) {
	rig.Run(t, func(a *rig.Rig) {
		b := a.Peer().Join(2)
		a.Join(1).Start()
		b.Start()
		a.JournaledTopic("t").Produce("a=1")
		dead := a.Store.Self()
		a.Crash()

		b.Follow()
		p := b.Partition("t")
		p.Assign(2)
		b.Sleep(time.Minute)
		_, err := p.TryLog()
		b.MustFail(err, tiering.ErrUnavailable, "node 1 has not released it")
		b.Must(b.Store.Recover(b.Context(), dead))
		b.Follow()
		p.Want("0:a=1")

		a.Start()
		p.Assign(1)
		a.Follow()
		a.Partition("t").Produce("b=2")
		a.Partition("t").Want("0:a=1", "1:b=2")
	})
}
