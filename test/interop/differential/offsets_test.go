package differential

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

var offsetScenarios = []scenario{
	{"list offsets", listOffsetsByTime, each(kmsg.ListOffsets)},
	{"epoch ends", epochEnds, each(kmsg.OffsetForLeaderEpoch)},
	{"delete records", deleteRecordsBelow, each(kmsg.DeleteRecords)},
}

const latest, earliest = -1, -2

func listOffsets(t topic, timestamp int64, partitions ...int32) *kmsg.ListOffsetsRequest {
	req := kmsg.NewPtrListOffsetsRequest()
	req.TimeoutMillis, req.Topics = timeoutMillis, []kmsg.ListOffsetsRequestTopic{{Topic: t.name}}
	for _, p := range partitions {
		req.Topics[0].Partitions = append(req.Topics[0].Partitions, kmsg.ListOffsetsRequestTopicPartition{Partition: p, CurrentLeaderEpoch: -1, Timestamp: timestamp})
	}
	return req
}

func listOffsetsByTime(s *script) {
	t := s.topic("t", 2) // the second partition stays empty
	s.must(produce(t, 0, seal(newBatch(kgo.CodecGzip, at(past+100, past+300, past+200)))))
	s.must(produce(t, 0, plain(at(past+400, past+500, past+500))))
	s.must(produce(t, 0, plain(at(past+500, past+50))))
	for place := int64(-7); place <= 0; place++ {
		s.ask(fmt.Sprint("place ", place), listOffsets(t, place, 0, 1))
	}
	for _, time := range []int64{100, 101, 250, 301, 500, 501} {
		s.ask(fmt.Sprint("time ", time), listOffsets(t, past+time, 0, 1))
	}
	s.ask("read committed", with(listOffsets(t, latest, 0), func(r *kmsg.ListOffsetsRequest) { r.IsolationLevel = 1 }))
	s.ask("unknown partitions", listOffsets(t, latest, 2, -1, 0))
	s.ask("unknown topic", listOffsets(s.unknownTopic(), latest, 0))
	s.ask("repeated partition", listOffsets(t, latest, 0, 0, 1))
	s.ask("no partitions", listOffsets(t, latest))
	for _, epoch := range []int32{-2, 0, 1} {
		s.ask(fmt.Sprint("epoch ", epoch), with(listOffsets(t, latest, 0), func(r *kmsg.ListOffsetsRequest) {
			r.Topics[0].Partitions[0].CurrentLeaderEpoch = epoch
		}))
	}
}

func epochEnd(t topic, partition, current, epoch int32) *kmsg.OffsetForLeaderEpochRequest {
	return &kmsg.OffsetForLeaderEpochRequest{ReplicaID: -1, Topics: []kmsg.OffsetForLeaderEpochRequestTopic{{
		Topic: t.name, Partitions: []kmsg.OffsetForLeaderEpochRequestTopicPartition{{Partition: partition, CurrentLeaderEpoch: current, LeaderEpoch: epoch}},
	}}}
}

func epochEnds(s *script) {
	t := s.filled()
	try := func(name string, t topic, partition, current, epoch int32) {
		s.ask(name, epochEnd(t, partition, current, epoch))
	}
	try("this epoch", t, 0, 0, 0)
	try("an empty partition", t, 2, -1, 0)
	try("a future epoch", t, 0, -1, 1)
	try("no epoch", t, 0, -1, -1)
	try("the client is ahead", t, 0, 1, 0)
	try("the client is behind", t, 0, -2, 0)
	try("unknown partition", t, 3, -1, 0)
	try("unknown topic", s.unknownTopic(), 0, -1, 0)
}

func deleteRecords(t topic, partition int32, below int64) *kmsg.DeleteRecordsRequest {
	return &kmsg.DeleteRecordsRequest{TimeoutMillis: timeoutMillis, Topics: []kmsg.DeleteRecordsRequestTopic{
		{Topic: t.name, Partitions: []kmsg.DeleteRecordsRequestTopicPartition{{Partition: partition, Offset: below}}},
	}}
}

func deleteRecordsBelow(s *script) {
	t := s.filled()
	s.ask("nothing", deleteRecords(t, 0, 0))
	s.ask("to the middle of a batch", deleteRecords(t, 0, 3))
	s.ask("less than before", deleteRecords(t, 0, 1))
	s.ask("past the end", deleteRecords(t, 0, 7))
	s.ask("negative", deleteRecords(t, 0, -2))
	s.ask("everything", deleteRecords(t, 1, latest))
	s.ask("an empty partition", deleteRecords(t, 2, latest))
	s.ask("unknown partition", deleteRecords(t, 3, 0))
	s.ask("unknown topic", deleteRecords(s.unknownTopic(), 0, 0))
	s.ask("internal topic", deleteRecords(topic{name: offsetsTopic}, 0, 0))
	s.ask("compacted topic", deleteRecords(s.topic("compacted", 1, "cleanup.policy=compact"), 0, 0))
	s.ask("compacted and expiring topic", deleteRecords(s.topic("both", 1, "cleanup.policy=compact,delete"), 0, 0))

	s.ask("earliest", listOffsets(t, earliest, 0, 1))
	s.ask("time 0", listOffsets(t, 0, 0, 1))
	s.ask("fetch what was deleted", fetch(t, from(0, 2), from(1, 5)))
	s.ask("fetch what is left", fetch(t, from(0, 3), from(1, 6)))
	s.ask("produce", produce(t, 1, plain(keyed("a"))))
}
