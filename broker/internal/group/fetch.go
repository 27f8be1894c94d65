package group

import (
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Fetch returns a group's offsets for the partitions asked, or all of them if
// its topics are nil. Every offset is stable, since none waits for a transaction.
func (m *Machine) Fetch(version int16, asked kmsg.OffsetFetchRequestGroup) kmsg.OffsetFetchResponseGroup {
	var offsets map[partition]offset
	if g := m.groups[asked.Group]; g != nil {
		offsets = g.offsets
	}
	resp := kmsg.OffsetFetchResponseGroup{Group: asked.Group}
	if asked.Topics == nil {
		resp.Topics = allOffsets(offsets)
	}
	for _, t := range asked.Topics {
		// A name that is unknown merely has no offsets.
		name, failure := t.Topic, int16(0)
		if topic, err := m.topic(version, t.Topic, t.TopicID); err == nil {
			name = topic.Name
		} else if err == kerr.UnknownTopicID {
			failure = err.Code
		}
		result := kmsg.OffsetFetchResponseGroupTopic{Topic: t.Topic, TopicID: t.TopicID}
		for _, number := range t.Partitions {
			p := Uncommitted(number, failure)
			if o, ok := offsets[partition{name, number}]; ok {
				p = o.describe(number)
			}
			result.Partitions = append(result.Partitions, p)
		}
		resp.Topics = append(resp.Topics, result)
	}
	return resp
}

func allOffsets(offsets map[partition]offset) (topics []kmsg.OffsetFetchResponseGroupTopic) {
	for _, p := range slices.SortedFunc(maps.Keys(offsets), partition.compare) {
		if len(topics) == 0 || topics[len(topics)-1].Topic != p.topic {
			topics = append(topics, kmsg.OffsetFetchResponseGroupTopic{Topic: p.topic, TopicID: offsets[p].topicID})
		}
		t := &topics[len(topics)-1]
		t.Partitions = append(t.Partitions, offsets[p].describe(p.number))
	}
	return topics
}

// Uncommitted is the answer for a partition that has no offset to show.
func Uncommitted(number int32, code int16) kmsg.OffsetFetchResponseGroupTopicPartition {
	return kmsg.OffsetFetchResponseGroupTopicPartition{Partition: number, Offset: -1, LeaderEpoch: -1, Metadata: new(""), ErrorCode: code}
}

func (o offset) describe(number int32) kmsg.OffsetFetchResponseGroupTopicPartition {
	return kmsg.OffsetFetchResponseGroupTopicPartition{Partition: number, Offset: o.offset, LeaderEpoch: o.leaderEpoch, Metadata: new(o.metadata)}
}
