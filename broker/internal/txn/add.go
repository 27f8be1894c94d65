package txn

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/firnlog/firn/broker/internal/statelog"
)

// Add makes partitions part of the producer's transaction, and begins one if
// none is open. The caller has checked that they exist.
func (m *Machine) Add(t *statelog.Turn, caller statelog.Caller, id string, p Producer, partitions []Partition) {
	m.serve(t, id, caller, func(t *statelog.Turn) Answer { return m.add(t, id, p, partitions) })
}

func (m *Machine) add(t *statelog.Turn, id string, p Producer, partitions []Partition) Answer {
	x := m.byID[id]
	if err := x.check(id, p); err != nil {
		return refusal(err)
	}
	if x.state.ending() {
		return busy
	}
	next := x.entry
	next.partitions = union(x.partitions, partitions)
	switch {
	case !m.roomForPartitions(x, next.partitions):
		return refusal(errLimit)
	case x.state != ongoing:
		next.state, next.began = ongoing, t.Now
		m.store(t, id, next)
	case len(next.partitions) > len(x.partitions):
		m.store(t, id, next)
	}
	return Answer{Producer: p}
}

func union(a, b []Partition) []Partition {
	all := slices.Concat(a, b)
	slices.SortFunc(all, Partition.compare)
	return slices.Clone(slices.Compact(all)) // repeats keep no memory
}

// Verify says whether a producer may write to a partition: whether a marker is
// sure to follow. The answer holds once the record at restsOn is durable.
func (m *Machine) Verify(id string, p Producer, partition Partition) (restsOn int64, err error) {
	x := m.byID[id]
	if err := x.check(id, p); err != nil {
		return statelog.Everything, err
	}
	if x.state != ongoing || !x.includes(partition) {
		return x.offset, kerr.TransactionAbortable
	}
	return x.offset, nil
}
