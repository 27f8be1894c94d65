package group

import (
	"bytes"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firnlog/firn/broker/internal/statelog"
)

// State is where a group is in its cycle:
//
//	empty ──▶ preparing ──▶ completing ──▶ stable
//	  ▲         │  ▲            │            │
//	  └─────────┘  └────────────┴────────────┘
type State int8

const (
	empty      State = iota // no members; it may have offsets
	preparing               // waiting for the members to join
	completing              // waiting for the leader's assignment
	stable

	// NumStates is one more than the last State.
	NumStates
)

// String returns Kafka's name for s.
func (s State) String() string {
	return [...]string{"Empty", "PreparingRebalance", "CompletingRebalance", "Stable"}[s]
}

type group struct {
	id           string
	state        State
	since        int64 // when it entered that state
	generation   int32
	protocolType string  // empty if it has never had a member
	protocol     *string // of this generation; nil if that has no members
	leader       *member

	members    []*member // in the order they came
	byID       map[string]*member
	byInstance map[string]*member
	pending    map[string]int64 // ids that were handed out, and when they lapse
	speakers   map[string]int   // how many members have each protocol
	joined     int              // members that wait for the join phase to end
	bytes      int              // of members, pending or not

	phaseEnd int64 // when to stop waiting for joins, or for syncs
	// gatherEnd is the latest end of the initial delay, or 0 outside that delay.
	gatherEnd int64
	newcomers bool // have joined in this round of the initial delay

	stored  *kmsg.GroupMetadataValue // its latest record, if any
	offsets map[partition]offset
	staged  map[partition][]stagedOffset // in the order of the log
	checkAt int64                        // when to look for expired offsets

	statelog.Timer // due no later than any of its deadlines
}

type member struct {
	id                     string
	instance               *string // set if it is static
	clientID, clientHost   string
	sessionMs, rebalanceMs int32
	protocols              []kmsg.JoinGroupRequestProtocol // best first
	assignment             []byte

	deadline         int64           // of its session
	joining, syncing statelog.Caller // the request that waits, or 0
	isNew            bool            // it has not been in a generation yet
	owesSync         bool            // in this generation
}

// identify returns the member that a request comes from. g may be nil.
func (g *group) identify(id string, instance *string) (*member, *kerr.Error) {
	if g == nil {
		return nil, kerr.UnknownMemberID
	}
	mem := g.byID[id]
	if instance != nil {
		holder := g.byInstance[*instance]
		if holder != nil && holder != mem {
			return nil, kerr.FencedInstanceID
		}
		mem = holder
	}
	if mem == nil {
		return nil, kerr.UnknownMemberID
	}
	return mem, nil
}

// current is identify for a request that must be of the current generation.
func (g *group) current(id string, instance *string, generation int32) (*member, *kerr.Error) {
	mem, err := g.identify(id, instance)
	if err == nil && generation != g.generation {
		return nil, kerr.IllegalGeneration
	}
	return mem, err
}

func (m *Machine) addMember(g *group, mem *member) {
	if g.byID == nil {
		g.byID, g.byInstance, g.speakers = map[string]*member{}, map[string]*member{}, map[string]int{}
	}
	g.members = append(g.members, mem)
	m.enrol(g, mem)
}

// removeMember also turns away any request of mem's that waits.
func (m *Machine) removeMember(t *statelog.Turn, g *group, mem *member) {
	m.strike(g, mem)
	mem.turnAway(t, kerr.UnknownMemberID, "")
	g.members = slices.DeleteFunc(g.members, func(other *member) bool { return other == mem })
	if g.leader == mem {
		g.leader = nil
	}
}

// removeMembers reports whether there were any to remove.
func (m *Machine) removeMembers(t *statelog.Turn, g *group, gone func(*member) bool) (removed bool) {
	for _, mem := range slices.Clone(g.members) {
		if gone(mem) {
			m.removeMember(t, g, mem)
			removed = true
		}
	}
	return removed
}

// edit lets change alter what the group's indexes and counts know of mem.
func (m *Machine) edit(g *group, mem *member, change func()) {
	m.strike(g, mem)
	change()
	m.enrol(g, mem)
}

func (m *Machine) enrol(g *group, mem *member) {
	g.byID[mem.id] = mem
	if mem.instance != nil {
		g.byInstance[*mem.instance] = mem
	}
	m.count(g, mem, +1)
}

func (m *Machine) strike(g *group, mem *member) {
	delete(g.byID, mem.id)
	if mem.instance != nil {
		delete(g.byInstance, *mem.instance)
	}
	m.count(g, mem, -1)
}

func (m *Machine) count(g *group, mem *member, sign int) {
	for _, p := range mem.protocols {
		if g.speakers[p.Name] += sign; g.speakers[p.Name] == 0 {
			delete(g.speakers, p.Name)
		}
	}
	if mem.joining != 0 {
		g.joined += sign
	}
	m.census.Members += sign
	m.charge(g, sign*mem.bytes())
}

func (m *Machine) charge(g *group, bytes int) {
	g.bytes += bytes
	m.census.Bytes += bytes
}

func (m *Machine) addPending(g *group, id string, deadline int64) {
	if g.pending == nil {
		g.pending = map[string]int64{}
	}
	g.pending[id] = m.wake(g, deadline)
	m.charge(g, pendingBytes(id))
}

// removePending reports whether id was pending.
func (m *Machine) removePending(g *group, id string) bool {
	_, ok := g.pending[id]
	if ok {
		delete(g.pending, id)
		m.charge(g, -pendingBytes(id))
	}
	return ok
}

// turnAway fails the requests of mem that wait. A join is told to use id.
func (mem *member) turnAway(t *statelog.Turn, err *kerr.Error, id string) {
	if mem.joining != 0 {
		t.Reply(mem.joining, JoinRefusal(err.Code, id))
	}
	if mem.syncing != 0 {
		t.Reply(mem.syncing, &kmsg.SyncGroupResponse{ErrorCode: err.Code})
	}
	mem.joining, mem.syncing = 0, 0
}

// metadata returns what mem says under a protocol.
func (mem *member) metadata(protocol string) []byte {
	for _, p := range mem.protocols {
		if p.Name == protocol {
			return p.Metadata
		}
	}
	return nil
}

func (mem *member) says(protocols []kmsg.JoinGroupRequestProtocol) bool {
	return slices.EqualFunc(mem.protocols, protocols, func(a, b kmsg.JoinGroupRequestProtocol) bool {
		return a.Name == b.Name && bytes.Equal(a.Metadata, b.Metadata)
	})
}
