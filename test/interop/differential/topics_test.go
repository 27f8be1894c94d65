package differential

import (
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

var topicScenarios = []scenario{
	{"create topics", createTopicsGoodAndBad, each(kmsg.CreateTopics)},
	{"delete topics", deleteTopicsGoodAndBad, each(kmsg.DeleteTopics)},
	{"create partitions", createPartitionsGoodAndBad, each(kmsg.CreatePartitions)},
}

const offsetsTopic = "__consumer_offsets"

type topic struct {
	name string
	id   [16]byte
}

type newTopic = kmsg.CreateTopicsRequestTopic

// spec describes a topic. Each config is NAME=VALUE, or NAME for a null value.
func spec(name string, partitions int32, replicas int16, configs ...string) newTopic {
	t := newTopic{Topic: name, NumPartitions: partitions, ReplicationFactor: replicas}
	for _, config := range configs {
		name, value := nameAndValue(config)
		t.Configs = append(t.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: name, Value: value})
	}
	return t
}

func nameAndValue(config string) (string, *string) {
	if name, value, ok := strings.Cut(config, "="); ok {
		return name, &value
	}
	return config, nil
}

func createTopics(topics ...newTopic) *kmsg.CreateTopicsRequest {
	return &kmsg.CreateTopicsRequest{TimeoutMillis: timeoutMillis, Topics: topics}
}

// topic creates a topic whose records never expire.
func (s *script) topic(name string, partitions int32, configs ...string) topic {
	s.t.Helper()
	s.must(createTopics(spec(s.name(name), partitions, 1, append(configs, "retention.ms=-1")...)))
	return s.lookUp(name)
}

// lookUp waits for a topic to exist, and learns its id.
func (s *script) lookUp(name string) topic {
	s.t.Helper()
	t := topic{name: s.name(name)}
	s.until(func() error {
		resp := s.send(metadata(t.name)).(*kmsg.MetadataResponse)
		t.id = resp.Topics[0].TopicID
		return firstError(resp)
	})
	s.alias(t.id, name)
	return t
}

func (s *script) unknownTopic() topic {
	t := topic{s.name("unknown"), [16]byte{1, 2, 3, 4, 5, 6, 7, 8, 9}}
	s.alias(t.id, "unknown")
	return t
}

func createTopicsGoodAndBad(s *script) {
	assigned := func(name string, count int32, replicas ...[]int32) newTopic {
		t := spec(s.name(name), count, -1)
		for i, r := range replicas {
			t.ReplicaAssignment = append(t.ReplicaAssignment, kmsg.CreateTopicsRequestTopicReplicaAssignment{Partition: int32(i), Replicas: r})
		}
		return t
	}
	s.topic("taken.name", 1)
	s.ask("good", createTopics(
		spec(s.name("plain"), 3, 1),
		spec(s.name("defaults"), -1, -1),
		spec(s.name("configured"), 1, 1, "cleanup.policy=compact", "retention.ms=1000", "min.cleanable.dirty.ratio=0.25"),
		assigned("assigned", -1, []int32{1}, []int32{1}),
	))
	s.ask("bad names", createTopics(
		spec(s.name("taken.name"), 1, 1), spec(s.name("taken_name"), 1, 1), spec(offsetsTopic, 1, 1), spec("__cluster_metadata", 1, 1),
		spec("", 1, 1), spec(".", 1, 1), spec("..", 1, 1), spec("a/b", 1, 1), spec("é", 1, 1), spec(strings.Repeat("x", 250), 1, 1),
		spec(s.name("twice"), 1, 1), spec(s.name("twice"), 2, 1),
	))
	s.ask("bad counts", createTopics(
		spec(s.name("no-partitions"), 0, 1), spec(s.name("negative-partitions"), -2, 1),
		spec(s.name("no-replicas"), 1, 0), spec(s.name("negative-replicas"), 1, -2), spec(s.name("neither"), 0, 0),
	))
	// Made for real, it would have the internal topics journaled under the other scenarios.
	replicated := createTopics(spec(s.name("two-replicas"), 1, 2))
	if replicated.ValidateOnly = true; s.since(kmsg.CreateTopics, 1) {
		s.ask("more replicas than brokers", replicated)
	}
	s.ask("too many partitions", createTopics(spec(s.name("huge"), 1_000_000, 1)))
	s.ask("bad assignments", createTopics(
		assigned("and-a-count", 1, []int32{1}), assigned("unknown-broker", -1, []int32{2}),
		assigned("broker-twice", -1, []int32{1, 1}), assigned("no-broker", -1, []int32{}),
		*with(new(assigned("gap", -1, []int32{1})), func(t *newTopic) { t.ReplicaAssignment[0].Partition = 1 }),
		*with(new(assigned("partition-twice", -1, []int32{1}, []int32{1})), func(t *newTopic) { t.ReplicaAssignment[1].Partition = 0 }),
	))
	s.ask("bad configs", createTopics(
		spec(s.name("unknown"), 1, 1, "no.such.config=1"), spec(s.name("null"), 1, 1, "retention.ms"),
		spec(s.name("not-a-number"), 1, 1, "retention.ms=soon"), spec(s.name("and-no-partitions"), 0, 1, "retention.ms=soon"),
	))
	s.ask("no topics", createTopics())
	if s.since(kmsg.CreateTopics, 1) {
		s.ask("validate only", with(createTopics(spec(s.name("dry"), 1, 1), spec(s.name("plain"), 1, 1)), func(r *kmsg.CreateTopicsRequest) { r.ValidateOnly = true }))
	}
	for _, name := range []string{"plain", "defaults", "configured", "assigned"} {
		s.lookUp(name)
	}
	s.ask("what was created", metadata())
}

