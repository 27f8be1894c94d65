// Package group is the coordinator of consumer groups, in Kafka's classic
// protocol, for the groups of one partition of __consumer_offsets.
//
// It is a pure state machine. Each method takes a turn, which brings the time
// and collects records and replies; package statelog makes those durable.
//
// It promises that
//   - its records alone restore every offset, and each group as of its last
//     completed rebalance, so that a restart forces no other;
//   - what members tell each other is opaque, and is passed on as it came;
//   - an offset is never shown for a later topic of the same name;
//   - an offset in a transaction is shown only once that has committed;
//   - the work of a timer follows the size of one group, not their number.
package group

import (
	"maps"
	"slices"

	"github.com/firnlog/firn/broker/internal/statelog"
	"github.com/firnlog/firn/internal/catalog"
	"github.com/firnlog/firn/internal/clock"
	"github.com/firnlog/firn/internal/uid"
)

// Config holds the broker's settings for groups. Times are in milliseconds.
type Config struct {
	InitialDelayMs             int64
	MinSessionMs, MaxSessionMs int32
	MaxSize                    int
	MaxMetadataBytes           int
	RetentionMs                int64
	// RetentionCheckMs is the least time between two looks at one group's offsets.
	RetentionCheckMs int64
}

// A Machine holds groups and their offsets. Its methods keep no byte slice of a
// request, and never change one that they have put in a response.
type Machine struct {
	config  Config
	limits  limits
	catalog *catalog.Catalog

	groups map[string]*group
	agenda statelog.Agenda[*group]
	topics map[uid.ID]int           // how many offsets each has
	places map[int64]map[place]bool // of each producer's staged offsets
	census Census
	events []Event
}

// Census counts what a machine holds.
type Census struct {
	Groups                  [NumStates]int
	Members, Offsets, Bytes int // staged offsets count too
}

// An Event is something that an operator may want to know.
type Event struct {
	Group string
	// One of these is set, to one of a few fixed words: why a rebalance began,
	// or the limit that refused a request.
	Rebalance, Limit string
}

// New returns a machine without groups. It needs a catalog before any request.
func New(c Config) *Machine {
	return &Machine{config: c, limits: defaultLimits, groups: map[string]*group{}, topics: map[uid.ID]int{}, places: map[int64]map[place]bool{}}
}

// Start gives the groups that were replayed their timers. Every member gets a
// whole session, however long the coordinator was away.
func (m *Machine) Start(t *statelog.Turn) {
	m.limits.fit(t.Room)
	for _, id := range slices.Sorted(maps.Keys(m.groups)) {
		g := m.groups[id]
		for _, mem := range g.members {
			m.renew(t, g, mem)
		}
		m.checkOffsetsSoon(t, g)
		if len(g.members) > m.config.MaxSize {
			m.rebalance(t, g, "too_large")
		}
	}
}

// Due returns when Tick next has work.
func (m *Machine) Due() int64 { return m.agenda.Due() }

// Tick applies the timeouts that have passed.
func (m *Machine) Tick(t *statelog.Turn) {
	for m.Due() <= t.Now {
		g := m.agenda[0]
		m.expireMembers(t, g)
		if g.phaseEnd <= t.Now {
			m.endPhase(t, g)
		}
		if g.checkAt <= t.Now {
			m.expireOffsets(t, g)
		}
		if m.groups[g.id] == g {
			m.agenda.Set(g, g.nextDeadline())
		}
	}
}

// Census returns the current counts.
func (m *Machine) Census() Census { return m.census }

// Events returns what has happened since the last call.
func (m *Machine) Events() []Event {
	events := m.events
	m.events = nil
	return events
}

func (m *Machine) addGroup(id string) *group {
	g := &group{id: id, phaseEnd: clock.Never, checkAt: clock.Never}
	m.groups[id] = g
	m.agenda.Add(g)
	m.census.Groups[g.state]++
	m.census.Bytes += groupBytes(id)
	return g
}

func (m *Machine) ensureGroup(id string) *group {
	if g := m.groups[id]; g != nil {
		return g
	}
	return m.addGroup(id)
}

// dropGroup forgets a group that has neither members nor offsets.
func (m *Machine) dropGroup(g *group) {
	for id := range g.pending {
		m.removePending(g, id)
	}
	delete(m.groups, g.id)
	m.agenda.Remove(g)
	m.census.Groups[g.state]--
	m.census.Bytes -= groupBytes(g.id)
}

func (m *Machine) setState(g *group, s State, now int64) {
	m.census.Groups[g.state]--
	m.census.Groups[s]++
	g.state, g.since = s, now
}
