package cluster

import (
	"cmp"
	"slices"

	"github.com/firnlog/firn/internal/catalog"
)

// A plan gives partitions to brokers, and moves few. It needs no clock, lock or
// request.
//
// When it is done, no broker has two more partitions than another, of any one topic
// or of all together; pinned partitions and those that wait for a broker aside. Of
// brokers that are otherwise equal, it takes one from the rack that has least of
// the topic.
type plan struct {
	// brokers are those that may be given partitions.
	brokers View
	// stays reports whether a partition must stay with an owner that is not among them.
	stays func(t *catalog.Topic, partition int32) bool
	// even also moves partitions between brokers.
	even bool

	load []int // by position in brokers
}

// A spread is one topic's part in a plan.
type spread struct {
	topic   *catalog.Topic
	count   []int     // by broker
	movable [][]int32 // by broker
	orphans []int32
	moves   map[int32]int32
}

// apply edits a catalog.
func (p *plan) apply(c *catalog.Catalog) {
	if len(p.brokers) == 0 {
		return
	}
	// The coordinators' many quiet partitions would hide an uneven share of the rest.
	for _, internal := range []bool{false, true} {
		p.load = make([]int, len(p.brokers))
		var spreads []*spread
		for _, t := range c.All() {
			if t.Internal == internal {
				spreads = append(spreads, p.survey(t))
			}
		}
		for _, s := range spreads {
			for _, partition := range s.orphans {
				p.give(s, partition, p.lightest(s))
			}
			for moved := p.even; moved; {
				moved = p.evenTopic(s)
			}
		}
		for moved := p.even; moved; {
			moved = false
			for _, s := range spreads {
				moved = p.evenLoad(s) || moved
			}
		}
		for _, s := range spreads {
			if len(s.moves) > 0 {
				c.Assign(s.topic.ID, s.moves)
			}
		}
	}
}

func (p *plan) position(node int32) int {
	return slices.IndexFunc(p.brokers, func(m *Member) bool { return m.Node == node })
}

// survey counts where a topic's partitions are, and moves those that an operator has pinned.
func (p *plan) survey(t *catalog.Topic) *spread {
	s := &spread{topic: t, count: make([]int, len(p.brokers)), movable: make([][]int32, len(p.brokers)), moves: map[int32]int32{}}
	for partition := range t.Partitions {
		owner, pins := t.Owner(partition), t.Replicas[partition]
		at, pinned := p.position(owner), slices.IndexFunc(pins, func(node int32) bool { return p.position(node) >= 0 })
		switch {
		case at < 0 && owner != catalog.NoOwner && p.stays(t, partition):
		case pinned >= 0:
			p.put(s, partition, p.position(pins[pinned]))
		case at < 0:
			s.orphans = append(s.orphans, partition)
		default:
			p.give(s, partition, at)
		}
	}
	return s
}

func (p *plan) put(s *spread, partition int32, at int) {
	s.count[at]++
	p.load[at]++
	if s.moves[partition] = p.brokers[at].Node; s.moves[partition] == s.topic.Owner(partition) {
		delete(s.moves, partition)
	}
}

// give is put for a partition that may be moved again.
func (p *plan) give(s *spread, partition int32, at int) {
	p.put(s, partition, at)
	s.movable[at] = append(s.movable[at], partition)
}

func (p *plan) move(s *spread, from, to int) {
	n := len(s.movable[from]) - 1
	partition := s.movable[from][n]
	s.movable[from] = s.movable[from][:n]
	s.count[from]--
	p.load[from]--
	p.give(s, partition, to)
}

// compare orders brokers by how much they need one more of a topic's partitions.
func (p *plan) compare(s *spread, a, b int) int {
	if c := cmp.Or(cmp.Compare(s.count[a], s.count[b]), cmp.Compare(p.load[a], p.load[b])); c != 0 {
		return c
	}
	return cmp.Compare(p.inRack(s, a), p.inRack(s, b))
}

func (p *plan) inRack(s *spread, at int) (n int) {
	for i, m := range p.brokers {
		if m.Rack == p.brokers[at].Rack {
			n += s.count[i]
		}
	}
	return n
}

func (p *plan) lightest(s *spread) (best int) {
	for i := range p.brokers {
		if p.compare(s, i, best) < 0 {
			best = i
		}
	}
	return best
}

// evenTopic makes one move towards an even share of a topic, if there is one.
func (p *plan) evenTopic(s *spread) bool {
	from, to := -1, p.lightest(s)
	for i := range p.brokers {
		if len(s.movable[i]) > 0 && (from < 0 || p.compare(s, i, from) > 0) {
			from = i
		}
	}
	if from < 0 || s.count[from] <= s.count[to]+1 {
		return false
	}
	p.move(s, from, to)
	return true
}

// evenLoad makes one move towards an even share of all, if a topic stays even by it.
func (p *plan) evenLoad(s *spread) bool {
	most, least := slices.Max(p.load), slices.Min(p.load)
	for from := 0; most > least+1 && from < len(p.brokers); from++ {
		for to := 0; p.load[from] == most && len(s.movable[from]) > 0 && to < len(p.brokers); to++ {
			if p.load[to] == least && s.count[from] > s.count[to] {
				p.move(s, from, to)
				return true
			}
		}
	}
	return false
}