func deleteTopics(topics ...topic) *kmsg.DeleteTopicsRequest {
	req := &kmsg.DeleteTopicsRequest{TimeoutMillis: timeoutMillis}
	for _, t := range topics {
		req.TopicNames = append(req.TopicNames, t.name)
		req.Topics = append(req.Topics, kmsg.DeleteTopicsRequestTopic{Topic: orNull(t.name), TopicID: t.id})
	}
	return req
}

func orNull(text string) *string {
	if text == "" {
		return nil
	}
	return &text
}

func deleteTopicsGoodAndBad(s *script) {
	a, b, unknown := s.topic("a", 1), s.topic("b", 1), s.unknownTopic()
	s.must(produce(a, 0, plain(keyed("a"))))
	s.ask("by name", deleteTopics(topic{name: a.name}, topic{name: unknown.name}, topic{name: "no spaces"}))
	s.ask("again", deleteTopics(topic{name: a.name}))
	s.ask("named twice", deleteTopics(topic{name: b.name}, topic{name: b.name}))
	s.ask("no topics", deleteTopics())
	if s.since(kmsg.DeleteTopics, 6) {
		s.ask("name and id", deleteTopics(b))
		s.ask("neither name nor id", deleteTopics(topic{}))
		s.ask("id twice", deleteTopics(topic{id: b.id}, topic{id: b.id}))
		s.ask("by id", deleteTopics(topic{id: b.id}, topic{id: unknown.id}))
	}
	s.ask("what is left", metadata())
	s.ask("produce to it", produce(a, 0, plain(keyed("a"))))
	again := s.topic("a", 1)
	s.ask("fetch by the old id", fetch(a, from(0, 0)))
	s.ask("the new one is empty", listOffsets(again, latest, 0))
}

func grow(t topic, count int32, replicas ...[]int32) *kmsg.CreatePartitionsRequest {
	asked := kmsg.CreatePartitionsRequestTopic{Topic: t.name, Count: count}
	for _, r := range replicas {
		asked.Assignment = append(asked.Assignment, kmsg.CreatePartitionsRequestTopicAssignment{Replicas: r})
	}
	return &kmsg.CreatePartitionsRequest{TimeoutMillis: timeoutMillis, Topics: []kmsg.CreatePartitionsRequestTopic{asked}}
}

func createPartitionsGoodAndBad(s *script) {
	t := s.topic("t", 2)
	s.ask("more", grow(t, 3))
	s.ask("assigned", grow(t, 4, []int32{1}))
	for _, count := range []int32{4, 3, 0, -1} {
		s.ask(fmt.Sprint("to ", count), grow(t, count))
	}
	s.ask("too few assignments", grow(t, 6, []int32{1}))
	s.ask("unknown broker", grow(t, 5, []int32{2}))
	s.ask("broker twice", grow(t, 5, []int32{1, 1}))
	s.ask("no broker", grow(t, 5, []int32{}))
	s.ask("unknown topic", grow(s.unknownTopic(), 2))
	s.ask("named twice", with(grow(t, 5), func(r *kmsg.CreatePartitionsRequest) { r.Topics = append(r.Topics, r.Topics...) }))
	s.ask("validate only", with(grow(t, 9), func(r *kmsg.CreatePartitionsRequest) { r.ValidateOnly = true }))
	s.ask("what there is", metadata(t.name))
	s.ask("produce to a new one", produce(t, 3, plain(keyed("a"))))
}
