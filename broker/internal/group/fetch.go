package group

import (
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Fetch returns a group's offsets for the partitions asked, or all of them if
// its topics are nil. With stable, one that a transaction may yet change is an error.
func (m *Machine) Fetch(version int16, asked kmsg.OffsetFetchRequestGroup, stable bool) kmsg.OffsetFetchResponseGroup {
	g := m.groups[asked.Group]
	if g == nil {
		g = &group{}
	}
	resp := kmsg.OffsetFetchResponseGroup{Group: asked.Group}
	if asked.Topics == nil {
		resp.Topics = g.allOffsets(stable)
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
			if failure == 0 {
				p = g.describeOffset(partition{name, number}, stable)
			}
			result.Partitions = append(result.Partitions, p)
		}
		resp.Topics = append(resp.Topics, result)
	}
	return resp
}

func (g *group) allOffsets(stable bool) (topics []kmsg.OffsetFetchResponseGroupTopic) {
	for _, p := range slices.SortedFunc(maps.Keys(g.offsets), partition.compare) {
		if len(topics) == 0 || topics[len(topics)-1].Topic != p.topic {
			topics = append(topics, kmsg.OffsetFetchResponseGroupTopic{Topic: p.topic, TopicID: g.offsets[p].topicID})
		}
		t := &topics[len(topics)-1]
		t.Partitions = append(t.Partitions, g.describeOffset(p, stable))
	}
	return topics
}

// Uncommitted is the answer for a partition that has no offset to show.
func Uncommitted(number int32, code int16) kmsg.OffsetFetchResponseGroupTopicPartition {
	return kmsg.OffsetFetchResponseGroupTopicPartition{Partition: number, Offset: -1, LeaderEpoch: -1, Metadata: new(""), ErrorCode: code}
}

func (g *group) describeOffset(p partition, stable bool) kmsg.OffsetFetchResponseGroupTopicPartition {
	o, ok := g.offsets[p]
	switch {
	case stable && len(g.staged[p]) > 0:
		return Uncommitted(p.number, kerr.UnstableOffsetCommit.Code)
	case !ok:
		return Uncommitted(p.number, 0)
	}
	return kmsg.OffsetFetchResponseGroupTopicPartition{Partition: p.number, Offset: o.offset, LeaderEpoch: o.leaderEpoch, Metadata: new(o.metadata)}
}
