package txn

import "github.com/firnlog/firn/broker/internal/statelog"

// Reclaim is told of a transaction that is open in a partition, under the
// producer id that an id has. If no marker of the machine's would end it, as when
// its latest records were lost with a disk, it is aborted and its producer fenced.
// So is one of an earlier epoch, which a commit of this epoch would adopt. If
// markers may have been lost, that goes for one of this epoch too.
//
// It reports false if it cannot tell until the id's markers have arrived.
func (m *Machine) Reclaim(t *statelog.Turn, id string, p Producer, partition Partition, markersLost bool) (settled bool) {
	x := m.byID[id]
	switch {
	case x == nil || x.producer.ID != p.ID:
		return false // the caller's idea of who has it is out of date
	case x.includes(partition) && (p.Epoch == x.producer.Epoch && !markersLost || p.Epoch <= x.producer.Epoch && x.state.ending()):
		return true
	case x.state.ending():
		return false
	}
	next := x.entry
	next.state, next.previous, next.partitions = prepareAbort, NoProducer, union(x.partitions, []Partition{partition})
	next.producer.Epoch = min(max(p.Epoch, x.producer.Epoch), lastEpoch) + 1
	m.decide(t, id, next, Orphaned)
	return true
}
