package broker

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/firnlog/firn/internal/adminapi"
	"github.com/firnlog/firn/internal/erasure"
	"github.com/firnlog/firn/internal/testkit/fakebucket"
	"github.com/firnlog/firn/internal/vfs/memfs"
)

func (b *testBroker) listPartitions(query string) adminapi.Partitions {
	b.t.Helper()
	return adminAnswer[adminapi.Partitions](b, http.MethodGet, adminapi.PartitionsPath+"?"+query, "")
}

func (b *testBroker) overview() adminapi.Overview {
	b.t.Helper()
	return adminAnswer[adminapi.Overview](b, http.MethodGet, adminapi.OverviewPath, "")
}

func (b *testBroker) awaitProblem(summary string, count int) (found adminapi.Problem) {
	b.t.Helper()
	eventually(b.t, summary, func() bool {
		return slices.ContainsFunc(b.overview().Problems, func(p adminapi.Problem) bool { found = p; return p.Summary == summary && p.Count == count })
	})
	expectEqual(b.t, "it says what to do", found.Advice != "", true)
	return found
}

func refuseSegments(bucket *fakebucket.Bucket) {
	bucket.Intercept(func(_ context.Context, r fakebucket.Request, do func() error) error {
		if r.Op == fakebucket.Put && strings.HasSuffix(r.Key, ".seg") {
			return errors.New("no room for segments")
		}
		return do()
	})
}

func TestAPartitionsStatusFollowsItsRecordsFromTheHeadToCompaction(t *testing.T) {
	b, _, _ := startFaulty(t)
	b.create("t", 1, "cleanup.policy=compact", "min.cleanable.dirty.ratio=1")
	batch := batchOf("a", "a", "b")
	size := int64(len(batch))
	expect := func(when string, offsets adminapi.Offsets, bytes adminapi.Bytes, due bool, pieces ...adminapi.Piece) {
		t.Helper()
		p := b.listPartitions("topic=t").Partitions[0]
		expectEqual(t, when, []any{*p.Offsets, p.Bytes, p.Deadline != 0, p.Pieces}, []any{offsets, bytes, due, pieces})
		expectEqual(t, "the total "+when, b.overview().Total, adminapi.Tally{Partitions: 1, Compacted: 1, Bytes: bytes, Deadline: p.Deadline})
	}
	expect("at first", adminapi.Offsets{}, adminapi.Bytes{}, false)

	b.produce("t", 0, batch)
	expect("in the head", adminapi.Offsets{End: 3}, adminapi.Bytes{LocalOnly: size}, true,
		adminapi.Piece{State: adminapi.Head, Local: true, End: 3, Records: 3, Bytes: size, Segments: 1})

	eventsIn(t, send(t, http.MethodPost, b.AdminAddr(), adminapi.CompactPath("t"))())
	small := b.status("t").Total.Bytes.BucketOnly
	expectEqual(t, "it has shrunk", small > 0 && small < size, true)
	compacted := adminapi.Piece{State: adminapi.Compacted, End: 3, Records: 2, Bytes: small, Segments: 1}
	expect("once compacted", adminapi.Offsets{LocalStart: 3, Uploaded: 3, End: 3}, adminapi.Bytes{BucketOnly: small}, false, compacted)

	b.produce("t", 0, batch)
	b.uploadHead("t")
	b.produce("t", 0, batch)
	expect("in all three places", adminapi.Offsets{LocalStart: 3, Uploaded: 6, End: 9}, adminapi.Bytes{BucketOnly: small, Both: size, LocalOnly: size}, true, compacted,
		adminapi.Piece{State: adminapi.Dirty, Local: true, Base: 3, End: 6, Records: 3, Bytes: size, Segments: 1},
		adminapi.Piece{State: adminapi.Head, Local: true, Base: 6, End: 9, Records: 3, Bytes: size, Segments: 1})
}

