package broker

import (
	"cmp"
	"net/http"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firnlog/firn/internal/adminapi"
	"github.com/firnlog/firn/internal/record"
	"github.com/firnlog/firn/internal/testkit/fakebucket"
	"github.com/firnlog/firn/internal/vfs/memfs"
)

// Where a stage keeps what has been written, once it settles.
const onDisk, inBucket, compacted = "on disk", "in the bucket only", "after compaction"

var tiers = []string{onDisk, inBucket, compacted}

// A stage is a broker with the topic "t", and writers that follow it through restarts.
type stage struct {
	*testBroker
	t       *testing.T
	tier    string
	bucket  *fakebucket.Bucket
	writers []*writer
}

func newStage(t *testing.T, settings ...string) *stage {
	b, _, bucket := startFaulty(t, append(settings, noDelay, oneCoordinator, oneTransactor)...)
	b.create("t", 1)
	return &stage{testBroker: b, t: t, tier: onDisk, bucket: bucket}
}

func inEachTier(t *testing.T, scenario func(*testing.T, *stage)) {
	for _, tier := range tiers {
		t.Run(tier, func(t *testing.T) {
			s := newStage(t)
			s.tier = tier
			scenario(t, s)
		})
	}
}

func (s *stage) disk() *memfs.FS { return s.config.fs.(*memfs.FS) }

func (s *stage) writer(name string) *writer {
	s.t.Helper()
	s.writers = append(s.writers, s.client.writer(name))
	return s.writers[len(s.writers)-1]
}

// settle restarts the broker, with every log in the stage's tier.
func (s *stage) settle() {
	s.t.Helper()
	if s.tier == onDisk {
		s.become(s.powerCut())
		return
	}
	if s.tier == compacted {
		expectCode(s.t, s.alter(alterRequest("t", set("cleanup.policy", "compact"), set("delete.retention.ms", "0"))), nil)
		for _, topic := range s.topicNames() {
			eventsIn(s.t, send(s.t, http.MethodPost, s.AdminAddr(), adminapi.CompactPath(topic))())
		}
	}
	s.conn.Close() // or the stop would wait for it
	s.become(s.restartCold())
}

func (s *stage) become(b *testBroker) {
	s.testBroker = b
	for _, w := range s.writers {
		w.client = b.client
	}
}

// expectVisible checks what a read_committed consumer gets from "t", in large
// fetches and a batch at a time.
func (s *stage) expectVisible(want ...string) {
	s.t.Helper()
	expectEqual(s.t, "records", s.readCommitted("t", 1<<20), want)
	expectEqual(s.t, "records, read slowly", s.readCommitted("t", 1), want)
}

func committedFetch(topic string) *kmsg.FetchRequest {
	req := fetchRequest(topic, 0)
	req.IsolationLevel = readCommitted
	return req
}

// readCommitted reads partition 0 up to its last stable offset.
func (c *client) readCommitted(topic string, maxBytes int32) (pairs []string) {
	c.t.Helper()
	req, end := waiting(committedFetch(topic)), c.stableOffset(topic, latest)
	asked := &req.Topics[0].Partitions[0]
	for asked.PartitionMaxBytes = maxBytes; asked.FetchOffset < end; {
		result := c.fetch(req)[0]
		pairs = append(pairs, committedIn(c.t, result)...)
		batches := batchesIn(c.t, result)
		asked.FetchOffset = batches[len(batches)-1].NextOffset()
	}
	return pairs
}

// committedIn drops aborted records as consumers do, and returns the rest as
// KEY=VALUE. It also checks that the list of aborts fits the batches.
func committedIn(t testing.TB, p kmsg.FetchResponseTopicPartition) (pairs []string) {
	t.Helper()
	type abort = kmsg.FetchResponseTopicPartitionAbortedTransaction
	aborts, aborting := p.AbortedTransactions, map[int64]bool{}
	expectEqual(t, "aborts are sorted", slices.IsSortedFunc(aborts, func(a, b abort) int { return cmp.Compare(a.FirstOffset, b.FirstOffset) }), true)
	for _, b := range batchesIn(t, p) {
		expectEqual(t, "a batch is stable", b.NextOffset() <= p.LastStableOffset, true)
		for ; len(aborts) > 0 && aborts[0].FirstOffset < b.NextOffset(); aborts = aborts[1:] {
			aborting[aborts[0].ProducerID] = true
		}
		if b.Control() {
			marker, err := b.Marker()
			expectEqual(t, "error", err, nil)
			aborting[b.ProducerID()] = aborting[b.ProducerID()] && marker.Commit
		} else if !b.Transactional() || !aborting[b.ProducerID()] {
			expectEqual(t, "error", b.Each(func(r record.Record) bool { pairs = append(pairs, string(r.Key)+"="+string(r.Value)); return true }), nil)
		}
	}
	expectEqual(t, "aborts that begin past the batches", len(aborts), 0)
	return pairs
}

// markersIn returns "commit" or "abort" for each marker of partition 0.
func (c *client) markersIn(topic string) (markers []string) {
	c.t.Helper()
	req, end := waiting(fetchRequest(topic, 0)), c.offset(topic, latest)
	for from := &req.Topics[0].Partitions[0].FetchOffset; *from < end; {
		for _, b := range batchesIn(c.t, c.fetch(req)[0]) {
			*from = b.NextOffset()
			if marker, err := b.Marker(); err == nil {
				markers = append(markers, map[bool]string{true: "commit", false: "abort"}[marker.Commit])
			}
		}
	}
	return markers
}

// unstableOffset is what a consumer sees that does not wait for transactions.
func (c *client) unstableOffset(group, topic string) int64 {
	c.t.Helper()
	req := committedRequest(group, topic)
	req.RequireStable = false
	return c.fetchOffset(req).Offset
}
