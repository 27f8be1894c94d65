package group

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firnlog/firn/broker/internal/statelog"
)

// Type is Kafka's name for the kind of group that a Machine holds.
const Type = "classic"

// List returns every group, in no order.
func (m *Machine) List() []kmsg.ListGroupsResponseGroup {
	groups := make([]kmsg.ListGroupsResponseGroup, 0, len(m.groups))
	for _, g := range m.groups {
		groups = append(groups, kmsg.ListGroupsResponseGroup{Group: g.id, ProtocolType: g.protocolType, GroupState: g.state.String(), GroupType: Type})
	}
	return groups
}

// Describe returns a group and its members, with their last assignments. Only a
// stable group shows its protocol and what they say under it.
func (m *Machine) Describe(id string) (d kmsg.DescribeGroupsResponseGroup, found bool) {
	d = kmsg.NewDescribeGroupsResponseGroup()
	d.Group, d.State = id, "Dead"
	g := m.groups[id]
	if g == nil {
		return d, false
	}
	d.State, d.ProtocolType = g.state.String(), g.protocolType
	for _, mem := range g.members {
		described := kmsg.DescribeGroupsResponseGroupMember{
			MemberID: mem.id, InstanceID: mem.instance, ClientID: mem.clientID, ClientHost: mem.clientHost, MemberAssignment: mem.assignment,
		}
		if g.state == stable {
			d.Protocol, described.ProtocolMetadata = *g.protocol, mem.metadata(*g.protocol)
		}
		d.Members = append(d.Members, described)
	}
	return d, true
}

// Delete removes a group that has no members, with its offsets, and returns an error code.
func (m *Machine) Delete(t *statelog.Turn, id string) int16 {
	g := m.groups[id]
	switch {
	case g == nil:
		return kerr.GroupIDNotFound.Code
	case g.state != empty:
		return kerr.NonEmptyGroup.Code
	}
	m.deleteGroup(t, g)
	return 0
}

func (m *Machine) deleteGroup(t *statelog.Turn, g *group) {
	m.deleteOffsets(t, g, func(partition, offset) bool { return true })
	t.Store(groupKey(g.id), nil)
	m.dropGroup(g)
}

// DeleteOffsets removes offsets of topics that no member reads.
func (m *Machine) DeleteOffsets(t *statelog.Turn, req *kmsg.OffsetDeleteRequest) *kmsg.OffsetDeleteResponse {
	g := m.groups[req.Group]
	switch {
	case req.Group == "":
		return &kmsg.OffsetDeleteResponse{ErrorCode: kerr.InvalidGroupID.Code}
	case g == nil:
		return &kmsg.OffsetDeleteResponse{ErrorCode: kerr.GroupIDNotFound.Code}
	case g.state != empty && g.protocolType != consumerType:
		return &kmsg.OffsetDeleteResponse{ErrorCode: kerr.NonEmptyGroup.Code}
	}
	resp, inUse := &kmsg.OffsetDeleteResponse{}, g.subscriptions()
	for _, asked := range req.Topics {
		topic, result := m.catalog.Topic(asked.Topic), kmsg.OffsetDeleteResponseTopic{Topic: asked.Topic}
		for _, p := range asked.Partitions {
			var err *kerr.Error
			switch {
			case topic == nil || p.Partition < 0 || p.Partition >= topic.Partitions:
				err = kerr.UnknownTopicOrPartition
			case inUse(asked.Topic):
				err = kerr.GroupSubscribedToTopic
			default:
				m.deleteOffset(t, g, partition{asked.Topic, p.Partition})
			}
			result.Partitions = append(result.Partitions, kmsg.OffsetDeleteResponseTopicPartition{Partition: p.Partition, ErrorCode: code(err)})
		}
		resp.Topics = append(resp.Topics, result)
	}
	return resp
}
