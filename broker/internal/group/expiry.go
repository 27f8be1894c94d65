package group

import (
	"github.com/twmb/franz-go/pkg/kbin"

	"github.com/firnlog/firn/broker/internal/statelog"
	"github.com/firnlog/firn/internal/clock"
)

// consumerType is the one protocol type whose members' data can be read.
const consumerType = "consumer"

// checkOffsetsSoon follows whatever may bring an expiry forward.
func (m *Machine) checkOffsetsSoon(t *statelog.Turn, g *group) {
	g.checkAt = m.wake(g, min(g.checkAt, clock.Add(t.Now, m.config.RetentionCheckMs)))
}

// expireOffsets deletes the offsets that have been out of use for too long, and
// then the group if nothing is left of it. Nothing expires during a rebalance,
// when it is not known what is in use.
func (m *Machine) expireOffsets(t *statelog.Turn, g *group) {
	next := clock.Never
	if g.state == empty || g.state == stable {
		inUse := g.subscriptions()
		m.deleteOffsets(t, g, func(p partition, o offset) bool {
			at := m.expiry(g, o)
			if inUse(p.topic) || len(g.staged[p]) > 0 {
				return false
			}
			if at > t.Now {
				next = min(next, at)
			}
			return at <= t.Now
		})
	}
	if g.state == empty && !g.hasOffsets() {
		if len(g.pending) == 0 {
			m.deleteGroup(t, g)
			return
		}
		next = t.Now
	}
	g.checkAt = max(next, clock.Add(t.Now, m.config.RetentionCheckMs))
}

// expiry returns when an offset that is not in use expires.
func (m *Machine) expiry(g *group, o offset) int64 {
	switch {
	case o.expires != 0:
		return o.expires
	case g.state == empty && g.protocolType != "":
		return clock.Add(max(o.committed, g.since), m.config.RetentionMs)
	}
	return clock.Add(o.committed, m.config.RetentionMs)
}

// subscriptions returns a test for the topics that members may be reading. If
// one member's data cannot be read, that is all of them.
func (g *group) subscriptions() func(topic string) bool {
	topics := map[string]bool{}
	for _, mem := range g.members {
		for _, p := range mem.protocols {
			// Every version of a subscription begins with its number and its topics.
			r := kbin.Reader{Src: p.Metadata}
			version, n := r.Int16(), r.ArrayLen()
			for i := int32(0); i < n && r.Ok(); i++ {
				topics[r.String()] = true
			}
			if g.protocolType != consumerType || version < 0 || n < 0 || !r.Ok() {
				return func(string) bool { return true }
			}
		}
	}
	return func(topic string) bool { return topics[topic] }
}
