package tiering_test

import (
	"path"
	"testing"

	"github.com/firnlog/firn/internal/storage/tiering"
	"github.com/firnlog/firn/internal/testkit/rig"
	"github.com/firnlog/firn/internal/vfs"
	"github.com/firnlog/firn/internal/vfs/memfs"
)

func TestAMissingBrokerRecordLosesNoHead(t *testing.T) {
	rig.Run(t, func(r *rig.Rig) {
		r.Start()
		p := r.Topic("t")
		p.Produce("a=1")
		r.Crash()
		r.Bucket.Remove("brokers/1")
		r.MustFail(r.Peer().TryStart(), nil, "no record of its last broker")
		r.Config.TakeOver = true
		r.Start()
		p.Want("0:a=1")
	})
}

// damageState cuts short the file that says whose a head is.
func damageState(r *rig.Rig, head string) (mend func()) {
	state := path.Join("/data", head, "state")
	good, err := vfs.ReadFile(r.Disk, state, 1<<20)
	r.Must(err)
	r.Must(vfs.ReplaceFile(r.Disk, state, good[:len(good)-1]))
	return func() { r.Must(vfs.ReplaceFile(r.Disk, state, good)) }
}

func TestAHeadThatCannotSayWhoseItIsIsKept(t *testing.T) {
	rig.Run(t, func(r *rig.Rig) {
		r.Start()
		p := r.Topic("t")
		p.Produce("a=1")
		r.Crash()
		mend := damageState(r, "t-0")

		r.Start()
		_, err := p.TryLog()
		r.MustFail(err, tiering.ErrStopped)
		r.MustFail(r.TryStop(), nil, "t-0 is on the disk")
		mend()
		r.Start()
		p.Want("0:a=1")
	})
}

func copyTree(r *rig.Rig, from, to vfs.FS, dir string) {
	r.Must(vfs.MkdirAll(to, dir))
	entries, err := from.ReadDir(dir)
	r.Must(err)
	for _, e := range entries {
		if name := path.Join(dir, e.Name()); e.IsDir() {
			copyTree(r, from, to, name)
		} else {
			data, err := vfs.ReadFile(from, name, 1<<20)
			r.Must(err)
			r.Must(vfs.ReplaceFile(to, name, data))
		}
	}
}

func TestAnOldCopyOfTheDataDirectoryCountsAsAnotherDisk(t *testing.T) {
	rig.Run(t, func(r *rig.Rig) {
		r.Start()
		p := r.Topic("t")
		p.Produce("a=1")
		backup := memfs.New()
		copyTree(r, r.Disk, backup, "/data")
		r.Crash()
		r.Start()
		p.Produce("b=2")
		r.Crash()

		restored := r.Peer()
		restored.Disk = backup
		restored.MustFail(restored.TryStart(), nil, "--take-over")
		r.Start()
		r.Stop()
		restored.Start()
		rig.Equal(r, "bytes on the disk", restored.Partition("t").Log().LocalBytes(), 0)
		restored.Partition("t").Want("0:a=1", "1:b=2")
	})
}

func TestWithoutAReadableCatalogTheStartStopsAndNothingIsDeleted(t *testing.T) {
	rig.Run(t, func(r *rig.Rig) {
		r.Start()
		p := r.Topic("t")
		p.Upload("a=1")
		p.Produce("b=2")
		r.Crash()
		good := r.Bucket.Object("catalog")

		r.Flip("catalog", 30)
		r.MustFail(r.TryStart(), nil, "catalog")
		r.Bucket.Remove("catalog")
		r.MustFail(r.TryStart(), nil, "no catalog")
		r.MustFail(r.Peer().TryStart(), nil, "no catalog")

		r.Bucket.SetObject("catalog", good)
		r.Start()
		p.Want("0:a=1", "1:b=2")
	})
}

func TestAManifestOlderThanTheHeadStopsThePartition(t *testing.T) {
	rig.Run(t, func(r *rig.Rig) {
		r.Start()
		p := r.Topic("t")
		key := p.Prefix() + "manifest"
		old := r.Bucket.Object(key)
		r.Stop()
		r.Start()
		p.Upload("a=1")
		r.Crash()
		r.Bucket.SetObject(key, old)
		r.Start()
		_, err := p.TryLog()
		r.MustFail(err, tiering.ErrStopped, "backup")
		r.WantRequests(deletes, 0)
	})
}

func TestAnOlderCatalogStopsTheStartAndCostsNoHead(t *testing.T) {
	rig.Run(t, func(r *rig.Rig) {
		r.Start()
		older := r.Bucket.Object("catalog")
		p := r.Topic("t")
		p.Produce("a=1")
		r.Crash()
		latest := r.Bucket.Object("catalog")
		r.Bucket.SetObject("catalog", older)
		r.MustFail(r.TryStart(), nil, "t-0", "latest catalog")
		r.Bucket.SetObject("catalog", latest)
		r.Start()
		p.Want("0:a=1")
	})
}
