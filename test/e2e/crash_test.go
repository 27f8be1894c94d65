package e2e

import (
	"context"
	"math/rand/v2"
	"os"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/firnlog/firn/internal/testkit/firnproc"
	"github.com/firnlog/firn/internal/testkit/must"
)

const (
	kills = 50
	// A broker is killed this long at most after it was launched, or was ready.
	longestStart = 100 * time.Millisecond
	longestRun   = 600 * time.Millisecond
)

// The work that the kills must fall among.
var crashWork = []string{
	"firn_tiering_uploaded_bytes_total", "firn_compaction_written_bytes_total",
	"firn_compaction_removed_total", "firn_tiering_deleted_total",
}

func TestKilledAtRandomMomentsItLosesNoRecordAndRevivesNoKey(t *testing.T) {
	bucket := newBucket(t)
	b := firnproc.Start(t, bucket.options("local.disk.bytes=4MiB", "object.bytes=128KiB", "log.segment.bytes=200000", "upload.max.lag.ms=200"))
	state := createTopic(b, "state", 2, "cleanup.policy=compact", "delete.retention.ms=100", "min.cleanable.dirty.ratio=0.05")
	ledger := createTopic(b, "ledger", 1) // where compaction cannot hide a loss
	partitions := slices.Concat(state, ledger)

	w := newWorkload(t, b, kgo.MaxBufferedRecords(200), kgo.ProducerBatchMaxBytes(8<<10), kgo.ProducerLinger(time.Millisecond))
	next := func() {
		p := state[w.random.IntN(len(state))]
		switch n := w.random.IntN(16); {
		case n == 0:
			w.churn(ledger[0], 1000, 100)
		case n < 3: // a key that is deleted stays so for long enough to be missed
			w.churn(p, 4000, 100)
		default:
			w.churn(p, 200, 400)
		}
	}
	witness := &witness{workload: w, gone: map[partition]map[int64]bool{}}
	w.settle(partitions)

	moments := rand.New(rand.NewPCG(*seed, 1))
	within := func(d time.Duration) time.Duration { return time.Duration(moments.Int64N(int64(d))) }
	runsWith, interrupted := map[string]int{}, 0
	pause := repeat(t, next)
	for kill := range kills {
		// Most runs begin with the clients' retries and the last run's litter.
		if kill%4 == 3 {
			pause()
			w.settle(partitions)
			must.Pass(t, w.differs(w.read(t, b, "ledger", nil), everything))
			witness.check(b)
			pause = repeat(t, next)
		}
		time.Sleep(within(longestRun))
		metrics := b.Metrics()
		b.Kill()
		for _, name := range crashWork {
			if metrics.Sum(name) > 0 {
				runsWith[name]++
			}
		}
		if len(bucket.audit("state", "ledger")) > 0 {
			interrupted++
		}
		if kill%5 == 4 { // and once more, in recovery
			b.Launch()
			time.Sleep(within(longestStart))
			b.Kill()
		}
		b.Start()
	}
	pause()
	w.settle(partitions)
	witness.check(b)

	t.Logf("%d records, %d MiB; %d tombstones had expired; %d kills left objects that no manifest named; runs with each kind of work: %v",
		w.records, w.bytes>>20, witness.expired, interrupted, runsWith)
	for _, name := range crashWork {
		if runsWith[name] < kills/10 {
			t.Errorf("%s rose before only %d of the kills", name, runsWith[name])
		}
	}
	if interrupted < kills/10 || witness.expired == 0 {
		t.Error("the kills did not fall among uploads, swaps, deletions and expiry")
	}

	b.Do("", "compact", "state")
	firnproc.Eventually(t, func() error { return w.differs(w.read(t, b, "state", nil), liveValues) })
	b.Stop()

	must.Pass(t, os.RemoveAll(b.DataDir))
	b.Start()
	must.Pass(t, w.differs(w.read(t, b, "state", nil), liveValues))
	must.Pass(t, w.differs(w.read(t, b, "ledger", nil), everything))
	b.Stop()
	bucket.expectNoOrphan("state", "ledger")
}

// repeat calls f over and over, until the function that it returns is called.
func repeat(t *testing.T, f func()) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() {
		for ctx.Err() == nil {
			f()
		}
	})
	t.Cleanup(running.Wait)
	return func() { cancel(); running.Wait() }
}

// A witness reads the compacted topic while the compactor works on it, and
// remembers what it has found gone.
type witness struct {
	*workload
	gone    map[partition]map[int64]bool // records that can never be read again
	expired int                          // tombstones
}

// check requires the last value of each key, and nothing that was gone before.
//
// One read may rightly meet a value and miss its tombstone, if both go while it
// is between them. The value is gone by then, so a second read must not find it.
func (w *witness) check(b *firnproc.Broker) {
	w.t.Helper()
	for range 2 {
		for p, present := range w.read(w.t, b, "state", nil) {
			w.checkPartition(p, present)
		}
	}
}

func (w *witness) checkPartition(p partition, present []bool) {
	w.t.Helper()
	if w.gone[p] == nil {
		w.gone[p] = map[int64]bool{}
	}
	h, gone, deleted := w.histories[p], w.gone[p], map[string]bool{}
	for i, e := range slices.Backward(h.records) {
		offset := int64(i)
		switch {
		case present[i] && gone[offset]:
			w.t.Fatalf("%v revived offset %d, of key %s, whose last record is at %d", p, offset, e.key, h.latest[e.key])
		case present[i]:
			gone[offset] = deleted[e.key]
			continue
		case gone[offset]:
			continue
		case liveValues(h, offset):
			w.t.Fatalf("%v lost offset %d, the last value of key %s", p, offset, e.key)
		case h.live(offset):
			deleted[e.key] = true
			w.expired++
		}
		gone[offset] = true
	}
}
