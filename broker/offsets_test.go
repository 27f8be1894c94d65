package broker

import (
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firnlog/firn/internal/clock"
	"github.com/firnlog/firn/internal/record"
	"github.com/firnlog/firn/internal/vfs/memfs"
)

func TestOffsetsAreFoundByTimeInEitherTier(t *testing.T) {
	b, _, _ := startFaulty(t)
	b.create("t", 1)
	expectEqual(t, "the max timestamp of nothing", b.offset("t", maxTimestamp), -1)
	base, epoch := clock.Now()-1000, b.epoch("t")
	b.produce("t", 0, record.Build(record.BuildOptions{Codec: record.Gzip},
		record.Record{Timestamp: base + 100}, record.Record{Timestamp: base + 300}, record.Record{Timestamp: base + 200}))

	check := func() {
		for asked, want := range map[int64]kmsg.ListOffsetsResponseTopicPartition{
			0:            {Offset: 0, Timestamp: base + 100, LeaderEpoch: epoch},
			base + 250:   {Offset: 1, Timestamp: base + 300, LeaderEpoch: epoch},
			maxTimestamp: {Offset: 1, Timestamp: base + 300, LeaderEpoch: epoch},
			base + 301:   {Offset: -1, Timestamp: -1, LeaderEpoch: -1},
			earliest:     {Offset: 0, Timestamp: -1, LeaderEpoch: epoch},
			latest:       {Offset: 3, Timestamp: -1, LeaderEpoch: b.epoch("t")},
		} {
			expectEqual(t, fmt.Sprint("time ", asked), b.listOffset(listOffsetsRequest("t", asked)), want)
		}
	}
	check()
	b = b.restartCold()
	check()
}

func TestOffsetsShowWhereTheTiersMeet(t *testing.T) {
	b, _, _ := startFaulty(t)
	b.create("t", 1)
	b.produce("t", 0, batchOf("a", "b"))
	places := func() (offsets []int64) {
		for _, place := range []int64{earliest, earliestLocal, latestTiered, earliestPendingUpload, latest} {
			offsets = append(offsets, b.listOffset(at(11, listOffsetsRequest("t", place))).Offset)
		}
		return offsets
	}
	expectEqual(t, "before any upload", places(), []int64{0, 0, -1, 0, 2})
	b = b.restartCold()
	b.produce("t", 0, batchOf("c"))
	expectEqual(t, "after one", places(), []int64{0, 2, 1, 2, 3})
}

func TestTheLatestOffsetCountsWhatAcksOneHasAcknowledged(t *testing.T) {
	b, _, _ := startFaulty(t)
	b.create("t", 1)
	for want := range int64(10) {
		expectEqual(t, "latest offset", b.offset("t", latest), want)
		expectCode(t, b.tryProduce(withAcks(acksLeader, produceRequest("t", 0, batchOf("a")))).ErrorCode, nil)
	}
}

func TestBadOffsetQueriesGetTheirErrors(t *testing.T) {
	b := start(t)
	b.create("t", 1)
	twice := listOffsetsRequest("t", latest)
	twice.Topics = append(twice.Topics, twice.Topics...)
	expectCode(t, b.listOffset(twice).ErrorCode, kerr.InvalidRequest)
	expectCode(t, b.listOffset(listOffsetsRequest("t", -99)).ErrorCode, kerr.UnsupportedVersion)
	expectCode(t, b.listOffset(at(7, listOffsetsRequest("t", earliestLocal))).ErrorCode, kerr.UnsupportedVersion)
	expectCode(t, b.listOffset(listOffsetsRequest("other", latest)).ErrorCode, kerr.UnknownTopicOrPartition)
	expectCode(t, b.epochEnd(epochEndRequest("other", 0)).ErrorCode, kerr.UnknownTopicOrPartition)
}

