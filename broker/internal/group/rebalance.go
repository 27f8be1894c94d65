package group

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/firnlog/firn/broker/internal/statelog"
	"github.com/firnlog/firn/internal/clock"
)

// minRetryMs spaces the looks at a group that waits for any member to join.
const minRetryMs = 1000

// rebalance begins a join phase, unless there is one, and ends it if it can.
func (m *Machine) rebalance(t *statelog.Turn, g *group, reason string) {
	if g.state != preparing {
		m.events = append(m.events, Event{Group: g.id, Rebalance: reason})
		m.answerSyncs(t, g, kerr.RebalanceInProgress)
		if g.state == completing { // a generation that never had an assignment
			for _, mem := range g.members {
				m.edit(g, mem, func() { mem.assignment = nil })
			}
		}
		wait := g.rebalanceMs()
		if g.state == empty {
			// The members of a new group tend to start together. Waiting for
			// them saves a rebalance for each.
			g.gatherEnd, g.newcomers = t.Now+max(wait, m.config.InitialDelayMs), false
			wait = m.config.InitialDelayMs
		}
		g.phaseEnd = m.wake(g, t.Now+wait)
		m.setState(g, preparing, t.Now)
	}
	m.endJoinIfAllCame(t, g)
}

func (m *Machine) endJoinIfAllCame(t *statelog.Turn, g *group) {
	if g.state == preparing && g.gatherEnd == 0 && g.joined == len(g.members) && len(g.pending) == 0 {
		m.endJoin(t, g)
	}
}

// endPhase stops waiting for the members that have not joined, or not synced.
func (m *Machine) endPhase(t *statelog.Turn, g *group) {
	g.phaseEnd = clock.Never
	switch {
	case g.state != preparing:
		if m.removeMembers(t, g, func(mem *member) bool { return mem.owesSync }) {
			m.rebalance(t, g, "sync_timeout")
		}
	case g.newcomers && t.Now < g.gatherEnd:
		g.newcomers, g.phaseEnd = false, min(t.Now+m.config.InitialDelayMs, g.gatherEnd)
	default:
		m.endJoin(t, g)
	}
}

// endJoin begins the next generation. A static member that has not joined keeps
// its place for as long as its session lasts.
func (m *Machine) endJoin(t *statelog.Turn, g *group) {
	g.gatherEnd = 0
	m.removeMembers(t, g, func(mem *member) bool { return mem.joining == 0 && mem.instance == nil })
	switch {
	case len(g.members) == 0:
		g.generation++
		g.protocol, g.phaseEnd = nil, clock.Never
		m.setState(g, empty, t.Now)
		m.storeGroup(t, g)
		m.checkOffsetsSoon(t, g)
		return
	case g.joined == 0: // so nobody could lead
		g.phaseEnd = m.wake(g, t.Now+max(g.rebalanceMs(), minRetryMs))
		return
	case g.leader == nil || g.leader.joining == 0:
		g.leader = g.members[slices.IndexFunc(g.members, func(mem *member) bool { return mem.joining != 0 })]
	}

	g.generation++
	g.protocol, g.phaseEnd = new(g.vote()), m.wake(g, t.Now+g.rebalanceMs())
	m.setState(g, completing, t.Now)
	for _, mem := range g.members {
		mem.isNew, mem.owesSync = false, true
		m.renew(t, g, mem)
		if mem.joining != 0 {
			m.answerJoin(t, g, mem, g.joinResponse(mem))
		}
	}
}

// vote returns the shared protocol that most members like best. The leader's
// order breaks a tie.
func (g *group) vote() string {
	votes := map[string]int{}
	for _, mem := range g.members {
		votes[mem.protocols[slices.IndexFunc(mem.protocols, g.shared)].Name]++
	}
	winner := g.leader.protocols[0].Name
	for _, p := range g.leader.protocols {
		if votes[p.Name] > votes[winner] {
			winner = p.Name
		}
	}
	return winner
}

// rebalanceMs returns how long the slowest member may take over a phase.
func (g *group) rebalanceMs() int64 {
	var longest int32
	for _, mem := range g.members {
		longest = max(longest, mem.rebalanceMs)
	}
	return int64(longest)
}
