package group

import (
	"encoding/binary"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firnlog/firn/broker/internal/statelog"
)

// The records are Kafka's own, so that its tools can read the topic. A key's
// version says what it is the key of.
const (
	offsetKeyVersion   = 1
	offsetValueVersion = 4 // the first with a topic id
	groupKeyVersion    = 2
	groupValueVersion  = 3

	// expiresTag is a tagged field of Firn's own, which Kafka skips. Kafka keeps
	// an expiry time only in a version that has no topic id.
	expiresTag = 10_000
)

func offsetKey(group string, p partition) []byte {
	return (&kmsg.OffsetCommitKey{Version: offsetKeyVersion, Group: group, Topic: p.topic, Partition: p.number}).AppendTo(nil)
}

func offsetValue(o offset) []byte {
	v := kmsg.OffsetCommitValue{
		Version: offsetValueVersion, Offset: o.offset, LeaderEpoch: o.leaderEpoch, Metadata: o.metadata,
		CommitTimestamp: o.committed, TopicID: o.topicID,
	}
	if o.expires != 0 {
		v.UnknownTags.Set(expiresTag, binary.BigEndian.AppendUint64(nil, uint64(o.expires)))
	}
	return v.AppendTo(nil)
}

func groupKey(id string) []byte {
	return (&kmsg.GroupMetadataKey{Version: groupKeyVersion, Group: id}).AppendTo(nil)
}

// storeGroup stores a group that is stable or empty. A rebalance under way is
// not stored: after a restart its members join again.
func (m *Machine) storeGroup(t *statelog.Turn, g *group) {
	g.stored = &kmsg.GroupMetadataValue{
		Version: groupValueVersion, ProtocolType: g.protocolType, Generation: g.generation, Protocol: g.protocol, CurrentStateTimestamp: g.since,
	}
	if g.leader != nil {
		g.stored.Leader = new(g.leader.id)
	}
	for _, mem := range g.members {
		g.stored.Members = append(g.stored.Members, kmsg.GroupMetadataValueMember{
			MemberID: mem.id, InstanceID: mem.instance, ClientID: mem.clientID, ClientHost: mem.clientHost,
			RebalanceTimeoutMillis: mem.rebalanceMs, SessionTimeoutMillis: mem.sessionMs,
			Subscription: mem.metadata(*g.protocol), Assignment: mem.assignment,
		})
	}
	t.Store(groupKey(g.id), g.stored.AppendTo(nil))
}

// storeInstance puts a static member's new id into the group's last record. If
// a restart brought the old id back, the live process would be fenced for good.
func (m *Machine) storeInstance(t *statelog.Turn, g *group, mem *member) {
	if mem.instance == nil || g.stored == nil {
		return
	}
	for i := range g.stored.Members {
		if old := &g.stored.Members[i]; old.InstanceID != nil && *old.InstanceID == *mem.instance {
			if *g.stored.Leader == old.MemberID {
				g.stored.Leader = new(mem.id)
			}
			old.MemberID = mem.id
			t.Store(groupKey(g.id), g.stored.AppendTo(nil))
		}
	}
}