func TestTheListsAreWindowsAndCostTheBucketNothing(t *testing.T) {
	b, _, bucket := startFaulty(t)
	b.create("Many", 120)
	b.create("few", 2)
	b.commit("g", "few", 0)
	names := func(query string) (names []string) {
		list := b.listPartitions(query)
		for _, p := range list.Partitions {
			names = append(names, fmt.Sprint(p.Topic, "-", p.Partition))
		}
		return append(names, fmt.Sprint("of ", list.Total))
	}
	internal := int(b.store.Catalog().Topic(offsetsTopic).Partitions)
	bucket.ResetRequests()
	expectEqual(t, "a first page", len(b.listPartitions("").Partitions), adminapi.DefaultRows)
	expectEqual(t, "across topics", names("skip=119&limit=4"), []string{"Many-119", "few-0", "few-1", offsetsTopic + "-0", fmt.Sprint("of ", 122+internal)})
	expectEqual(t, "a match", names("match=+mANY-11+&skip=9"), []string{"Many-118", "Many-119", "of 11"})
	expectEqual(t, "past the end", names("topic=few&skip=2"), []string{"of 2"})
	topics := adminAnswer[adminapi.Topics](b, http.MethodGet, adminapi.TopicsPath+"?match=an", "")
	expectEqual(t, "topics", topics.Topics, []adminapi.TopicStatus{{Name: "Many", ReplicationFactor: 1, Durability: adminapi.OnDisk, Tally: adminapi.Tally{Partitions: 120}}})
	expectEqual(t, "the status", []int{len(b.status("").Partitions), b.overview().Total.Partitions, b.listGroups("").Total}, []int{122 + internal, 122 + internal, 1})
	// The broker's own record is read by a timer.
	asked := slices.DeleteFunc(bucket.Requests(), func(r fakebucket.Request) bool { return strings.HasPrefix(r.Key, "brokers/") })
	expectEqual(t, "requests", len(asked), 0)
}

func TestFailingUploadsAreOneProblemAndThenFillTheDiskBudget(t *testing.T) {
	b, _, bucket := startFaulty(t, "local.disk.bytes=16MiB")
	b.create("t", 8, "segment.ms=1")
	refuseSegments(bucket)
	defer bucket.Intercept(nil)
	for number := range int32(7) {
		b.produce("t", number, batchOf("x"))
	}
	p := b.awaitProblem("Uploads fail", 7)
	expectEqual(t, "the problem", []any{p.Kind, p.Node, p.Places}, []any{"upload", int32(1), []string{"t-0", "t-1", "t-2", "t-3", "t-4"}})
	expectMention(t, p.Detail, "no room for segments")
	expectEqual(t, "blocked partitions", b.status("t").Topics[0].Blocked, 7)
	expectEqual(t, "problems", len(b.overview().Problems), 1)

	for disk := b.overview().Brokers[0].Disk; disk.Used < disk.Budget*92/100; disk = b.overview().Brokers[0].Disk {
		b.produce("t", 0, batchOf(strings.Repeat("x", 200<<10)))
	}
	b.awaitProblem("The disk budget is nearly used", 0)
	bucket.Intercept(nil)
	eventually(t, "nothing is blocked", func() bool { return len(b.overview().Problems) == 0 })
}

func TestAnOpenTransactionIsNamedForTheDeadlineAndTheErasureThatItHoldsUp(t *testing.T) {
	b, _, _ := startFaulty(t)
	b.create("t", 1, "cleanup.policy=compact", "max.compaction.lag.ms=100")
	b.create("other", 1)
	w := b.writer("w").write("t", "secret=1")
	late := b.awaitProblem("Compaction is past its deadline", 1)
	expectEqual(t, "the problem", []any{late.Kind, late.Places}, []any{"transaction", []string{"t-0"}})
	id := b.eraseSecret()
	expectMention(t, b.awaitProblem("An erasure is blocked", 1).Detail, "transaction")
	expectEqual(t, "pending erasures", b.overview().PendingErasures, 1)
	expectEqual(t, "those of each topic", []int{b.status("t").PendingErasures, b.status("other").PendingErasures}, []int{1, 0})
	expectEqual(t, "another topic's problems", b.status("other").Problems, []adminapi.Problem{})

	w.commit()
	receipt := b.awaitReceipt(id, receiptDone)
	eventually(t, "nothing is blocked", func() bool { return len(b.overview().Problems) == 0 })
	expectEqual(t, "summaries", adminAnswer[adminapi.ErasureSummaries](b, http.MethodGet, adminapi.SummariesPath, "").Erasures, []adminapi.ErasureSummary{{
		ID: id, State: erasure.Done, RequestedAt: receipt.RequestedAt, RequestedBy: "User:ANONYMOUS", DoneAt: receipt.DoneAt,
		Topics: []string{"t"}, TopicCount: 1, Partitions: 1, Gone: 1, Matches: 1,
	}})
}

