package differential

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

var produceScenarios = []scenario{
	{"good batches", goodBatches, each(kmsg.Produce)},
	{"bad batches", badBatches, each(kmsg.Produce)},
	{"a topic's rules", topicRules, each(kmsg.Produce)},
	{"acks", acks, each(kmsg.Produce)},
	{"sequences", sequences, each(kmsg.Produce)},
	{"producer ids", producerIDs, each(kmsg.InitProducerID)},
}

const timeoutMillis = 60_000

func produce(t topic, partition int32, records []byte) *kmsg.ProduceRequest {
	return &kmsg.ProduceRequest{Acks: -1, TimeoutMillis: timeoutMillis, Topics: []kmsg.ProduceRequestTopic{
		{Topic: t.name, TopicID: t.id, Partitions: []kmsg.ProduceRequestTopicPartition{{Partition: partition, Records: records}}},
	}}
}

func goodBatches(s *script) {
	t := s.topic("t", 2)
	for codec := range kgo.CodecZstd + 1 {
		if codec < kgo.CodecZstd || s.since(kmsg.Produce, 7) {
			s.ask(fmt.Sprint("codec ", codec), produce(t, 0, seal(newBatch(codec, keyed("a", "b", "c")))))
		}
	}
	s.ask("nulls, empties and headers", produce(t, 0, plain([]record{
		{Timestamp: past},
		{Timestamp: past - 5, Key: []byte{}, Value: []byte{}},
		{Timestamp: past, Headers: []kmsg.Header{{Key: "h"}, {Key: "h", Value: []byte{}}, {Key: "", Value: []byte("x")}}},
	})))
	s.ask("no timestamp", produce(t, 0, plain(at(-1))))
	for _, codec := range []kgo.CompressionCodecType{kgo.CodecNone, kgo.CodecGzip} {
		edited := func(edit func(*batch)) *kmsg.ProduceRequest {
			return produce(t, 0, seal(with(newBatch(codec, keyed("a", "b")), edit)))
		}
		s.ask(fmt.Sprint("max timestamp unset, codec ", codec), edited(func(b *batch) { b.MaxTimestamp = -1 }))
		s.ask(fmt.Sprint("max timestamp wrong, codec ", codec), edited(func(b *batch) { b.MaxTimestamp += day }))
		s.ask(fmt.Sprint("leader epoch set, codec ", codec), edited(func(b *batch) { b.PartitionLeaderEpoch = 9 }))
	}
	s.ask("good and bad partitions together", with(produce(t, 1, plain(keyed("a"))), func(r *kmsg.ProduceRequest) {
		r.Topics[0].Partitions = append(r.Topics[0].Partitions, produce(t, 2, plain(keyed("b"))).Topics[0].Partitions...)
		r.Topics = append(r.Topics, produce(s.unknownTopic(), 0, plain(keyed("c"))).Topics...)
	}))
	s.ask("negative partition", produce(t, -1, plain(keyed("a"))))
	s.ask("illegal topic name", produce(topic{name: "no spaces"}, 0, plain(keyed("a"))))
	s.ask("internal topic", produce(topic{name: offsetsTopic}, 0, plain(keyed("a"))))
	s.ask("no topics", &kmsg.ProduceRequest{Acks: -1})
	s.ask("what was stored", fetch(t, from(0, 0), from(1, 0)))
}

func badBatches(s *script) {
	t := s.topic("t", 1)
	good := plain(keyed("a", "b"))
	try := func(name string, records []byte) { s.ask(name, produce(t, 0, records)) }
	edited := func(edit func(*batch)) []byte { return seal(with(newBatch(kgo.CodecNone, keyed("a", "b")), edit)) }

	try("empty", []byte{}) // Kafka never answers null
	try("a few bytes", good[:5])
	try("half a header", good[:30])
	try("cut short", good[:len(good)-1])
	try("two batches", slices.Concat(good, good))
	try("wrong checksum", with(slices.Clone(good), func(b []byte) { b[len(b)-2]++ }))
	try("length too small", with(slices.Clone(good), func(b []byte) { b[lengthEnd-1] = 5 }))
	try("unknown format", edited(func(b *batch) { b.Magic = 3 }))
	try("format 0"+s.before(kmsg.Produce, 3), oldMessage(0))
	try("format 1"+s.before(kmsg.Produce, 3), oldMessage(1))
	try("base offset", edited(func(b *batch) { b.FirstOffset = 5 }))
	try("no records", edited(func(b *batch) { b.NumRecords, b.LastOffsetDelta, b.Records = 0, -1, nil }))
	try("count and span disagree", edited(func(b *batch) { b.LastOffsetDelta = 5 }))
	try("fewer records than counted", edited(func(b *batch) { b.NumRecords, b.LastOffsetDelta = 3, 2 }))
	try("more records than counted", edited(func(b *batch) { b.NumRecords, b.LastOffsetDelta = 1, 0 }))
	try("control batch", edited(func(b *batch) { b.Attributes = controlBit }))
	try("no sequence", edited(func(b *batch) { b.ProducerID, b.ProducerEpoch = 1, 0 }))
	try("transactional with no transaction", edited(func(b *batch) {
		b.Attributes, b.ProducerID, b.ProducerEpoch, b.FirstSequence = transactionalBit, 1, 0, 0
	}))
	try("unknown codec", edited(func(b *batch) { b.Attributes = 6 }))
	try("not in its codec", edited(func(b *batch) { b.Attributes = int16(kgo.CodecGzip) }))
	if !s.since(kmsg.Produce, 7) {
		try("zstd too early", seal(newBatch(kgo.CodecZstd, keyed("a"))))
	}
	s.ask("nothing was stored", fetch(t, from(0, 0)))

	// Kafka stores the first of these, so they come last.
	skipping := with(keyed("a", "b"), func(r []record) { r[1].Offset = 3 })
	try("offsets skip", plain(skipping))
	s.ask("offsets skip, compressed", produce(s.topic("other", 1), 0, seal(newBatch(kgo.CodecGzip, skipping))))
}

