package broker

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func joinRequest(group string) *kmsg.JoinGroupRequest {
	return &kmsg.JoinGroupRequest{
		Version: 3, Group: group, SessionTimeoutMillis: 600_000, RebalanceTimeoutMillis: 600_000,
		ProtocolType: "connect", Protocols: []kmsg.JoinGroupRequestProtocol{{Name: "own", Metadata: []byte("\xff\x00data")}},
	}
}

// lead joins a group that has no members, and assigns itself "share".
func (c *client) lead(join *kmsg.JoinGroupRequest, syncVersion int16) *kmsg.HeartbeatRequest {
	c.t.Helper()
	joined := ask[*kmsg.JoinGroupResponse](c, join)
	if join.Version >= 4 {
		expectCode(c.t, joined.ErrorCode, kerr.MemberIDRequired)
		join.MemberID = joined.MemberID
		joined = ask[*kmsg.JoinGroupResponse](c, join)
	}
	expectCode(c.t, joined.ErrorCode, nil)
	expectEqual(c.t, "the leader's own data", joined.Members[0].ProtocolMetadata, join.Protocols[0].Metadata)
	synced := ask[*kmsg.SyncGroupResponse](c, &kmsg.SyncGroupRequest{
		Version: syncVersion, Group: join.Group, Generation: joined.Generation, MemberID: joined.MemberID,
		GroupAssignment: []kmsg.SyncGroupRequestGroupAssignment{{MemberID: joined.LeaderID, MemberAssignment: []byte("share")}},
	})
	expectEqual(c.t, "assignment", string(synced.MemberAssignment), "share")
	return &kmsg.HeartbeatRequest{Version: 4, Group: join.Group, Generation: joined.Generation, MemberID: joined.MemberID}
}

// form returns the heartbeat of a new group's only member.
func (c *client) form(group string) *kmsg.HeartbeatRequest {
	c.t.Helper()
	return c.lead(joinRequest(group), 5)
}

func (c *client) heartbeat(req *kmsg.HeartbeatRequest) int16 {
	c.t.Helper()
	return ask[*kmsg.HeartbeatResponse](c, req).ErrorCode
}

// commitRequest commits for partition 0, from outside the group.
func commitRequest(group, topic string, offset int64) *kmsg.OffsetCommitRequest {
	return &kmsg.OffsetCommitRequest{Version: 9, Group: group, Generation: -1, RetentionTimeMillis: -1, Topics: []kmsg.OffsetCommitRequestTopic{
		{Topic: topic, Partitions: []kmsg.OffsetCommitRequestTopicPartition{{Offset: offset, LeaderEpoch: 3}}},
	}}
}

func (c *client) tryCommit(req *kmsg.OffsetCommitRequest) int16 {
	c.t.Helper()
	return ask[*kmsg.OffsetCommitResponse](c, req).Topics[0].Partitions[0].ErrorCode
}

func (c *client) commit(group, topic string, offset int64) {
	c.t.Helper()
	expectCode(c.t, c.tryCommit(commitRequest(group, topic, offset)), nil)
}

// committedRequest asks for partition 0, in the fields of every version.
func committedRequest(group, topic string) *kmsg.OffsetFetchRequest {
	return &kmsg.OffsetFetchRequest{
		Version: 9, RequireStable: true, Group: group, Topics: []kmsg.OffsetFetchRequestTopic{{Topic: topic, Partitions: []int32{0}}},
		Groups: []kmsg.OffsetFetchRequestGroup{{Group: group, MemberEpoch: -1, Topics: []kmsg.OffsetFetchRequestGroupTopic{{Topic: topic, Partitions: []int32{0}}}}},
	}
}

func (c *client) fetchOffset(req *kmsg.OffsetFetchRequest) kmsg.OffsetFetchResponseTopicPartition {
	c.t.Helper()
	resp := ask[*kmsg.OffsetFetchResponse](c, req)
	if req.Version < firstOffsetFetchWithGroups {
		expectCode(c.t, resp.ErrorCode, nil)
		return resp.Topics[0].Partitions[0]
	}
	expectCode(c.t, resp.Groups[0].ErrorCode, nil)
	return kmsg.OffsetFetchResponseTopicPartition(resp.Groups[0].Topics[0].Partitions[0])
}

func (c *client) committed(group, topic string) int64 {
	c.t.Helper()
	return c.fetchOffset(committedRequest(group, topic)).Offset
}

func (c *client) describeGroup(version int16, group string) kmsg.DescribeGroupsResponseGroup {
	c.t.Helper()
	return ask[*kmsg.DescribeGroupsResponse](c, &kmsg.DescribeGroupsRequest{Version: version, Groups: []string{group}}).Groups[0]
}

func (c *client) groupNames(req *kmsg.ListGroupsRequest) (names []string) {
	c.t.Helper()
	resp := ask[*kmsg.ListGroupsResponse](c, req)
	expectCode(c.t, resp.ErrorCode, nil)
	for _, g := range resp.Groups {
		names = append(names, g.Group)
	}
	return names
}
