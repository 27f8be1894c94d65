package broker

import (
	"context"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firnlog/firn/internal/vfs/memfs"
)

// trimRequest trims partition i to offsets[i].
func trimRequest(topic string, offsets ...int64) *kmsg.DeleteRecordsRequest {
	t := kmsg.DeleteRecordsRequestTopic{Topic: topic}
	for i, offset := range offsets {
		t.Partitions = append(t.Partitions, kmsg.DeleteRecordsRequestTopicPartition{Partition: int32(i), Offset: offset})
	}
	return &kmsg.DeleteRecordsRequest{Version: 2, TimeoutMillis: 60_000, Topics: []kmsg.DeleteRecordsRequestTopic{t}}
}

func (c *client) tryTrim(req *kmsg.DeleteRecordsRequest) []kmsg.DeleteRecordsResponseTopicPartition {
	c.t.Helper()
	return ask[*kmsg.DeleteRecordsResponse](c, req).Topics[0].Partitions
}

// trim returns the start of partition 0.
func (c *client) trim(topic string, offset int64) int64 {
	c.t.Helper()
	result := c.tryTrim(trimRequest(topic, offset))[0]
	expectCode(c.t, result.ErrorCode, nil)
	return result.LowWatermark
}

// powerCut restarts a broker of startFaulty on what its disk had synced.
func (b *testBroker) powerCut() *testBroker {
	b.t.Helper()
	c := b.config
	c.fs = c.fs.(*memfs.FS).Crash(nil)
	ended, cancel := context.WithCancel(b.t.Context())
	cancel()
	_ = b.Close(ended)
	return startWith(b.t, c)
}

func TestDeletingRecordsRaisesTheStartAndNeverLowersIt(t *testing.T) {
	b := start(t)
	b.create("t", 1)
	for _, value := range []string{"a", "b", "c"} {
		b.produce("t", 0, batchOf(value))
	}
	expectEqual(t, "start", b.trim("t", 2), 2)
	expectEqual(t, "start after asking for less", b.trim("t", 1), 2)
	expectCode(t, b.fetch(fetchRequest("t", 1))[0].ErrorCode, kerr.OffsetOutOfRange)
	result := b.fetch(fetchRequest("t", 2))[0]
	expectEqual(t, "values", valuesIn(t, result), []string{"c"})
	expectEqual(t, "start in a fetch", result.LogStartOffset, 2)

	expectEqual(t, "start after -1", b.trim("t", latest), 3)
	expectEqual(t, "next offset", b.produce("t", 0, batchOf("d")), 3)
}

func TestAStartInTheMiddleOfAColdBatchHoldsThroughACrash(t *testing.T) {
	b, _, _ := startFaulty(t)
	b.create("t", 1)
	b.produce("t", 0, batchOf("a", "b", "c", "d"))
	b = b.restartCold()
	expectEqual(t, "start", b.trim("t", 2), 2)

	b = b.powerCut()
	expectEqual(t, "earliest and time 0", []int64{b.offset("t", earliest), b.offset("t", 0)}, []int64{2, 2})
	expectCode(t, b.fetch(fetchRequest("t", 1))[0].ErrorCode, kerr.OffsetOutOfRange)
	values := valuesIn(t, b.fetch(waiting(fetchRequest("t", 2)))[0])
	expectEqual(t, "last values", values[len(values)-2:], []string{"c", "d"})
}

func TestDeletedRecordsLeaveTheBucket(t *testing.T) {
	b, _, bucket := startFaulty(t)
	id := b.create("t", 1)
	b.produce("t", 0, batchOf("a", "b"))
	b = b.restartCold()
	expectEqual(t, "latest tiered", b.offset("t", latestTiered), 1)
	b.trim("t", latest)
	eventually(t, "only the manifest is left", func() bool { return len(bucket.Keys("topics/"+id.String())) == 1 })
	expectEqual(t, "latest tiered of nothing", b.offset("t", latestTiered), -1)
}

func TestABadTrimFailsItsPartitionAlone(t *testing.T) {
	b := start(t)
	b.create("t", 3)
	for p := range int32(3) {
		b.produce("t", p, batchOf("a"))
	}
	expectEqual(t, "results", b.tryTrim(trimRequest("t", 2, 1, -2, 0)), []kmsg.DeleteRecordsResponseTopicPartition{
		{Partition: 0, LowWatermark: -1, ErrorCode: kerr.OffsetOutOfRange.Code},
		{Partition: 1, LowWatermark: 1},
		{Partition: 2, LowWatermark: -1, ErrorCode: kerr.OffsetOutOfRange.Code},
		{Partition: 3, LowWatermark: -1, ErrorCode: kerr.UnknownTopicOrPartition.Code},
	})
	expectCode(t, b.tryTrim(trimRequest("other", 0))[0].ErrorCode, kerr.UnknownTopicOrPartition)

	twice := trimRequest("t", 1)
	twice.Topics = append(twice.Topics, trimRequest("t", 0).Topics...)
	expectEqual(t, "a partition named twice", b.tryTrim(twice), []kmsg.DeleteRecordsResponseTopicPartition{{LowWatermark: 0}})
}

func TestATopicThatIsOnlyCompactedCannotBeTrimmed(t *testing.T) {
	b := start(t)
	b.create("table", 1, "cleanup.policy=compact")
	b.produce("table", 0, batchOf("a"))
	expectCode(t, b.tryTrim(trimRequest("table", 1))[0].ErrorCode, kerr.PolicyViolation)
	expectEqual(t, "values", b.readAll("table"), []string{"a"})

	expectCode(t, b.alter(alterRequest("table", set("cleanup.policy", "compact,delete"))), nil)
	expectEqual(t, "start", b.trim("table", 1), 1)
}

func TestDeletingUpToTheEndTakesWhatAcksOneHasAcknowledged(t *testing.T) {
	b, _, _ := startFaulty(t)
	b.create("t", 1)
	for range 3 {
		expectCode(t, b.tryProduce(withAcks(acksLeader, produceRequest("t", 0, batchOf("a")))).ErrorCode, nil)
	}
	expectEqual(t, "start", b.trim("t", latest), 3)
}
