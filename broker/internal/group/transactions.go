package group

import (
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firnlog/firn/broker/internal/statelog"
	"github.com/firnlog/firn/internal/record"
)

// An offset in a transaction is staged: stored in a batch of its producer's, and
// of no effect until that producer's marker follows in the log. Of two offsets
// for one partition the later record wins, whenever its marker comes, since
// that is the one that compaction keeps.

type stagedOffset struct {
	offset
	producerID int64
	overtaken  bool // by a later record that has taken effect
}

// A place is where a producer has staged an offset.
type place struct {
	group     *group
	partition partition
}

// Stage is Commit for a producer whose transaction is known to include this
// machine's partition. Its marker must not reach the machine before this turn.
func (m *Machine) Stage(t *statelog.Turn, req *kmsg.OffsetCommitRequest, producerID int64, epoch int16) *kmsg.OffsetCommitResponse {
	resp, proposals := m.propose(t, req, m.checkStager(req))
	if len(proposals) == 0 || !m.accept(req.Group, proposals, func(g *group, p partition) (offset, bool) { return g.stagedBy(producerID, p) }) {
		return resp
	}
	records := make([]record.Record, len(proposals))
	for i, p := range proposals {
		records[i] = record.Record{Timestamp: t.Now, Key: offsetKey(req.Group, p.partition), Value: offsetValue(p.offset)}
	}
	options := record.BuildOptions{Transactional: true, Producer: &record.Producer{ID: producerID, Epoch: epoch, Sequence: -1}}
	t.Offer(record.Build(options, records...), func() {
		g := m.ensureGroup(req.Group)
		for _, p := range proposals {
			m.stage(g, p.partition, producerID, p.offset)
		}
	})
	return resp
}

// checkStager lets in a producer that names no member, whatever the group is
// doing: older ones cannot name it, and rely on their own fencing.
func (m *Machine) checkStager(req *kmsg.OffsetCommitRequest) *kerr.Error {
	g := m.groups[req.Group]
	switch {
	case len(req.Group) > maxNameBytes:
		return kerr.InvalidGroupID
	case req.Generation < 0 && (g == nil || g.state == empty || req.MemberID == "" && req.InstanceID == nil):
		return nil
	case g == nil:
		return kerr.IllegalGeneration
	}
	_, err := g.current(req.MemberID, req.InstanceID, req.Generation)
	return err
}

// Mark stores a marker, which gives effect to its producer's offsets or drops them.
func (m *Machine) Mark(t *statelog.Turn, marker record.Marker) {
	t.Offer(marker.Batch(t.Now), func() {
		for g := range m.resolve(marker) {
			m.checkOffsetsSoon(t, g)
		}
	})
}

// StagedPast returns the producers whose commit would put an offset past its
// partition's end. Rewind cannot lower such an offset while it may yet be aborted.
func (m *Machine) StagedPast(end Ends) map[int64]bool {
	producers := map[int64]bool{}
	for id, places := range m.places {
		for at := range places {
			s := at.group.staged[at.partition][at.group.stagedAt(id, at.partition)]
			if !s.overtaken && s.offset.offset > end(s.topicID, at.partition.number, s.committed) {
				producers[id] = true
			}
		}
	}
	return producers
}

// resolve returns the groups that the marker's producer had offsets in.
func (m *Machine) resolve(marker record.Marker) map[*group]bool {
	groups := map[*group]bool{}
	for at := range m.places[marker.ProducerID] {
		g, p := at.group, at.partition
		groups[g] = true
		i := g.stagedAt(marker.ProducerID, p)
		if s := g.staged[p][i]; marker.Commit && !s.overtaken {
			m.putOffset(g, p, s.offset)
			overtake(g.staged[p][:i])
		}
		m.unstage(g, p, i)
	}
	return groups
}

func overtake(earlier []stagedOffset) {
	for i := range earlier {
		earlier[i].overtaken = true
	}
}

func (m *Machine) stage(g *group, p partition, producerID int64, o offset) {
	if i := g.stagedAt(producerID, p); i >= 0 {
		m.unstage(g, p, i)
	}
	if g.staged == nil {
		g.staged = map[partition][]stagedOffset{}
	}
	if m.places[producerID] == nil {
		m.places[producerID] = map[place]bool{}
	}
	g.staged[p] = append(g.staged[p], stagedOffset{offset: o, producerID: producerID})
	m.places[producerID][place{g, p}] = true
	m.countOffset(g, p, o, 1)
}

func (m *Machine) unstage(g *group, p partition, i int) {
	s := g.staged[p][i]
	if g.staged[p] = slices.Delete(g.staged[p], i, i+1); len(g.staged[p]) == 0 {
		delete(g.staged, p)
	}
	if delete(m.places[s.producerID], place{g, p}); len(m.places[s.producerID]) == 0 {
		delete(m.places, s.producerID)
	}
	m.countOffset(g, p, s.offset, -1)
}

// forgetStaged reports whether there were any.
func (m *Machine) forgetStaged(g *group, p partition) bool {
	n := len(g.staged[p])
	for i := range n {
		m.unstage(g, p, n-1-i)
	}
	return n > 0
}

func (g *group) stagedAt(producerID int64, p partition) int {
	return slices.IndexFunc(g.staged[p], func(s stagedOffset) bool { return s.producerID == producerID })
}

func (g *group) stagedBy(producerID int64, p partition) (offset, bool) {
	if i := g.stagedAt(producerID, p); i >= 0 {
		return g.staged[p][i].offset, true
	}
	return offset{}, false
}

// stagedPartitions returns those that have an offset that passes a test.
func (g *group) stagedPartitions(test func(partition, offset) bool) []partition {
	return slices.DeleteFunc(slices.Collect(maps.Keys(g.staged)), func(p partition) bool {
		return !slices.ContainsFunc(g.staged[p], func(s stagedOffset) bool { return test(p, s.offset) })
	})
}
