package e2e

import (
	"flag"
	"net/http"
	"os"
	"slices"
	"strconv"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/firnlog/firn/internal/storage/tiering"
	"github.com/firnlog/firn/internal/testkit/firnproc"
	"github.com/firnlog/firn/internal/testkit/must"
	"github.com/firnlog/firn/internal/testkit/peers"
	"github.com/firnlog/firn/internal/testkit/s3proxy"
)

// diskAllowance is for what the budget leaves out: indexes, state files and the
// rounding to blocks.
const diskAllowance = 4 << 20

var seaweedShrink = flag.Int("seaweedfs-shrink", 8, "what the 2 GiB are divided by on SeaweedFS")

func TestTwoGiBPassThroughASmallDiskAndAreCompactedFromTheBucketAlone(t *testing.T) {
	t.Run("MinIO", func(t *testing.T) { passThroughAndCompact(t, newBucket(t), 1) })
	t.Run("SeaweedFS", func(t *testing.T) {
		firnproc.Binary(t)
		server := peers.SeaweedFS(t)
		passThroughAndCompact(t, &bucket{t, server, server.NewBucket(t)}, *seaweedShrink)
	})
}

// passThroughAndCompact runs a scale model, in which every size is divided by shrink.
func passThroughAndCompact(t *testing.T, bucket *bucket, shrink int) {
	shrink = max(shrink, firnproc.Slowdown*firnproc.Slowdown) // the race detector watches every byte of every codec
	volume, diskBudget, objectBytes, liveKeys := int64(2<<30/shrink), 256<<20/shrink, 64<<20/shrink, 25_000/shrink
	b := firnproc.Start(t, bucket.options("local.disk.bytes="+strconv.Itoa(diskBudget), "object.bytes="+strconv.Itoa(objectBytes)))
	// No log is dirtier than 1, so nothing is compacted until it is asked for.
	partitions := createTopic(b, "users", 3, "cleanup.policy=compact", "min.cleanable.dirty.ratio=1")

	peak := watchDisk(t, b)
	w := newWorkload(t, b, kgo.MaxBufferedBytes(16<<20/shrink))
	for w.bytes < volume {
		p := partitions[w.random.IntN(len(partitions))]
		if share := float64(w.bytes) / float64(volume); share > 0.25 && share < 0.65 {
			w.put(p, "once-"+strconv.FormatInt(w.records, 10), 2<<10) // whole segments have nothing to drop
		} else {
			w.churn(p, liveKeys, 2<<10)
		}
	}
	w.settle(partitions)
	b.Stop()
	expectWithinBudget(t, "producing", peak(), int64(diskBudget))

	before := bucket.inspect("users")
	var stored int64
	for _, p := range before {
		stored += p.Bytes()
	}
	if stored < volume*3/4 {
		t.Fatalf("the records shrank to %d MiB", stored>>20)
	}

	must.Pass(t, os.RemoveAll(b.DataDir))
	b.Start()
	must.Pass(t, w.differs(readInAllCodecs(t, w, b), everything))
	b.Stop() // and empty the cache, which could hide a pull

	must.Pass(t, os.RemoveAll(b.DataDir))
	proxy := s3proxy.New(t, bucket.server.Endpoint)
	b.Endpoint = proxy.Endpoint
	b.Start()
	peak = watchDisk(t, b)
	t.Logf("%d records take %d MiB\n%s", w.records, stored>>20, b.Do("", "compact", "users"))
	expectWithinBudget(t, "compacting", peak(), int64(diskBudget))
	expectOnlyChangedSegmentsPulled(t, w.model, before, bucket.inspect("users"), proxy.Requests())

	// The tombstones have a day to live.
	must.Pass(t, w.differs(readInAllCodecs(t, w, b), (*history).live))
	b.Stop()
	bucket.expectNoOrphan("users")
}

func expectWithinBudget(t *testing.T, while string, peak, diskBudget int64) {
	t.Helper()
	t.Logf("while %s, the data directory reached %.1f MiB", while, float64(peak)/(1<<20))
	if peak > diskBudget+diskAllowance {
		t.Errorf("that is over the budget of %d MiB, with %d MiB allowed on top", diskBudget>>20, diskAllowance>>20)
	}
	if peak < diskBudget/16 {
		t.Errorf("that is too little to have seen the files")
	}
}

func readInAllCodecs(t *testing.T, w *workload, b *firnproc.Broker) map[partition][]bool {
	t.Helper()
	counts, total := make([]int, len(codecs)), 0
	present := w.read(t, b, "users", func(r *kgo.Record) {
		counts[r.Attrs.CompressionType()]++
		total++
	})
	if slices.Min(counts) < total/len(codecs)/2 {
		t.Errorf("the records in each codec, which were sent in equal shares, number %v", counts)
	}
	return present
}

// expectOnlyChangedSegmentsPulled lets the model say what each segment had to drop.
func expectOnlyChangedSegmentsPulled(t *testing.T, m *model, before, after []storedPartition, requests []s3proxy.Request) {
	t.Helper()
	gets := map[string]int{}
	for _, r := range requests {
		if r.Method == http.MethodGet {
			gets[r.Key]++
		}
	}
	for i, p := range before {
		var untouched, pulled int
		for _, s := range p.Segments {
			var survivors int64
			for offset := s.Base; offset < s.End; offset++ {
				if m.histories[p.partition].live(offset) {
					survivors++
				}
			}
			n := gets[p.prefix+s.Name]
			kept := slices.ContainsFunc(after[i].Segments, func(other tiering.Segment) bool { return other.Name == s.Name })
			switch whole := survivors == s.End-s.Base; {
			case whole && n == 0 && kept:
				untouched++
			case !whole && !kept && (n > 0) == (survivors > 0):
				pulled += min(n, 1)
			default:
				t.Errorf("%v: segment %s, of whose %d records %d survive, got %d GETs; kept is %v", p.partition, s.Name, s.End-s.Base, survivors, n, kept)
			}
		}
		t.Logf("%v: of %d segments, %d were pulled, and %d had nothing to drop", p.partition, len(p.Segments), pulled, untouched)
		if untouched == 0 || pulled == 0 {
			t.Errorf("%v needs segments of both kinds to show anything", p.partition)
		}
	}
}
