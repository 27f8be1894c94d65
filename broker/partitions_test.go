package broker

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firnlog/firn/internal/catalog"
)

// growRequest may assign each new partition to a broker.
func growRequest(topic string, count int32, brokers ...int32) *kmsg.CreatePartitionsRequest {
	t := kmsg.CreatePartitionsRequestTopic{Topic: topic, Count: count}
	for _, id := range brokers {
		t.Assignment = append(t.Assignment, kmsg.CreatePartitionsRequestTopicAssignment{Replicas: []int32{id}})
	}
	return &kmsg.CreatePartitionsRequest{Version: 3, TimeoutMillis: 60_000, Topics: []kmsg.CreatePartitionsRequestTopic{t}}
}

func (c *client) grow(req *kmsg.CreatePartitionsRequest) kmsg.CreatePartitionsResponseTopic {
	c.t.Helper()
	return ask[*kmsg.CreatePartitionsResponse](c, req).Topics[0]
}

func (c *client) partitionCount(topic string) int {
	c.t.Helper()
	return len(ask[*kmsg.MetadataResponse](c, metadataRequest(topic)).Topics[0].Partitions)
}

func TestNewPartitionsServeAtOnceAndComeBackFromTheBucket(t *testing.T) {
	b, _, _ := startFaulty(t)
	id := b.create("t", 1, "cleanup.policy=compact")
	b.produce("t", 0, batchOf("old"))
	expectCode(t, b.grow(growRequest("t", 2)).ErrorCode, nil)
	expectCode(t, b.grow(growRequest("t", 3, 1)).ErrorCode, nil)
	b.produce("t", 2, batchOf("new"))

	b = b.restartCold()
	expectEqual(t, "id", ask[*kmsg.MetadataResponse](b.client, metadataRequest("t")).Topics[0].TopicID, id)
	expectEqual(t, "policy", b.configOf("t", "cleanup.policy"), "compact")
	req := waiting(fetchRequest("t", 0, 0, 0))
	req.MinBytes = int32(2 * len(batchOf("old")))
	expectEqual(t, "values", advance(t, req, b.fetch(req)), [][]string{{"old"}, nil, {"new"}})
}

func TestABadOrTrialGrowthChangesNothing(t *testing.T) {
	b := start(t)
	b.create("t", 2)
	trial, twice := growRequest("t", 3), growRequest("t", 3)
	trial.ValidateOnly, twice.Topics = true, append(twice.Topics, twice.Topics...)
	expectCode(t, b.grow(trial).ErrorCode, nil)
	for _, c := range []struct {
		req     *kmsg.CreatePartitionsRequest
		want    error
		message string
	}{
		{growRequest("other", 3), kerr.UnknownTopicOrPartition, "unknown topic"},
		{growRequest("t", 2), kerr.InvalidPartitions, "has 2 already"},
		{growRequest("t", -1), kerr.InvalidPartitions, "can only grow"},
		{growRequest("t", catalog.MaxPartitions+1), kerr.InvalidPartitions, "limit"},
		{growRequest("t", 4, 1), kerr.InvalidReplicaAssignment, "adds 2 partitions and assigns 1"},
		{growRequest("t", 4, 1, 9), kerr.InvalidReplicaAssignment, "partition 3"},
		{twice, kerr.InvalidRequest, "more than once"},
	} {
		result := b.grow(c.req)
		expectCode(t, result.ErrorCode, c.want)
		expectMention(t, *result.ErrorMessage, c.message)
	}
	expectEqual(t, "partitions", b.partitionCount("t"), 2)

	mixed := growRequest("other", 3)
	mixed.Topics = append(mixed.Topics, growRequest("t", 3).Topics...)
	expectCode(t, b.grow(mixed).ErrorCode, kerr.UnknownTopicOrPartition)
	expectEqual(t, "partitions beside a bad topic", b.partitionCount("t"), 3)
}
