package group

import "container/heap"

// agenda is a heap of all groups by due time. A group may be due before it has
// work: a deadline that moves later, as with each heartbeat, leaves it in place.
type agenda []*group

// wake makes sure that Tick looks at g by a time, and returns that time.
func (m *Machine) wake(g *group, at int64) int64 {
	if at < g.due {
		g.due = at
		heap.Fix(&m.agenda, g.slot)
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

func (a agenda) Len() int           { return len(a) }
func (a agenda) Less(i, j int) bool { return a[i].due < a[j].due }

func (a agenda) Swap(i, j int) {
	a[i], a[j] = a[j], a[i]
	a[i].slot, a[j].slot = i, j
}

func (a *agenda) Push(x any) {
	g := x.(*group)
	g.slot, *a = len(*a), append(*a, g)
}

func (a *agenda) Pop() any {
	last := len(*a) - 1
	g := (*a)[last]
	(*a)[last], *a = nil, (*a)[:last]
	return g
}
