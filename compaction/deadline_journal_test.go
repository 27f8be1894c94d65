package compaction_test

import (
	"testing"
	"time"

	"github.com/firnlog/firn/internal/testkit/rig"
)

// withIdleNeighbour returns a topic with a deadline, in a journal that another would keep for long.
func withIdleNeighbour(r *rig.Rig) rig.Partition {
	r.JournaledTopic("idle").Produce("a=1")
	return r.JournaledTopic("t", "cleanup.policy=compact", "max.compaction.lag.ms=5000")
}

func TestAnOverwrittenRecordIsGoneFromTheJournalByTheDeadline(t *testing.T) {
	run(t, func(r *rig.Rig) {
		r.Start()
		p := withIdleNeighbour(r)
		p.Produce("k=private")
		r.Sleep(7 * time.Second)
		p.Produce("k=2", "hot=private", "hot=2")
		r.Sleep(5 * time.Second)
		r.WantGone("private")
		rig.Equal(r, "missed deadlines", r.Metric("firn.compaction.deadlines.missed"), 0)
	})
}

func TestAnOverwrittenRecordIsGoneFromAFormerOwnersJournalByTheDeadline(t *testing.T) {
	for name, move := range map[string]func(from, to *rig.Rig) rig.Partition{"moved": handOver, "dead": failOver} {
		t.Run(name, func(t *testing.T) {
			runPair(t, func(one, two *rig.Rig) {
				withIdleNeighbour(one).Produce("k=private")
				move(one, two).Produce("k=2")
				two.Sleep(5 * time.Second)
				two.WantGone("private")
			})
		})
	}
}