func TestTheStatusNamesARefusedDeleteThatHoldsUpADeadline(t *testing.T) {
	b, _, bucket := startFaulty(t)
	b.create("t", 1, "cleanup.policy=compact", "max.compaction.lag.ms=100")
	bucket.Intercept(func(_ context.Context, r fakebucket.Request, do func() error) error {
		if r.Op == fakebucket.Delete {
			return errors.New("the object is locked")
		}
		return do()
	})
	defer bucket.Intercept(nil)
	b.produce("t", 0, batchOf("a", "a"))

	// On a slow machine it is late for no cause at first.
	var late adminapi.Problem
	eventually(t, "the delete is blamed", func() bool {
		late = b.awaitProblem("Compaction is past its deadline", 1)
		return late.Kind == "sweep"
	})
	expectEqual(t, "places", late.Places, []string{"t-0"})
	expectMention(t, late.Detail, "the object is locked")
}

func TestTheStatusAnswersThroughABucketOutageAndNamesIt(t *testing.T) {
	b, _, bucket := startFaulty(t)
	b.create("t", 2)
	bucket.Intercept(func(context.Context, fakebucket.Request, func() error) error {
		return errors.New("no route to the bucket")
	})
	defer bucket.Intercept(nil)
	expectMention(t, b.awaitProblem("The bucket cannot be reached", 2).Detail, "no route to the bucket")
	expectMention(t, b.listPartitions("").Partitions[1].Blocked, "bucket: ")
}

func TestAnErasureThatCannotDeleteItsKeysIsAProblemOfNoPartition(t *testing.T) {
	b, _, bucket := startFaulty(t)
	b.create("t", 1)
	b.produce("t", 0, batchOf("secret"))
	bucket.Intercept(func(_ context.Context, r fakebucket.Request, do func() error) error {
		if r.Op == fakebucket.Delete && strings.HasSuffix(r.Key, erasure.SelectorsSuffix) {
			return errors.New("deleting is denied")
		}
		return do()
	})
	defer bucket.Intercept(nil)
	id := b.eraseSecret()
	p := b.awaitProblem("An erasure is blocked", 1)
	expectEqual(t, "the problem", []any{p.Kind, p.Places}, []any{"selectors", []string{id}})
}

func refuseDeletes(bucket *fakebucket.Bucket, prefix string) {
	bucket.Intercept(func(_ context.Context, r fakebucket.Request, do func() error) error {
		if r.Op == fakebucket.Delete && strings.HasPrefix(r.Key, prefix) {
			return errors.New("deleting is denied")
		}
		return do()
	})
}

func TestADeletedTopicThatStaysInTheBucketIsAProblemOfNoOtherTopic(t *testing.T) {
	b, _, bucket := startFaulty(t)
	b.create("gone", 1)
	b.create("other", 1)
	b.produce("gone", 0, batchOf("x"))
	b.uploadHead("gone")
	refuseDeletes(bucket, "topics/")
	defer bucket.Intercept(nil)
	b.delete("gone")
	p := b.awaitProblem("A deleted topic's objects cannot be deleted", 0)
	expectMention(t, p.Detail, "deleting is denied")
	expectEqual(t, "the status", b.status("").Problems, []adminapi.Problem{p})
	expectEqual(t, "another topic's problems", b.status("other").Problems, []adminapi.Problem{})
	bucket.Intercept(nil)
	eventually(t, "nothing is blocked", func() bool { return len(b.overview().Problems) == 0 })
}

