package txn

import "github.com/firnlog/firn/internal/clock"

// schedule gives x the one deadline that its state has.
func (m *Machine) schedule(x *transaction) {
	due := clock.Never
	switch timeout := int64(x.timeoutMs); {
	case x.state == ongoing:
		due = max(clock.Add(x.began, timeout), m.started+min(m.config.GraceMs, timeout))
	case !x.state.ending():
		due = clock.Add(x.updated, m.config.ExpiryMs)
	case len(x.waiting) > 0:
		due = x.waiting[0].deadline
	}
	m.agenda.Set(x, due)
}