func TestEpochsAgreeAcrossMetadataBatchesAndTheirEnds(t *testing.T) {
	b := start(t)
	b.create("t", 1)
	var epochs []int32
	for range 3 {
		epochs = append(epochs, b.epoch("t"))
		b.produce("t", 0, batchOf("a", "b"))
		b = b.restart()
	}
	for i, epoch := range epochs {
		expectEqual(t, "epoch", epoch, epochs[0]+int32(i))
		expectEqual(t, "the batch's", batchesIn(t, b.fetch(waiting(fetchRequest("t", int64(2*i))))[0])[0].LeaderEpoch(), epoch)
		end := b.epochEnd(epochEndRequest("t", epoch))
		expectEqual(t, "its end", []int64{int64(end.LeaderEpoch), end.EndOffset}, []int64{int64(epoch), int64(2*i + 2)})
	}
	expectEqual(t, "the end of the current epoch", b.epochEnd(epochEndRequest("t", b.epoch("t"))).EndOffset, 6)
	expectEqual(t, "the end of a later one", b.epochEnd(epochEndRequest("t", b.epoch("t")+1)).EndOffset, -1)
}

func TestAClientWithAnotherEpochIsToldWhoIsBehind(t *testing.T) {
	b := start(t)
	b.create("t", 1)
	b = b.restart()
	now := b.epoch("t")
	for epoch, want := range map[int32]error{now - 1: kerr.FencedLeaderEpoch, now: nil, now + 1: kerr.UnknownLeaderEpoch} {
		fetch, list, end := fetchRequest("t", 0), listOffsetsRequest("t", latest), epochEndRequest("t", now)
		fetch.Topics[0].Partitions[0].CurrentLeaderEpoch = epoch
		list.Topics[0].Partitions[0].CurrentLeaderEpoch = epoch
		end.Topics[0].Partitions[0].CurrentLeaderEpoch = epoch
		expectCode(t, b.fetch(fetch)[0].ErrorCode, want)
		expectCode(t, b.listOffset(list).ErrorCode, want)
		expectCode(t, b.epochEnd(end).ErrorCode, want)
	}
}

func TestARestartInMidReadResetsNoConsumer(t *testing.T) {
	b := start(t)
	b.create("t", 1)
	produce := func(from, to int) {
		for i := from; i < to; i++ {
			b.produce("t", 0, batchOf(fmt.Sprint(i)))
		}
	}
	produce(0, 20)
	consumer := b.kgo(kgo.ConsumeTopics("t"), kgo.FetchMaxPartitionBytes(1),
		kgo.ConsumeStartOffset(kgo.NewOffset().AtStart()), kgo.ConsumeResetOffset(kgo.NoResetOffset()))
	records := poll(t, consumer, 10)
	b = b.restart()
	produce(20, 30)
	for i, r := range append(records, poll(t, consumer, 20)...) {
		expectEqual(t, "record", fmt.Sprint(r.Offset, " ", string(r.Value)), fmt.Sprint(i, " ", i))
	}
}

func TestAfterATakeOverConsumersLearnWhatWasLostAndTheOldBrokerIsDone(t *testing.T) {
	old, _, bucket := startFaulty(t)
	old.create("t", 1)
	old.produce("t", 0, batchOf("uploaded"))
	old = old.restart()
	old.produce("t", 0, batchOf("lost", "lost"))
	epoch := old.epoch("t")
	expectEqual(t, "error", old.Err(), nil)

	c := old.config
	c.Listen, c.TakeOver, c.fs, c.bucket = "127.0.0.1:0", true, memfs.New(), bucket.Client()
	b := startWith(t, c)
	b.produce("t", 0, batchOf("x", "y", "z"))
	req := waiting(fetchRequest("t", 3))
	req.Topics[0].Partitions[0].LastFetchedEpoch = epoch
	result := b.fetch(req)[0]
	expectEqual(t, "where the logs part", result.DivergingEpoch.EndOffset, 1)
	expectEqual(t, "values", valuesIn(t, result), nil)
	expectEqual(t, "the end of the lost epoch", b.epochEnd(epochEndRequest("t", epoch)).EndOffset, 1)

	t.Parallel() // the old broker looks at the bucket every few seconds
	eventually(t, "the old broker is done", func() bool { return old.Err() != nil })
	<-old.Done()
	expectEqual(t, "readiness", get(t, old.AdminAddr(), "/readyz").status, 503)
}
