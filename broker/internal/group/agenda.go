package group

// A group may be due before it has work: a deadline that moves later, as with
// each heartbeat, leaves it in its place on the agenda.

// wake makes sure that Tick looks at g by a time, and returns that time.
func (m *Machine) wake(g *group, at int64) int64 {
	if at < g.Due() {
		m.agenda.Set(g, at)
	}
	return at
}

func (g *group) nextDeadline() int64 {
	next := min(g.phaseEnd, g.checkAt)
	for _, mem := range g.members {
		next = min(next, mem.deadline)
	}
	for _, deadline := range g.pending {
		next = min(next, deadline)
	}
	return next
}
