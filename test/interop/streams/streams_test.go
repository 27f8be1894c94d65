package streams

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/firnlog/firn/internal/testkit/must"
	"github.com/firnlog/firn/internal/testkit/peers"
	"github.com/firnlog/firn/test/interop/internal/stage"
)

const (
	partitions = 2
	kills      = 5
	burst      = 10_000 // clicks

	// These have transactions cross segments, and changelogs compact while the application runs.
	segmentBytes      = "65536"
	stateSegmentBytes = "8192"
)

func TestCountsStayExactThroughKillsAndARestoreFromTheBucket(t *testing.T) {
	firn := stage.StartFirn(t, "log.segment.bytes="+segmentBytes, "log.local.retention.bytes=0",
		"offsets.topic.segment.bytes="+stateSegmentBytes, "transaction.state.log.segment.bytes="+stateSegmentBytes)
	clicks := newClicks(t, firn)
	classes, stateDir := compile(t), t.TempDir()
	start := func() *stage.Program {
		return stage.Run(t, "the application", peers.Java(t, []string{classes, peers.Jars(t, "kafka")}, "Counts", firn.Addr, stateDir))
	}

	app := start()
	for range kills {
		clicks.awaitOpenTransaction(app)
		firn.Kill()
		firn.Start()
	}
	clicks.awaitCounted(app)

	// The transaction that this leaves must time out. Its counts, the newest of
	// their keys, must then neither supersede the committed ones nor be restored.
	clicks.awaitOpenTransaction(app)
	app.Kill()
	must.Pass(t, os.RemoveAll(stateDir))
	for _, count := range clicks.counts() {
		firn.AwaitStable(count.changelog())
		firn.Do("", "compact", count.changelog())
	}
	firn.RestartOnEmptyDisk()
	for _, count := range clicks.counts() {
		expectCompacted(t, firn, count)
		firn.ExpectOnlyInBucket(count.changelog())
	}

	clicks.send(burst)
	app = start()
	clicks.awaitCounted(app)
	for _, count := range clicks.counts() {
		if n := restored(t, app, count.store); n != len(count.want) {
			t.Errorf("the store %s was restored from %d records, want one for each of %d keys", count.store, n, len(count.want))
		}
	}
	app.Await(func() error {
		if firn.Offsets((*kadm.Client).ListStartOffsets, repartition).Sum() == 0 {
			return errors.New("the repartition topic has not been trimmed")
		}
		return nil
	})
	app.Stop()
	if left := clicks.uncounted(); left > 0 {
		t.Errorf("%d counts have gone", left)
	}
}

// compile returns the directory of the application's classes.
func compile(t *testing.T) string {
	t.Helper()
	const source = "app/Counts.java"
	_, err := os.Stat(source) // keeps go test from answering out of its cache once it has changed
	must.Pass(t, err)
	dir := t.TempDir()
	if out, err := peers.Javac(t, "-cp", peers.Jars(t, "kafka"), "-d", dir, source).CombinedOutput(); err != nil {
		t.Fatalf("compile %s: %v\n%s", source, err, out)
	}
	return dir
}

// awaitOpenTransaction keeps the application busy until it has committed more
// counts, and has written others that it has yet to commit.
func (c *clicks) awaitOpenTransaction(app *stage.Program) {
	c.t.Helper()
	stable := func() int64 { return c.firn.Offsets((*kadm.Client).ListCommittedOffsets, c.byUser.output).Sum() }
	before := stable()
	c.send(burst)
	app.Await(func() error {
		if stable() > before && c.firn.Unstable(c.byUser.changelog()) > 0 {
			return nil
		}
		c.send(burst / 100)
		return errors.New("the application has no new transaction open")
	})
}

// expectCompacted requires one record for each key, even counting aborted ones.
func expectCompacted(t *testing.T, firn *stage.Firn, c *count) {
	t.Helper()
	var records int
	firn.Scan(c.changelog(), kgo.ReadUncommitted(), func(*kgo.Record) { records++ })
	t.Logf("%s has %d records in %d offsets", c.changelog(), records, firn.Offsets((*kadm.Client).ListEndOffsets, c.changelog()).Sum())
	if records != len(c.want) {
		t.Fatalf("want one for each of %d keys", len(c.want))
	}
}

// restored adds up the first restore of each of a store's partitions. Streams
// does it again if a transaction times out, as one may on a loaded machine.
func restored(t *testing.T, app *stage.Program, store string) (records int) {
	t.Helper()
	seen := map[int]bool{}
	for _, line := range app.Output() {
		if rest, ok := strings.CutPrefix(line, "restored "+store+" "); ok {
			var partition, n int
			_, err := fmt.Sscan(rest, &partition, &n)
			must.Pass(t, err)
			if !seen[partition] {
				seen[partition], records = true, records+n
			}
		}
	}
	return records
}
