package group

import (
	"bytes"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firnlog/firn/broker/internal/statelog"
)

// Sync replies to caller with a *kmsg.SyncGroupResponse, once the leader has
// sent the assignment or the group has moved on.
func (m *Machine) Sync(t *statelog.Turn, caller statelog.Caller, req *kmsg.SyncGroupRequest) {
	g := m.groups[req.Group]
	mem, err := g.current(req.MemberID, req.InstanceID, req.Generation)
	switch {
	case req.Group == "":
		err = kerr.InvalidGroupID
	case err != nil:
	case differ(req.ProtocolType, &g.protocolType) || differ(req.Protocol, g.protocol):
		err = kerr.InconsistentGroupProtocol
	case g.state == preparing:
		err = kerr.RebalanceInProgress
	}
	if err != nil {
		t.Reply(caller, &kmsg.SyncGroupResponse{ErrorCode: err.Code})
		return
	}

	mem.turnAway(t, kerr.RebalanceInProgress, mem.id) // an earlier try
	mem.syncing, mem.owesSync = caller, false
	switch {
	case g.state == stable:
		m.answerSync(t, g, mem, nil)
	case mem == g.leader:
		m.assign(t, g, req.GroupAssignment)
	}
}

func differ(a, b *string) bool { return a != nil && b != nil && *a != *b }

// assign completes a rebalance. Members that the leader left out get nothing.
func (m *Machine) assign(t *statelog.Turn, g *group, assignments []kmsg.SyncGroupRequestGroupAssignment) {
	shares, more := map[string][]byte{}, 0
	for _, a := range assignments {
		shares[a.MemberID] = a.MemberAssignment
	}
	for _, mem := range g.members {
		more += len(shares[mem.id]) - len(mem.assignment)
	}
	if !m.roomInGroup(g, more) {
		m.answerSyncs(t, g, kerr.UnknownServerError) // Kafka's answer when it cannot store one
		m.rebalance(t, g, "too_large")
		return
	}

	for _, mem := range g.members {
		m.edit(g, mem, func() { mem.assignment = bytes.Clone(shares[mem.id]) })
	}
	m.setState(g, stable, t.Now)
	m.storeGroup(t, g)
	m.checkOffsetsSoon(t, g)
	m.answerSyncs(t, g, nil)
}

func (m *Machine) answerSyncs(t *statelog.Turn, g *group, err *kerr.Error) {
	for _, mem := range g.members {
		if mem.syncing != 0 {
			m.answerSync(t, g, mem, err)
		}
	}
}

func (m *Machine) answerSync(t *statelog.Turn, g *group, mem *member, err *kerr.Error) {
	resp := &kmsg.SyncGroupResponse{ErrorCode: code(err)}
	if err == nil {
		resp.ProtocolType, resp.Protocol, resp.MemberAssignment = new(g.protocolType), g.protocol, mem.assignment
	}
	t.Reply(mem.syncing, resp)
	mem.syncing = 0
	m.renew(t, g, mem)
}

func code(err *kerr.Error) int16 {
	if err == nil {
		return 0
	}
	return err.Code
}
