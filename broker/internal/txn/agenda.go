package txn

import (
	"container/heap"

	"github.com/firnlog/firn/internal/clock"
)

// agenda is a heap of all ids by due time.
type agenda []*transaction

// schedule gives x the one deadline that its state has.
func (m *Machine) schedule(x *transaction) {
	switch timeout := int64(x.timeoutMs); {
	case x.state == ongoing:
		x.due = max(clock.Add(x.began, timeout), m.started+min(m.config.GraceMs, timeout))
	case !x.state.ending():
		x.due = clock.Add(x.updated, m.config.ExpiryMs)
	case len(x.waiting) > 0:
		x.due = x.waiting[0].deadline
	default:
		x.due = clock.Never
	}
	heap.Fix(&m.agenda, x.slot)
}

func (a agenda) Len() int           { return len(a) }
func (a agenda) Less(i, j int) bool { return a[i].due < a[j].due }

func (a agenda) Swap(i, j int) {
	a[i], a[j] = a[j], a[i]
	a[i].slot, a[j].slot = i, j
}

func (a *agenda) Push(v any) {
	x := v.(*transaction)
	x.slot, *a = len(*a), append(*a, x)
}

func (a *agenda) Pop() any {
	last := len(*a) - 1
	x := (*a)[last]
	(*a)[last], *a = nil, (*a)[:last]
	return x
}
