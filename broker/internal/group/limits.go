package group

import "math"

// limits bound what clients can make a machine hold. They refuse only growth,
// so that the groups that exist go on working.
type limits struct {
	groups      int
	bytes       int // of all groups and offsets
	members     int // of one group, pending ones included
	groupBytes  int // of one group's members, which must fit one record
	commitBytes int // of one commit's records, each of which repeats the group's id
}

var defaultLimits = limits{groups: 50_000, bytes: 128 << 20, members: 10_000, groupBytes: 16 << 20, commitBytes: 16 << 20}

// fit lowers the limits on what goes into one batch, if the log has less room.
func (l *limits) fit(room int) {
	if room > 0 {
		l.groupBytes, l.commitBytes = min(l.groupBytes, room-groupOverhead), min(l.commitBytes, room)
	}
}

const (
	// maxNameBytes is the longest string of the records and the older responses.
	maxNameBytes = math.MaxInt16
	// maxIDPrefixBytes is how much of a client's name goes into its member id.
	maxIDPrefixBytes = 255
	maxProtocols     = 64
)

// What each thing is counted as besides its strings: roughly its memory, and
// more than its encoding.
const (
	groupOverhead    = 512
	memberOverhead   = 256
	protocolOverhead = 64
	offsetOverhead   = 128
)

func groupBytes(id string) int   { return groupOverhead + len(id) }
func pendingBytes(id string) int { return memberOverhead + len(id) }

func (g *group) offsetBytes(p partition, o offset) int {
	return offsetOverhead + len(g.id) + len(p.topic) + len(o.metadata)
}

func (mem *member) bytes() int {
	n := memberOverhead + len(mem.id) + len(mem.clientID) + len(mem.clientHost) + len(mem.assignment)
	if mem.instance != nil {
		n += len(*mem.instance)
	}
	for _, p := range mem.protocols {
		n += protocolOverhead + len(p.Name) + len(p.Metadata)
	}
	return n
}

// within notes a refusal unless ok, which it returns.
func (m *Machine) within(group, limit string, ok bool) bool {
	if !ok {
		m.events = append(m.events, Event{Group: group, Limit: limit})
	}
	return ok
}

func (m *Machine) roomForGroup(id string) bool {
	return m.within(id, "groups", len(m.groups) < m.limits.groups) && m.roomForBytes(id, groupBytes(id))
}

func (m *Machine) roomForBytes(group string, more int) bool {
	return m.within(group, "state_bytes", more <= 0 || m.census.Bytes+more <= m.limits.bytes)
}

func (m *Machine) roomInGroup(g *group, more int) bool {
	return m.within(g.id, "group_bytes", more <= 0 || g.bytes+more <= m.limits.groupBytes) && m.roomForBytes(g.id, more)
}

// An Extent is how much a group holds.
type Extent struct{ Offsets, MemberBytes int }

// Extent returns that of a group, which need not exist.
func (m *Machine) Extent(id string) Extent {
	if g := m.groups[id]; g != nil {
		return Extent{len(g.offsets), g.bytes}
	}
	return Extent{}
}
