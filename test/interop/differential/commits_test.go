package differential

import (
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

var commitScenarios = []scenario{
	{"commit alone", commitAlone, each(kmsg.OffsetCommit, kmsg.OffsetFetch)},
	{"commit in a group", commitInGroup, each(kmsg.OffsetCommit)},
	{"delete offsets", deleteOffsetsGoodAndBad, each(kmsg.OffsetDelete)},
}

type committed = kmsg.OffsetCommitRequestTopicPartition

func offset(partition int32, offset int64) committed {
	return committed{Partition: partition, Offset: offset, Timestamp: -1, LeaderEpoch: -1}
}

func (m *member) commit(t topic, offsets ...committed) *kmsg.OffsetCommitRequest {
	return &kmsg.OffsetCommitRequest{
		Group: m.group, Generation: m.generation, MemberID: m.id, InstanceID: m.instance, RetentionTimeMillis: -1,
		Topics: []kmsg.OffsetCommitRequestTopic{{Topic: t.name, TopicID: t.id, Partitions: offsets}},
	}
}

// fetchOffsets asks for the first four partitions of each topic. With no topics it asks for all.
func fetchOffsets(group string, topics ...topic) *kmsg.OffsetFetchRequest {
	partitions := []int32{0, 1, 2, 3}
	req := &kmsg.OffsetFetchRequest{Group: group, Groups: []kmsg.OffsetFetchRequestGroup{{Group: group, MemberEpoch: -1}}}
	for _, t := range topics {
		req.Topics = append(req.Topics, kmsg.OffsetFetchRequestTopic{Topic: t.name, Partitions: partitions})
		req.Groups[0].Topics = append(req.Groups[0].Topics, kmsg.OffsetFetchRequestGroupTopic{Topic: t.name, TopicID: t.id, Partitions: partitions})
	}
	return req
}

func commitAlone(s *script) {
	const maxMetadata = 4096
	t, other, unknown := s.topic("t", 3), s.topic("other", 1), s.unknownTopic()
	m := s.member("g", "ada")
	noted := func(partition int32, metadata string) committed {
		return committed{Partition: partition, Offset: 7, Timestamp: -1, LeaderEpoch: 4, Metadata: &metadata}
	}
	s.ask("nothing yet", fetchOffsets(m.group, t))
	s.ask("nothing at all yet", fetchOffsets(m.group))
	s.ask("good", m.commit(t, offset(0, 100), noted(1, "a note")))
	s.ask("negative", m.commit(other, offset(0, -5)))
	s.ask("fetch", fetchOffsets(m.group, t, other, unknown))
	s.ask("good and bad together", m.commit(t, noted(0, strings.Repeat("x", maxMetadata)), noted(1, strings.Repeat("x", maxMetadata+1)), offset(3, 1), offset(-1, 1)))
	s.ask("a partition twice", m.commit(other, offset(0, 8), offset(0, 9)))
	s.ask("unknown topic", m.commit(unknown, offset(0, 1)))
	s.ask("no partitions", m.commit(t))
	s.ask("with a generation", m.but(func(m *member) { m.generation = 1 }).commit(t, offset(2, 1)))
	s.ask("with a generation, in an unknown group", m.but(func(m *member) { unknownGroup(m); m.generation = 1 }).commit(t, offset(2, 1)))
	s.ask("fetch all", fetchOffsets(m.group))
	s.ask("fetch stable offsets", with(fetchOffsets(m.group, other), func(r *kmsg.OffsetFetchRequest) { r.RequireStable = true }))
	s.ask("fetch two groups", with(fetchOffsets(m.group, other), func(r *kmsg.OffsetFetchRequest) {
		r.Groups = append(r.Groups, fetchOffsets(s.name("nobody"), other).Groups...)
	}))

	s.must(deleteTopics(topic{name: other.name}))
	s.ask("a deleted topic's offsets go", fetchOffsets(m.group, s.topic("other", 1)))
}

func commitInGroup(s *script) {
	t := s.topic("t", 1)
	ada, bob := s.member("g", "ada"), s.member("g", "bob")
	ada.join("ada joins")
	s.ask("before the sync", ada.commit(t, offset(0, 1)))
	s.must(ada.sync(ada))
	s.ask("stable", ada.commit(t, offset(0, 2)))
	s.ask("past generation", ada.but(pastGeneration).commit(t, offset(0, 3)))
	s.ask("next generation", ada.but(nextGeneration).commit(t, offset(0, 4)))
	s.ask("unknown id", ada.but(stranger).commit(t, offset(0, 5)))
	s.ask("from outside", bob.commit(t, offset(0, 6)))
	s.ask("from outside, to an unknown partition", bob.commit(t, offset(0, 6), offset(1, 6)))
	s.ask("what counted", fetchOffsets(ada.group))

	bobJoined := bob.beginJoin("bob joins")
	ada.awaitRebalance()
	s.ask("in mid-rebalance", ada.commit(t, offset(0, 7)))
	s.must(ada.leave())
	bobJoined()
	s.must(bob.leave())
	s.ask("after leaving", bob.commit(t, offset(0, 8)))
	s.ask("offsets outlive the members", fetchOffsets(ada.group))
	s.ask("from outside, once empty", s.member("g", "eve").commit(t, offset(0, 9)))
}

func deleteOffsets(group string, t topic, partitions ...int32) *kmsg.OffsetDeleteRequest {
	asked := kmsg.OffsetDeleteRequestTopic{Topic: t.name}
	for _, p := range partitions {
		asked.Partitions = append(asked.Partitions, kmsg.OffsetDeleteRequestTopicPartition{Partition: p})
	}
	return &kmsg.OffsetDeleteRequest{Group: group, Topics: []kmsg.OffsetDeleteRequestTopic{asked}}
}

func deleteOffsetsGoodAndBad(s *script) {
	t, other := s.topic("t", 3), s.topic("other", 1)
	try := func(name, group string, t topic, partitions ...int32) {
		s.ask(name, deleteOffsets(group, t, partitions...))
	}
	simple := s.member("simple", "ada")
	s.must(simple.commit(t, offset(0, 1), offset(1, 1)))
	try("committed, not committed and unknown", simple.group, t, 0, 2, 3)
	try("unknown topic", simple.group, s.unknownTopic(), 0)
	try("unknown group", s.name("unknown"), t, 0)
	try("no group", "", t, 0)
	s.ask("what is left", fetchOffsets(simple.group))

	consumer := s.member("consumers", "bob")
	consumer.kind, consumer.metadata = "consumer", (&kmsg.ConsumerMemberMetadata{Topics: []string{t.name}}).AppendTo(nil)
	consumer.settle()
	s.must(consumer.commit(t, offset(0, 1)))
	s.must(consumer.commit(other, offset(0, 1)))
	try("a subscribed topic", consumer.group, t, 0)
	try("another topic", consumer.group, other, 0)
	s.ask("what the consumers have left", fetchOffsets(consumer.group))
	try("a group of another kind", s.member("workers", "carl").settle().group, t, 0)
}
