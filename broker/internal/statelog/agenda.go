package statelog

import (
	"container/heap"

	"github.com/firnlog/firn/internal/clock"
)

// A Timer is embedded in whatever a machine puts on an Agenda.
type Timer struct {
	due  int64
	slot int
}

// Due returns the time that the Agenda has for it.
func (t *Timer) Due() int64 { return t.due }

func (t *Timer) timer() *Timer { return t }

type timed interface{ timer() *Timer }

// An Agenda orders a machine's items by due time, so that a tick looks at no
// others. The first item is the next that is due.
type Agenda[T timed] []T

// Due returns when the first item is, or clock.Never.
func (a Agenda[T]) Due() int64 {
	if len(a) == 0 {
		return clock.Never
	}
	return a[0].timer().due
}

// Add enters an item that is never due.
func (a *Agenda[T]) Add(item T) {
	item.timer().due = clock.Never
	heap.Push((*byDue[T])(a), item)
}

// Set changes when an item is due.
func (a *Agenda[T]) Set(item T, due int64) {
	item.timer().due = due
	heap.Fix((*byDue[T])(a), item.timer().slot)
}

// Remove takes an item off.
func (a *Agenda[T]) Remove(item T) { heap.Remove((*byDue[T])(a), item.timer().slot) }

type byDue[T timed] []T

func (h byDue[T]) Len() int           { return len(h) }
func (h byDue[T]) Less(i, j int) bool { return h[i].timer().due < h[j].timer().due }

func (h byDue[T]) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].timer().slot, h[j].timer().slot = i, j
}

func (h *byDue[T]) Push(v any) {
	item := v.(T)
	item.timer().slot, *h = len(*h), append(*h, item)
}

func (h *byDue[T]) Pop() any {
	last := len(*h) - 1
	item := (*h)[last]
	clear((*h)[last:])
	*h = (*h)[:last]
	return item
}