func TestABrokerWithoutPartitionsNamesABucketOutageToo(t *testing.T) {
	b, _, bucket := startFaulty(t)
	bucket.Intercept(func(context.Context, fakebucket.Request, func() error) error {
		return errors.New("no route to the bucket")
	})
	defer bucket.Intercept(nil)
	expectMention(t, b.awaitProblem("The bucket cannot be reached", 0).Detail, "no route to the bucket")
}

func refuseReads(bucket *fakebucket.Bucket) {
	bucket.Intercept(func(_ context.Context, r fakebucket.Request, do func() error) error {
		if r.Op == fakebucket.ReadAt {
			return errors.New("reading is denied")
		}
		return do()
	})
}

func TestACompactionThatFailsIsNamedWithItsError(t *testing.T) {
	b, _, bucket := startFaulty(t)
	b.create("t", 1, "cleanup.policy=compact", "min.cleanable.dirty.ratio=0")
	b.produce("t", 0, batchOf("a", "a", "b"))
	eventsIn(t, send(t, http.MethodPost, b.AdminAddr(), adminapi.CompactPath("t"))()) // which leaves no local copy
	refuseReads(bucket)
	defer bucket.Intercept(nil)
	b.produce("t", 0, batchOf("a", "a", "b"))
	b.uploadHead("t")
	p := b.awaitProblem("Compaction fails", 1)
	expectEqual(t, "the problem", []any{p.Kind, p.Places}, []any{"compaction", []string{"t-0"}})
	expectMention(t, b.status("t").Partitions[0].Blocked, "compaction: ", "reading is denied")
	bucket.Intercept(nil)
	eventually(t, "nothing is blocked", func() bool { return len(b.overview().Problems) == 0 })
}

func TestGroupsThatCannotBeLoadedAreAProblem(t *testing.T) {
	b, _, bucket := startFaulty(t, oneCoordinator)
	b.create("t", 1)
	b.commit("g", "t", 0)
	expectEqual(t, "error", b.Close(patient(t)), nil)
	refuseReads(bucket)
	defer bucket.Intercept(nil)
	c := b.config
	c.fs = memfs.New()
	b = startWith(t, c)
	p := b.awaitProblem("Groups or transactions cannot be loaded or stored", 1)
	expectEqual(t, "where", p.Places, []string{offsetsTopic + "-0"})
	expectMention(t, p.Detail, "reading is denied")
	bucket.Intercept(nil)
	eventually(t, "nothing is blocked", func() bool { return len(b.overview().Problems) == 0 })
}

func TestAHangingTransactionIsAProblemOfItsTopic(t *testing.T) {
	b, _, _ := startFaulty(t, oneTransactor)
	b.create("t", 1)
	w := b.writer("w").write("t", "k=1")
	expectEqual(t, "while it is young", b.status("t").Problems, []adminapi.Problem{})
	b.settings.Transactions.MaxTimeoutMs = -2 * int32(hangingMargin.Milliseconds()) // instead of waiting
	expectEqual(t, "where", b.awaitProblem("A transaction hangs", 1).Places, []string{"t-0"})
	expectMention(t, b.status("t").Partitions[0].Blocked, "hanging: ")
	w.commit()
	eventually(t, "nothing is blocked", func() bool { return len(b.overview().Problems) == 0 })
}

func TestLosingEtcdIsAProblemUntilItIsBack(t *testing.T) {
	c := startCluster(t, 1, shortLease)
	b := c.nodes[1]
	c.etcd.Stop()
	expectEqual(t, "its kind", b.awaitProblem("etcd cannot be reached", 0).Kind, "etcd")
	expectMention(t, get(t, b.AdminAddr(), "/metrics").body, "\nfirn_cluster_etcd_unreachable 1\n")
	c.etcd.Start()
	eventually(t, "nothing is blocked", func() bool { return len(b.overview().Problems) == 0 })
}
