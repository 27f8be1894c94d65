package txn

import (
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/firnlog/firn/broker/internal/statelog"
	"github.com/firnlog/firn/internal/record"
)

// End decides a transaction. The answer does not wait for the markers: once the
// decision is stored, nothing can change it.
func (m *Machine) End(t *statelog.Turn, id string, p Producer, commit bool) error {
	x := m.byID[id]
	if err := x.check(id, p); err != nil {
		return err
	}
	prepared, outcome := prepareAbort, Aborted
	if commit {
		prepared, outcome = prepareCommit, Committed
	}
	switch x.state {
	case ongoing:
		next := x.entry
		next.state = prepared
		m.decide(t, id, next, outcome)
	case prepared, completed[prepared]: // it missed the answer
	default:
		return kerr.InvalidTxnState
	}
	return nil
}

var completed = map[State]State{prepareCommit: completeCommit, prepareAbort: completeAbort}

// fence aborts an open transaction in an epoch that no producer has, so that
// each partition refuses the old one from its marker on. heir may ask for that epoch.
func (m *Machine) fence(t *statelog.Turn, x *transaction, heir Producer, outcome string) {
	next := x.entry
	next.state, next.previous = prepareAbort, heir
	next.producer.Epoch++
	m.decide(t, x.id, next, outcome)
}

func (m *Machine) decide(t *statelog.Turn, id string, next entry, outcome string) {
	m.store(t, id, next)
	m.decided = append(m.decided, id)
	m.events = append(m.events, Event{ID: id, Outcome: outcome})
}

// Decided returns the ids that have come to need markers since the last call.
func (m *Machine) Decided() []string {
	ids := m.decided
	m.decided = nil
	return ids
}

// A Decision is a marker, and the partitions that must have it.
type Decision struct {
	Marker     record.Marker
	Partitions []Partition // not to be changed
}

// Decision returns the markers that an id waits for, or nil if none. They may
// be sent once the record at restsOn is durable.
func (m *Machine) Decision(id string) (d *Decision, restsOn int64) {
	x := m.byID[id]
	if x == nil || !x.state.ending() {
		return nil, statelog.Everything
	}
	marker := record.Marker{ProducerID: x.producer.ID, ProducerEpoch: x.producer.Epoch, Commit: x.state == prepareCommit, CoordinatorEpoch: m.epoch}
	return &Decision{marker, x.partitions}, x.offset
}

// Complete says that every marker of an id's Decision is durable, and that no
// copy of one is still on its way: that would end the next transaction.
func (m *Machine) Complete(t *statelog.Turn, id string) {
	x := m.byID[id]
	if x == nil || !x.state.ending() {
		return
	}
	next := x.entry
	next.state, next.partitions = completed[x.state], nil
	m.store(t, id, next)
	m.resume(t, x)
}
