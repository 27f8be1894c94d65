package group

import (
	"bytes"
	"cmp"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firnlog/firn/broker/internal/statelog"
)

const (
	// From these versions on, a client asks for its id before it joins, and a
	// leader can be told not to assign.
	firstJoinWithKnownID = 4
	firstJoinWithSkip    = 9

	// newMemberMs bounds a first join. A client that gave up on it may never
	// have learnt its id, and so cannot leave.
	newMemberMs = 5 * 60_000
)

// Client is who sent a JoinGroup.
type Client struct {
	ID, Host string
	// Nonce is unique to the request. It ends any member id that is handed out.
	Nonce string
}

// JoinRefusal returns a failed JoinGroup's response.
func JoinRefusal(code int16, memberID string) *kmsg.JoinGroupResponse {
	return &kmsg.JoinGroupResponse{ErrorCode: code, Generation: -1, MemberID: memberID}
}

// Join replies to caller with a *kmsg.JoinGroupResponse, at the latest when the
// group's join phase ends.
func (m *Machine) Join(t *statelog.Turn, caller statelog.Caller, client Client, req *kmsg.JoinGroupRequest) {
	switch err := m.join(t, caller, client, req); {
	case err == kerr.GroupMaxSizeReached:
		t.Reply(caller, JoinRefusal(err.Code, ""))
	case err != nil:
		t.Reply(caller, JoinRefusal(err.Code, req.MemberID))
	}
}

func (m *Machine) join(t *statelog.Turn, caller statelog.Caller, client Client, req *kmsg.JoinGroupRequest) *kerr.Error {
	if err := m.checkJoin(req); err != nil {
		return err
	}
	g := m.groups[req.Group]
	switch {
	case g == nil && req.MemberID != "":
		return kerr.UnknownMemberID
	case !g.understands(req):
		return kerr.InconsistentGroupProtocol
	case g == nil && !m.roomForGroup(req.Group):
		return kerr.GroupMaxSizeReached
	case g == nil:
		g = m.addGroup(req.Group)
		g.since = t.Now
		m.storeGroup(t, g)
		m.checkOffsetsSoon(t, g)
	}

	// known is the member that the applicant is, or takes the place of.
	var known *member
	_, pending := g.pending[req.MemberID]
	switch {
	case req.MemberID == "" && req.InstanceID != nil:
		known = g.byInstance[*req.InstanceID]
	case req.MemberID != "" && (!pending || req.InstanceID != nil):
		var err *kerr.Error
		if known, err = g.identify(req.MemberID, req.InstanceID); err != nil {
			return err
		}
	}
	applicant := newApplicant(caller, client, req)
	if err := m.admit(t, g, applicant, known); err != nil {
		return err
	}

	switch {
	case known != nil && req.MemberID == "":
		m.replace(t, g, known, applicant, req.Version)
	case known != nil:
		m.rejoin(t, g, known, applicant)
	case !pending && req.InstanceID == nil && req.Version >= firstJoinWithKnownID:
		m.addPending(g, applicant.id, t.Now+int64(applicant.sessionMs))
		t.Reply(caller, JoinRefusal(kerr.MemberIDRequired.Code, applicant.id))
	default:
		m.welcome(t, g, applicant, req.ProtocolType)
	}
	return nil
}

func (m *Machine) checkJoin(req *kmsg.JoinGroupRequest) *kerr.Error {
	longName := func(p kmsg.JoinGroupRequestProtocol) bool { return len(p.Name) > maxNameBytes }
	switch {
	case req.Group == "" || len(req.Group) > maxNameBytes:
		return kerr.InvalidGroupID
	case req.SessionTimeoutMillis < m.config.MinSessionMs || req.SessionTimeoutMillis > m.config.MaxSessionMs:
		return kerr.InvalidSessionTimeout
	case len(req.Protocols) > maxProtocols, slices.ContainsFunc(req.Protocols, longName),
		len(req.ProtocolType) > maxNameBytes, req.InstanceID != nil && len(*req.InstanceID) > maxNameBytes:
		return kerr.InvalidRequest
	}
	return nil
}

// understands reports whether req has a protocol that every member has. g may be nil.
func (g *group) understands(req *kmsg.JoinGroupRequest) bool {
	if g == nil || len(g.members) == 0 {
		return req.ProtocolType != "" && len(req.Protocols) > 0
	}
	return req.ProtocolType == g.protocolType && slices.ContainsFunc(req.Protocols, g.shared)
}

func (g *group) shared(p kmsg.JoinGroupRequestProtocol) bool {
	return g.speakers[p.Name] == len(g.members)
}