func topicRules(s *script) {
	small := s.topic("small", 1, "max.message.bytes=200")
	s.ask("too large", produce(small, 0, plain([]record{{Timestamp: past, Value: make([]byte, 200)}})))
	s.ask("small once compressed", produce(small, 0, seal(newBatch(kgo.CodecGzip, []record{{Timestamp: past, Value: make([]byte, 2000)}}))))
	s.ask("from the future", produce(small, 0, plain(at(past, time.Now().UnixMilli()+day))))
	s.ask("claims the broker's time", produce(small, 0, seal(with(newBatch(kgo.CodecNone, keyed("a")), func(b *batch) { b.Attributes = logAppendTimeBit }))))
	s.ask("what was stored", fetch(small, from(0, 0)))

	strict := s.topic("strict", 1, "cleanup.policy=compact", "message.timestamp.before.max.ms=86400000")
	now := time.Now().UnixMilli()
	keyless := with(at(now, now), func(r []record) { r[1].Key = nil })
	s.ask("no key", produce(strict, 0, plain(keyless)))
	s.ask("no key, compressed", produce(strict, 0, seal(newBatch(kgo.CodecLz4, keyless))))
	s.ask("empty key", produce(strict, 0, plain([]record{{Timestamp: now, Key: []byte{}}})))
	s.ask("too old", produce(strict, 0, plain(at(now, past))))
	s.ask("two bad records", produce(strict, 0, plain(at(past, now, past))))

	stamped := s.topic("stamped", 1, "message.timestamp.type=LogAppendTime", "compression.type=snappy")
	s.ask("stamped and recoded", produce(stamped, 0, seal(newBatch(kgo.CodecGzip, keyed("a", "b")))))
	s.ask("stamped and compressed", produce(stamped, 0, plain(keyed("c"))))
	s.ask("what was stamped", fetch(stamped, from(0, 0)))
}

func acks(s *script) {
	t := s.topic("t", 1)
	withAcks := func(t topic, acks int16) kmsg.Request {
		return with(produce(t, 0, plain(keyed("a"))), func(r *kmsg.ProduceRequest) { r.Acks = acks })
	}
	s.ask("1", withAcks(t, 1))
	s.ask("2", withAcks(t, 2))
	s.ask("-2", withAcks(t, -2))
	s.connection().write(s.encode(withAcks(t, 0)))
	s.ask("all, after 0", withAcks(t, -1))
	s.ask("0, failing", withAcks(s.unknownTopic(), 0))

	s.ask("all, with too few replicas", withAcks(s.topic("replicated", 1, "min.insync.replicas=2"), -1))
}

func sequences(s *script) {
	t := s.topic("t", 1)
	first, second := s.producer("first"), s.producer("second")
	try := func(name string, id int64, epoch int16, sequence int32, keys ...string) {
		s.ask(name, produce(t, 0, seal(with(newBatch(kgo.CodecNone, keyed(keys...)), func(b *batch) {
			b.ProducerID, b.ProducerEpoch, b.FirstSequence = id, epoch, sequence
		}))))
	}
	try("first", first, 0, 0, "a", "b")
	try("repeated", first, 0, 0, "a", "b")
	try("gap", first, 0, 3, "c")
	try("overlap", first, 0, 1, "b", "c")
	for sequence := range int32(5) {
		try(fmt.Sprint("next ", sequence), first, 0, 2+sequence, "c")
	}
	try("repeated, fifth last", first, 0, 2, "c")
	try("repeated, sixth last", first, 0, 0, "a", "b")
	try("new epoch, not from 0", first, 1, 7, "d")
	try("new epoch", first, 1, 0, "d")
	try("old epoch", first, 0, 7, "e")
	try("unknown producer, not from 0", second, 0, math.MaxInt32-1, "f", "g")
	try("sequence wraps", second, 0, 0, "h")
	s.ask("what was stored", fetch(t, from(0, 0)))
}

// producer returns a new producer id.
func (s *script) producer(name string) int64 {
	id := s.must(kmsg.NewPtrInitProducerIDRequest()).(*kmsg.InitProducerIDResponse).ProducerID
	s.alias(producerID(id), name)
	return id
}

func producerIDs(s *script) {
	type request = kmsg.InitProducerIDRequest
	known := s.producer("known")
	s.ask("new", kmsg.NewPtrInitProducerIDRequest())
	s.ask("again", &request{ProducerID: known})
	s.ask("id without epoch", &request{ProducerID: known, ProducerEpoch: -1})
	s.ask("epoch without id", &request{ProducerID: -1})
	s.ask("empty transactional id", &request{TransactionalID: new(""), ProducerID: -1, ProducerEpoch: -1})
	s.ask("transactional id with a bad timeout", &request{TransactionalID: new(s.name("txn")), TransactionTimeoutMillis: -1, ProducerID: -1, ProducerEpoch: -1})
}
