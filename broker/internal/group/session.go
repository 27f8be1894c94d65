package group

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firnlog/firn/broker/internal/statelog"
	"github.com/firnlog/firn/internal/clock"
)

// Heartbeat renews a member's session, and returns the response's error code.
func (m *Machine) Heartbeat(t *statelog.Turn, req *kmsg.HeartbeatRequest) int16 {
	if req.Group == "" {
		return kerr.InvalidGroupID.Code
	}
	g := m.groups[req.Group]
	mem, err := g.current(req.MemberID, req.InstanceID, req.Generation)
	if err != nil {
		return err.Code
	}
	m.renew(t, g, mem)
	if g.state == preparing {
		return kerr.RebalanceInProgress.Code
	}
	return 0
}

// Leave removes req.Members. A static member may be named by its instance alone.
func (m *Machine) Leave(t *statelog.Turn, req *kmsg.LeaveGroupRequest) *kmsg.LeaveGroupResponse {
	if req.Group == "" {
		return &kmsg.LeaveGroupResponse{ErrorCode: kerr.InvalidGroupID.Code}
	}
	g, resp, left := m.groups[req.Group], &kmsg.LeaveGroupResponse{}, false
	for _, leaver := range req.Members {
		id := leaver.MemberID
		if g != nil && id == "" && leaver.InstanceID != nil && g.byInstance[*leaver.InstanceID] != nil {
			id = g.byInstance[*leaver.InstanceID].id
		}
		mem, err := g.identify(id, leaver.InstanceID)
		if err == nil {
			m.removeMember(t, g, mem)
			left = true
		} else if g != nil && m.removePending(g, id) {
			err = nil
		}
		resp.Members = append(resp.Members, kmsg.LeaveGroupResponseMember{MemberID: leaver.MemberID, InstanceID: leaver.InstanceID, ErrorCode: code(err)})
	}
	if left {
		m.rebalance(t, g, "left")
	} else if g != nil {
		m.endJoinIfAllCame(t, g)
	}
	return resp
}

func (m *Machine) renew(t *statelog.Turn, g *group, mem *member) {
	if !mem.isNew {
		mem.deadline = m.wake(g, t.Now+int64(mem.sessionMs))
	}
}

// expireMembers ends the sessions that have run out. A member that waits for an
// answer cannot send heartbeats, so its session begins again with the answer.
func (m *Machine) expireMembers(t *statelog.Turn, g *group) {
	for id, deadline := range g.pending {
		if deadline <= t.Now {
			m.removePending(g, id)
		}
	}
	for _, mem := range g.members {
		if mem.deadline <= t.Now && !mem.isNew && (mem.joining != 0 || mem.syncing != 0) {
			mem.deadline = clock.Never
		}
	}
	if m.removeMembers(t, g, func(mem *member) bool { return mem.deadline <= t.Now }) {
		m.rebalance(t, g, "session_timeout")
	} else {
		m.endJoinIfAllCame(t, g)
	}
}
