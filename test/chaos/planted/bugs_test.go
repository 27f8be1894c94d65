package planted

import "github.com/firnlog/firn/test/chaos/internal/history"

var bugs = []bug{
	// The head.
	{
		"a skipped fsync",
		[]edit{{"internal/storage/localstore/commit.go", "err := log.Sync()", "var err error"}},
		simulation,
	},
	{
		"a failed fsync that is ignored",
		[]edit{{"internal/storage/localstore/commit.go", "err := log.Sync()", "_, err := log.Sync(), error(nil)"}},
		scenario("internal/storage/localstore", "TestAFailedSyncAcknowledgesNothingUntilTheHeadIsCutBack"),
	},
	{
		"an eviction before the upload",
		[]edit{{"internal/storage/tiering/evict.go", "if !s.Closed || s.End > m.End {", "if !s.Closed {"}},
		processes(1, "S3", history.Lost, history.LostLatest, history.Stuck),
	},

	// Producers.
	{
		"a batch that is sent again is stored again",
		[]edit{{"internal/storage/tiering/internal/producers/producers.go", "return old, true, nil", "return old, false, nil"}},
		processes(1, "answers lost", history.Doubled),
	},
	{
		"a drain that forgets the producers",
		[]edit{{"internal/storage/tiering/drain.go", "state := p.state.Snapshot(p.next)", "var state producers.Snapshot"}},
		processes(3, "kill -9$", history.Doubled, history.AbortedRead),
	},

	// The journal.
	{
		"an answer before the journal has the batch",
		[]edit{{"internal/storage/tiering/append.go", "if !l.journaled {\n\t\treturn Appended{commit: commit}", "if true {\n\t\treturn Appended{commit: commit}"}},
		processes(3, "kill -9$", history.Lost, history.LostLatest, history.Forked),
	},
	{
		"an answer before the earlier journal objects are stored",
		[]edit{{"internal/storage/tiering/journal_stream.go", "f.landed = true\n", "f.landed = true\nfor _, part := range f.parts {\npart.log.secure(part.end)\n}\n"}},
		scenario("internal/storage/tiering", "TestAnObjectCountsOnlyOnceAllBeforeItAreStored"),
	},
	{
		"a missing seal",
		[]edit{{"internal/storage/tiering/recovery.go", "sealed, err := r.trySeal(ctx, number)", "sealed, err := true, error(nil)"}},
		processes(3, "pause|cut off from etcd", history.Lost, history.LostLatest, history.Forked),
	},
	{
		"a drain that stops one object short",
		[]edit{{"internal/storage/tiering/recovery.go", "number < *j.Seal;", "number < *j.Seal-1;"}},
		processes(3, "kill -9$", history.Lost, history.LostLatest, history.Forked),
	},

	// The bucket.
	{
		"a delete before the commit",
		[]edit{{"internal/storage/tiering/tail.go", "progress func(*Compaction)) error {\n", `progress func(*Compaction)) error {
			for i := 0; r != nil && i < len(r.inputs); i++ {
				_ = t.log.deleteObjects(ctx, r.inputs[i].objects())
			}
		`}},
		processesThatLog("the manifest names it, but", 1, "kill -9$|S3 errors", history.Stuck),
	},
	{
		"a sweeper that takes uploads for orphans",
		[]edit{{"internal/storage/tiering/sweeper.go", "return maps.Clone(s.inFlight)", "return maps.Clone(map[string]struct{}{})"}},
		simulation,
	},
	{
		"a trim that stops one record short",
		[]edit{{"internal/storage/tiering/retention.go", "l.trim(ctx, offset, nil)", "l.trim(ctx, offset-1, nil)"}},
		processes(1, "connections reset", history.Untrimmed),
	},

	// Compaction.
	{
		"an early tombstone expiry",
		[]edit{{"internal/storage/compaction/tombstones.go", "clock.Add(checkpoint.Time, c.DeleteRetentionMs) > now", "checkpoint.Time > now"}},
		processes(1, "connections reset", history.EarlyTombstone, history.Revived),
	},
	{
		"the older value of a key is kept",
		[]edit{{"internal/storage/compaction/latest.go", "e.Offset() > held.Offset()", "e.Offset() < held.Offset()"}},
		processes(1, "connections reset", history.LostLatest),
	},
	{
		"an aborted record supersedes",
		[]edit{{"internal/storage/compaction/pass.go", "j.scanIndex(ctx, tail, s, aborted,", "j.scanIndex(ctx, tail, s, abortedSet{-1: aborted[-1]},"}},
		processes(1, "connections reset", history.LostLatest),
	},

	// Transactions and groups.
	{
		"a reading past the last stable offset",
		[]edit{{"internal/storage/tiering/read.go", "r.below = l.appender.stable(head.Durable)", "r.below = head.Durable"}},
		processes(1, "connections reset", history.AbortedRead),
	},
	{
		"an abort that is left out of the footer",
		[]edit{{"internal/storage/tiering/transactions.go", "case !marker.Commit:", "case !marker.Commit && false:"}},
		processes(1, "connections reset", history.AbortedRead),
	},
	{
		"a commit that a new coordinator aborts",
		[]edit{{"broker/internal/txn/end.go", "Commit: x.state == prepareCommit,", "Commit: x.state == prepareCommit && x.offset >= 0,"}},
		processes(3, "kill -9$", history.Lost, history.LostLatest, history.Torn, history.Rewound),
	},
	{
		"a coordinator that answers before its log is durable",
		[]edit{{"broker/internal/statelog/host.go", "after tiering.Appended) error {\n", "after tiering.Appended) error {\nif r != nil {\nreturn nil\n}\n"}},
		processes(3, "kill -9$", history.Rewound),
	},

	// Erasure.
	{
		"a receipt that does not wait for the journal",
		[]edit{{"internal/storage/compaction/eraser_worker.go", "err := l.PurgeJournal(ctx)", "err := error(nil)"}},
		processes(1, "connections reset", history.EarlyReceipt),
	},
	{
		"a receipt that does not wait for late writes",
		[]edit{{"internal/storage/compaction/eraser_worker.go", "= true, l.QuietAt()", "= true, 0"}},
		processes(1, "lands writes late", history.EarlyReceipt),
	},
}