// newApplicant returns the member that req describes.
func newApplicant(caller statelog.Caller, client Client, req *kmsg.JoinGroupRequest) *member {
	mem := &member{
		id: req.MemberID, instance: req.InstanceID, clientID: client.ID, clientHost: client.Host,
		sessionMs: req.SessionTimeoutMillis, rebalanceMs: req.RebalanceTimeoutMillis, joining: caller,
	}
	if req.Version == 0 || mem.rebalanceMs < 0 {
		mem.rebalanceMs = mem.sessionMs
	}
	if mem.id == "" {
		name := *cmp.Or(req.InstanceID, &client.ID)
		mem.id = strings.ToValidUTF8(name[:min(len(name), maxIDPrefixBytes)], "") + "-" + client.Nonce
	}
	for _, p := range req.Protocols {
		if !slices.ContainsFunc(mem.protocols, func(q kmsg.JoinGroupRequestProtocol) bool { return q.Name == p.Name }) {
			mem.protocols = append(mem.protocols, kmsg.JoinGroupRequestProtocol{Name: p.Name, Metadata: bytes.Clone(p.Metadata)})
		}
	}
	return mem
}

// admit applies the limits. In a rebalance the seats go to those who join
// first, which is how a group shrinks to a lowered group.max.size.
func (m *Machine) admit(t *statelog.Turn, g *group, applicant, known *member) *kerr.Error {
	seated, taken := known != nil, len(g.members)
	if g.state == preparing {
		seated, taken = known != nil && known.joining != 0, g.joined
	}
	more, heads := applicant.bytes(), len(g.members)+len(g.pending)
	if _, pending := g.pending[applicant.id]; pending {
		more -= pendingBytes(applicant.id)
	} else if known != nil {
		more -= known.bytes() - len(known.assignment)
	} else {
		heads++
	}
	if m.within(g.id, "members", (seated || taken < m.config.MaxSize) && heads <= m.limits.members) && m.roomInGroup(g, more) {
		return nil
	}

	// The refusal takes the client's id from it, so nobody should wait for that id.
	if known != nil && known.id == applicant.id {
		m.removeMember(t, g, known)
		m.rebalance(t, g, "too_large")
	} else if m.removePending(g, applicant.id) {
		m.endJoinIfAllCame(t, g)
	}
	return kerr.GroupMaxSizeReached
}

func (m *Machine) welcome(t *statelog.Turn, g *group, mem *member, protocolType string) {
	m.removePending(g, mem.id)
	mem.isNew, mem.deadline = true, m.wake(g, t.Now+newMemberMs)
	g.protocolType, g.newcomers = protocolType, true
	m.addMember(g, mem)
	m.storeInstance(t, g, mem)
	m.rebalance(t, g, "joined")
}

// rejoin takes another JoinGroup from a member. One with no news has only lost
// the last answer, unless it is from the leader of a stable group: that is how
// a leader asks to assign again, as when a topic has grown.
func (m *Machine) rejoin(t *statelog.Turn, g *group, mem, applicant *member) {
	if mem.says(applicant.protocols) && (g.state == completing || g.state == stable && mem != g.leader) {
		m.renew(t, g, mem)
		t.Reply(applicant.joining, g.joinResponse(mem))
		return
	}
	m.update(t, g, mem, applicant, kerr.RebalanceInProgress)
	m.rebalance(t, g, "rejoined")
}

// replace gives a static member's place to its new process, and fences the old.
func (m *Machine) replace(t *statelog.Turn, g *group, mem, applicant *member, version int16) {
	oldID := mem.id
	m.update(t, g, mem, applicant, kerr.FencedInstanceID)
	m.renew(t, g, mem)
	if g.state != stable || g.vote() != *g.protocol {
		m.storeInstance(t, g, mem)
		m.rebalance(t, g, "replaced")
		return
	}

	m.storeGroup(t, g)
	resp := g.joinResponse(mem)
	if mem == g.leader && version >= firstJoinWithSkip {
		resp.SkipAssignment = true
	} else if mem == g.leader {
		// A stable group would ignore its assignment, so it must not think that it leads.
		resp.LeaderID, resp.Members = oldID, nil
	}
	m.answerJoin(t, g, mem, resp)
}

// update makes mem what applicant describes. Requests that still wait get err.
func (m *Machine) update(t *statelog.Turn, g *group, mem, applicant *member, err *kerr.Error) {
	m.edit(g, mem, func() {
		mem.turnAway(t, err, mem.id)
		mem.id, mem.clientID, mem.clientHost = applicant.id, applicant.clientID, applicant.clientHost
		mem.sessionMs, mem.rebalanceMs = applicant.sessionMs, applicant.rebalanceMs
		mem.protocols, mem.joining = applicant.protocols, applicant.joining
	})
}

func (m *Machine) answerJoin(t *statelog.Turn, g *group, mem *member, resp *kmsg.JoinGroupResponse) {
	t.Reply(mem.joining, resp)
	m.edit(g, mem, func() { mem.joining = 0 })
}

func (g *group) joinResponse(mem *member) *kmsg.JoinGroupResponse {
	resp := &kmsg.JoinGroupResponse{
		Generation: g.generation, ProtocolType: new(g.protocolType), Protocol: g.protocol, LeaderID: g.leader.id, MemberID: mem.id,
	}
	if mem == g.leader {
		for _, other := range g.members {
			resp.Members = append(resp.Members, kmsg.JoinGroupResponseMember{
				MemberID: other.id, InstanceID: other.instance, ProtocolMetadata: other.metadata(*g.protocol),
			})
		}
	}
	return resp
}
