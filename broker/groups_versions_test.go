package broker

import (
	"fmt"
	"maps"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firnlog/firn/internal/uid"
)

// prompt returns a client of a broker of its own, whose groups form at once.
func prompt(t testing.TB) *client {
	b, _, _ := startFaulty(t, noDelay, oneCoordinator)
	return b.client
}

func init() {
	maps.Copy(uses, map[kmsg.Key]func(*client, int16, uid.ID){
		kmsg.FindCoordinator: func(c *client, v int16, _ uid.ID) {
			self := ask[*kmsg.MetadataResponse](c, metadataRequest("t")).Brokers[0]
			resp := ask[*kmsg.FindCoordinatorResponse](c, &kmsg.FindCoordinatorRequest{Version: v, CoordinatorKey: "a", CoordinatorKeys: []string{"a", "b"}})
			if v >= firstFindWithBatch {
				expectEqual(c.t, "the second", resp.Coordinators[1], kmsg.FindCoordinatorResponseCoordinator{Key: "b", NodeID: self.NodeID, Host: self.Host, Port: self.Port})
			} else {
				expectEqual(c.t, "coordinator", *resp, kmsg.FindCoordinatorResponse{Version: v, NodeID: self.NodeID, Host: self.Host, Port: self.Port})
			}
		},
		kmsg.JoinGroup: func(c *client, v int16, _ uid.ID) { prompt(c.t).lead(at(v, joinRequest("g")), 5) },
		kmsg.SyncGroup: func(c *client, v int16, _ uid.ID) { prompt(c.t).lead(joinRequest("g"), v) },
		kmsg.Heartbeat: func(c *client, v int16, _ uid.ID) {
			c = prompt(c.t)
			expectCode(c.t, c.heartbeat(at(v, c.form("g"))), nil)
		},
		kmsg.LeaveGroup: func(c *client, v int16, _ uid.ID) {
			c = prompt(c.t)
			member := c.form("g")
			req := &kmsg.LeaveGroupRequest{Version: v, Group: member.Group, MemberID: member.MemberID, Members: []kmsg.LeaveGroupRequestMember{{MemberID: member.MemberID}}}
			for _, want := range []error{nil, kerr.UnknownMemberID} {
				if resp := ask[*kmsg.LeaveGroupResponse](c, req); v < firstLeaveWithBatch {
					expectCode(c.t, resp.ErrorCode, want)
				} else {
					expectCode(c.t, resp.ErrorCode, nil)
					expectCode(c.t, resp.Members[0].ErrorCode, want)
				}
			}
		},
		kmsg.OffsetCommit: func(c *client, v int16, id uid.ID) {
			req := at(v, commitRequest(fmt.Sprint("committed-", v), "t", 7))
			req.Topics[0].TopicID = id
			expectCode(c.t, c.tryCommit(req), nil)
			got := c.fetchOffset(committedRequest(req.Group, "t"))
			expectEqual(c.t, "offset", got.Offset, 7)
			expectEqual(c.t, "epoch", got.LeaderEpoch, map[bool]int32{false: -1, true: 3}[v >= 6])
		},
		kmsg.OffsetFetch: func(c *client, v int16, id uid.ID) {
			req := at(v, committedRequest(fmt.Sprint("fetched-", v), "t"))
			req.Groups[0].Topics[0].TopicID = id
			expectEqual(c.t, "an uncommitted offset", c.fetchOffset(req), kmsg.OffsetFetchResponseTopicPartition{Offset: -1, LeaderEpoch: -1, Metadata: new("")})
			c.commit(req.Group, "t", 7)
			expectEqual(c.t, "offset", c.fetchOffset(req).Offset, 7)
			if v >= firstOffsetFetchWithError {
				req.Topics, req.Groups[0].Topics = nil, nil
				expectEqual(c.t, "the first of all offsets", c.fetchOffset(req).Offset, 7)
			}
		},
		kmsg.OffsetDelete: func(c *client, v int16, _ uid.ID) {
			c.commit("forgetful", "t", 7)
			resp := ask[*kmsg.OffsetDeleteResponse](c, &kmsg.OffsetDeleteRequest{Version: v, Group: "forgetful", Topics: []kmsg.OffsetDeleteRequestTopic{
				{Topic: "t", Partitions: []kmsg.OffsetDeleteRequestTopicPartition{{}}},
			}})
			expectCode(c.t, resp.Topics[0].Partitions[0].ErrorCode, nil)
			expectEqual(c.t, "offset", c.committed("forgetful", "t"), -1)
		},
		kmsg.DescribeGroups: func(c *client, v int16, _ uid.ID) {
			c = prompt(c.t)
			member := c.form("g")
			expectEqual(c.t, "members", c.describeGroup(v, member.Group).Members, []kmsg.DescribeGroupsResponseGroupMember{{
				MemberID: member.MemberID, ClientID: "test", ClientHost: "/127.0.0.1", ProtocolMetadata: []byte("\xff\x00data"), MemberAssignment: []byte("share"),
			}})
			missing := c.describeGroup(v, "missing")
			expectEqual(c.t, "state", missing.State, "Dead")
			expectEqual(c.t, "not found", missing.ErrorCode == kerr.GroupIDNotFound.Code, v >= firstDescribeWithNotFound)
		},
		kmsg.ListGroups: func(c *client, v int16, _ uid.ID) {
			c.commit("listed", "t", 7)
			expectMention(c.t, fmt.Sprint(c.groupNames(&kmsg.ListGroupsRequest{Version: v})), "listed")
		},
		kmsg.DeleteGroups: func(c *client, v int16, _ uid.ID) {
			c.commit("doomed", "t", 7)
			results := ask[*kmsg.DeleteGroupsResponse](c, &kmsg.DeleteGroupsRequest{Version: v, Groups: []string{"doomed", "missing"}}).Groups
			expectCode(c.t, results[0].ErrorCode, nil)
			expectCode(c.t, results[1].ErrorCode, kerr.GroupIDNotFound)
			expectEqual(c.t, "offset", c.committed("doomed", "t"), -1)
		},
	})
}
