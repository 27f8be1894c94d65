package broker

import (
	"fmt"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firnlog/firn/internal/record"
)

// gauge returns the value of a metric that has no labels, or 0.
func (b *testBroker) gauge(name string) int {
	found := regexp.MustCompile(`(?m)^` + name + ` (\S+)$`).FindStringSubmatch(get(b.t.(*testing.T), b.AdminAddr(), "/metrics").body)
	if found == nil {
		return 0
	}
	value, _ := strconv.ParseFloat(found[1], 64)
	return int(value)
}

func (b *testBroker) memoryUsed() int { return b.gauge("firn_kafka_memory_used_bytes") }

func TestAnAddressMayHaveALimitOfItsOwn(t *testing.T) {
	b := start(t, "max.connections.per.ip=0", "max.connections.per.ip.overrides=127.0.0.1:2")
	b.dial().topicNames()
	b.dial().conn.ExpectClosed()
	eventually(t, "the refusal is counted", func() bool {
		return b.gauge(`firn_kafka_connections_dropped_total\{reason="address_limit"\}`) == 1
	})
}

func TestColdBlocksCountUntilTheyAreSentAndAFetchTakesWhatThereIsRoomFor(t *testing.T) {
	const batches, batchBytes, budget = 12, 900 << 10, 8 << 20
	b, _, _ := startFaulty(t, fmt.Sprint("queued.max.request.bytes=", budget))
	b.create("t", 1)
	for range batches {
		b.produce("t", 0, batchOfSize(1, batchBytes, record.None))
	}
	b = b.restartCold()
	expectEqual(t, "records, which are now cached", len(b.readAll("t")), batches)

	all := waiting(fetchRequest("t", 0))
	all.Topics[0].Partitions[0].PartitionMaxBytes = batches << 20
	eventually(t, "a fetch is cut down to the budget", func() bool { return len(batchesIn(t, b.fetch(all)[0])) == 1 })

	eventually(t, "nothing is held", func() bool { return b.memoryUsed() == 0 })
	deaf := b.dial()
	deaf.conn.Send(slices.Repeat([]kmsg.Request{waiting(fetchRequest("t", 0))}, 50)...)
	eventually(t, "the block of an unread answer is counted", func() bool { return b.memoryUsed() > batchBytes })
	deaf.conn.Close()
	eventually(t, "it is given back", func() bool { return b.memoryUsed() == 0 })
}

func TestALongPollIsAnsweredEarlyWhenOthersNeedItsMemory(t *testing.T) {
	b := start(t, "queued.max.request.bytes=1")
	b.create("t", 1)
	poller, poll := b.dial(), waiting(fetchRequest("t", 0))
	poller.conn.Send(poll)
	eventually(t, "the poll holds all there is", func() bool { return b.memoryUsed() > 1<<10 })
	b.topicNames()
	poller.fetched(poll)
	expectEqual(t, "hurried", b.gauge("firn_kafka_memory_hurried_total"), 1)
}

func TestAMemberThatWaitsForItsGroupHoldsNoMemory(t *testing.T) {
	b := start(t)
	b.form("g")
	join := joinRequest("g")
	join.Protocols[0].Metadata = make([]byte, 1<<20)
	b.dial().conn.Send(join)
	eventually(t, "it has joined", func() bool { return len(b.describeGroup(5, "g").Members) == 2 })
	eventually(t, "nothing is held", func() bool { return b.memoryUsed() == 0 })
}

func TestWhatIsReservedForAnAnswerIsInProportionToIt(t *testing.T) {
	const partitions, groups = 300, 200
	b, _, _ := startFaulty(t)
	b.create("t", partitions)
	commit := commitRequest("g", "t", 1)
	for p := range int32(partitions - 1) {
		commit.Topics[0].Partitions = append(commit.Topics[0].Partitions, kmsg.OffsetCommitRequestTopicPartition{Partition: p + 1})
	}
	b.tryCommit(commit)
	for i := range groups {
		b.commit(fmt.Sprint("group-", i), "t", 1)
		b.produce("t", 0, record.Build(record.BuildOptions{Producer: &record.Producer{ID: int64(i)}}, recordsOf("v")...))
	}
	join := joinRequest("large")
	join.Protocols[0].Metadata = make([]byte, 100<<10)
	b.lead(join, 3)
	configs := describeRequest(kmsg.ConfigResourceTypeTopic, "t")
	configs.Resources, configs.IncludeSynonyms, configs.IncludeDocumentation = slices.Repeat(configs.Resources, 20), true, true

	h := newHandlers(b.Broker, nil)
	for _, req := range []kmsg.Request{
		&kmsg.MetadataRequest{Version: 12},
		metadataRequest("t"),
		&kmsg.DescribeLogDirsRequest{Version: 4},
		&kmsg.DescribeTopicPartitionsRequest{ResponsePartitionLimit: maxPagePartitions},
		configs,
		&kmsg.OffsetFetchRequest{Version: 7, Group: "g"},
		&kmsg.OffsetFetchRequest{Version: 8, Groups: slices.Repeat([]kmsg.OffsetFetchRequestGroup{{Group: "g"}}, 10)},
		&kmsg.ListGroupsRequest{Version: 4},
		&kmsg.DescribeGroupsRequest{Version: 5, Groups: []string{"large"}},
		&kmsg.DescribeProducersRequest{Topics: []kmsg.DescribeProducersRequestTopic{{Topic: "t", Partitions: []int32{0}}}},
	} {
		// What the answers take once decoded stands for what they took to build.
		const copies = 50
		answers, before := make([]kmsg.Response, copies), liveHeap()
		for i := range answers {
			answers[i] = ask[kmsg.Response](b.client, req)
		}
		took, reserved := int(liveHeap()-before)/copies, h.answerBytes(req)
		if runtime.KeepAlive(answers); reserved < took*3/4 || reserved > 20*took {
			t.Errorf("%s v%d: %d bytes are reserved for an answer of %d", kmsg.NameForKey(req.Key()), req.GetVersion(), reserved, took)
		}
	}
}

func liveHeap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // the second empties the pools
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}
