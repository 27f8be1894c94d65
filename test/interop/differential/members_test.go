package differential

import (
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// A member is a group member's side of the protocol. It keeps what the
// coordinator last told it.
type member struct {
	s           *script
	name, group string
	instance    *string
	kind        string
	protocols   []string
	metadata    []byte
	// session and rebalance are its timeouts, in milliseconds.
	session, rebalance int32

	id, protocol string
	generation   int32
}

func (s *script) member(group, name string) *member {
	return &member{
		s: s, name: name, group: s.name(group), kind: "workers", protocols: []string{"range", "sticky"}, metadata: []byte(name),
		session: 5 * timeoutMillis, rebalance: 5 * timeoutMillis, generation: -1,
	}
}

// but returns a copy that is wrong in some way.
func (m *member) but(edit func(*member)) *member { return with(new(*m), edit) }

func stranger(m *member)       { m.id = "stranger" }
func pastGeneration(m *member) { m.generation-- }
func nextGeneration(m *member) { m.generation++ }
func noGroup(m *member)        { m.group = "" }
func unknownGroup(m *member)   { m.group = m.s.name("unknown") }

func (m *member) joinRequest() *kmsg.JoinGroupRequest {
	req := &kmsg.JoinGroupRequest{
		Group: m.group, MemberID: m.id, InstanceID: m.instance, ProtocolType: m.kind,
		SessionTimeoutMillis: m.session, RebalanceTimeoutMillis: m.rebalance,
	}
	for _, name := range m.protocols {
		req.Protocols = append(req.Protocols, kmsg.JoinGroupRequestProtocol{Name: name, Metadata: m.metadata})
	}
	return req
}

// beginJoin gets an id first, if the version asks for that.
func (m *member) beginJoin(step string) (finish func()) {
	if m.id == "" && m.instance == nil && m.s.since(kmsg.JoinGroup, 4) {
		m.learn(m.s.ask(step+", with no id", m.joinRequest()))
	}
	receive := m.s.begin(step, m.joinRequest())
	return func() { m.learn(receive()) }
}

func (m *member) join(step string) { m.beginJoin(step)() }

func (m *member) learn(resp kmsg.Response) {
	joined := resp.(*kmsg.JoinGroupResponse)
	m.id, m.generation = joined.MemberID, joined.Generation
	if joined.Protocol != nil {
		m.protocol = *joined.Protocol
	}
	m.s.alias(m.id, m.name)
}

// sync gives each of the members its own name as its assignment.
func (m *member) sync(members ...*member) *kmsg.SyncGroupRequest {
	req := &kmsg.SyncGroupRequest{Group: m.group, Generation: m.generation, MemberID: m.id, InstanceID: m.instance, ProtocolType: &m.kind, Protocol: &m.protocol}
	for _, other := range members {
		req.GroupAssignment = append(req.GroupAssignment, kmsg.SyncGroupRequestGroupAssignment{MemberID: other.id, MemberAssignment: []byte("for " + other.name)})
	}
	return req
}

// settle makes the member a stable group of one.
func (m *member) settle() *member {
	m.join(m.name + " joins")
	m.s.ask(m.name+" syncs", m.sync(m))
	return m
}

func (m *member) heartbeat() *kmsg.HeartbeatRequest {
	return &kmsg.HeartbeatRequest{Group: m.group, Generation: m.generation, MemberID: m.id, InstanceID: m.instance}
}

// awaitRebalance returns once a heartbeat tells the member to join again.
func (m *member) awaitRebalance() {
	m.s.until(func() error {
		if code := m.s.send(m.heartbeat()).(*kmsg.HeartbeatResponse).ErrorCode; code != kerr.RebalanceInProgress.Code {
			return fmt.Errorf("a heartbeat of %s gets %s", m.name, errorName(code))
		}
		return nil
	})
}

// leave takes others along, from version 3 on.
func (m *member) leave(others ...*member) *kmsg.LeaveGroupRequest {
	req := &kmsg.LeaveGroupRequest{Group: m.group, MemberID: m.id}
	for _, leaving := range slices.Concat([]*member{m}, others) {
		req.Members = append(req.Members, kmsg.LeaveGroupRequestMember{MemberID: leaving.id, InstanceID: leaving.instance})
	}
	return req
}
