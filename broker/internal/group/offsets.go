package group

import (
	"cmp"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/firnlog/firn/broker/internal/statelog"
	"github.com/firnlog/firn/internal/catalog"
	"github.com/firnlog/firn/internal/uid"
)

// firstWithTopicIDs is the version from which OffsetCommit and OffsetFetch name
// topics by their ids.
const firstWithTopicIDs = 10

type partition struct {
	topic  string
	number int32
}

func (p partition) compare(q partition) int {
	return cmp.Or(cmp.Compare(p.topic, q.topic), cmp.Compare(p.number, q.number))
}

type offset struct {
	topicID     uid.ID
	offset      int64
	leaderEpoch int32
	metadata    string
	committed   int64
	expires     int64 // if the client chose a retention time; else 0
}

// SetCatalog says which topics exist, and deletes the offsets of any that do
// not. Each offset holds its topic's id, so this is as good after a crash, or
// after the name has been used again.
func (m *Machine) SetCatalog(t *statelog.Turn, c *catalog.Catalog) {
	if c == m.catalog {
		return
	}
	m.catalog = c
	stale := false
	for id := range m.topics {
		stale = stale || c.TopicByID(id) == nil
	}
	if !stale {
		return
	}
	for _, id := range slices.Sorted(maps.Keys(m.groups)) {
		g := m.groups[id]
		m.deleteOffsets(t, g, func(_ partition, o offset) bool { return c.TopicByID(o.topicID) == nil })
	}
}

// Ends returns the greatest offset of a partition that can be right, for a commit
// made at some time.
type Ends func(topic uid.ID, partition int32, committed int64) int64

// Rewind lowers each offset that lies past its partition's end, and returns how
// many there were. A consumer would skip the records that come to reuse those offsets.
func (m *Machine) Rewind(t *statelog.Turn, end Ends) (n int) {
	for _, id := range slices.Sorted(maps.Keys(m.groups)) {
		g := m.groups[id]
		for _, p := range slices.SortedFunc(maps.Keys(g.offsets), partition.compare) {
			o := g.offsets[p]
			if last := end(o.topicID, p.number, o.committed); o.offset > last {
				o.offset, o.leaderEpoch = last, -1
				m.putOffset(g, p, o)
				overtake(g.staged[p])
				t.Store(offsetKey(g.id, p), offsetValue(o))
				n++
			}
		}
	}
	return n
}

// topic looks up a topic by its name or, from firstWithTopicIDs, by its id.
func (m *Machine) topic(version int16, name string, id uid.ID) (*catalog.Topic, *kerr.Error) {
	topic, unknown := m.catalog.Topic(name), kerr.UnknownTopicOrPartition
	if version >= firstWithTopicIDs {
		topic, unknown = m.catalog.TopicByID(id), kerr.UnknownTopicID
	}
	if topic == nil {
		return nil, unknown
	}
	return topic, nil
}

func (m *Machine) putOffset(g *group, p partition, o offset) {
	m.forgetOffset(g, p)
	if g.offsets == nil {
		g.offsets = map[partition]offset{}
	}
	g.offsets[p] = o
	m.countOffset(g, p, o, 1)
}

func (m *Machine) countOffset(g *group, p partition, o offset, sign int) {
	if m.topics[o.topicID] += sign; m.topics[o.topicID] == 0 {
		delete(m.topics, o.topicID)
	}
	m.census.Offsets += sign
	m.census.Bytes += sign * g.offsetBytes(p, o)
}

func (g *group) committed(p partition) (offset, bool) {
	o, ok := g.offsets[p]
	return o, ok
}

func (g *group) hasOffsets() bool { return len(g.offsets)+len(g.staged) > 0 }

// forgetOffset reports whether there was one.
func (m *Machine) forgetOffset(g *group, p partition) bool {
	o, ok := g.offsets[p]
	if !ok {
		return false
	}
	delete(g.offsets, p)
	m.countOffset(g, p, o, -1)
	return true
}

// deleteOffset takes staged offsets too, since its tombstone is the later record.
func (m *Machine) deleteOffset(t *statelog.Turn, g *group, p partition) {
	if staged := m.forgetStaged(g, p); m.forgetOffset(g, p) || staged {
		t.Store(offsetKey(g.id, p), nil)
		m.checkOffsetsSoon(t, g) // which removes a group that has nothing left
	}
}

func (m *Machine) deleteOffsets(t *statelog.Turn, g *group, gone func(partition, offset) bool) {
	doomed := g.stagedPartitions(gone)
	for p, o := range g.offsets {
		if gone(p, o) {
			doomed = append(doomed, p)
		}
	}
	slices.SortFunc(doomed, partition.compare)
	for _, p := range doomed {
		m.deleteOffset(t, g, p)
	}
}
