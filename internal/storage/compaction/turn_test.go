package compaction_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/firnlog/firn/internal/testkit/fakebucket"
	"github.com/firnlog/firn/internal/testkit/rig"
)

// A join has no deadline, so on a busy broker it would be last for ever.
func TestAnErasureDoesNotWaitBehindTheJoinThatHasItsPartition(t *testing.T) {
	run(t, func(r *rig.Rig) {
		r.Compaction.Workers = 1
		r.Start()
		p := r.Topic("t")
		var busy []rig.Partition
		for i := range 5 {
			busy = append(busy, r.Topic(fmt.Sprint("busy", i), "cleanup.policy=compact", "min.cleanable.dirty.ratio=1"))
			busy[i].Upload("a=1", "b=1", "a=2")
		}
		own := p.Prefix()
		r.When(func(q fakebucket.Request) bool { return segmentPuts(q) && !strings.HasPrefix(q.Key, own) }, func(_ context.Context, do func() error) error {
			time.Sleep(10 * time.Minute)
			return do()
		})
		for _, other := range busy {
			other.Configure("min.cleanable.dirty.ratio=0")
		}
		r.Sleep(time.Second)
		for range 8 {
			p.Upload("k=private")
		}
		r.Sleep(time.Second)

		id := begin(r, "k")
		r.Sleep(20 * time.Minute)
		rig.Equal(r, "the erasure after two of the five passes", receiptOf(r, id).State, "done")
		r.WantGone("private")
		r.Sleep(time.Hour)
	})
}

func TestAStreamOfErasuresStarvesNeitherAJoinNorAPass(t *testing.T) {
	run(t, func(r *rig.Rig) {
		r.Compaction.Workers = 1
		r.Start()
		const rounds = 12
		names := []string{"t0", "t1", "t2"}
		var slow []string
		for _, name := range names {
			p := r.Topic(name)
			p.Upload(keys(0, rounds+1, "v")...)
			slow = append(slow, p.Prefix())
		}
		small, dirty := r.Topic("small"), eager(r, "dirty")
		r.When(func(q fakebucket.Request) bool {
			return segmentPuts(q) && slices.ContainsFunc(slow, func(prefix string) bool { return strings.HasPrefix(q.Key, prefix) })
		}, func(_ context.Context, do func() error) error {
			time.Sleep(20 * time.Second)
			return do()
		})

		// Each round asks for a minute's work, and lasts half of one.
		for round, text := range keys(0, rounds, "v") {
			key, _, _ := strings.Cut(text, "=")
			everywhere := request(key)
			everywhere.Topics = names
			_, err := r.Eraser.Erase(r.Context(), everywhere)
			r.Must(err)
			r.Sleep(30 * time.Second)
			if round == 0 {
				dirty.Upload("k=private", "k=new")
				for range 8 {
					small.Upload("k=v")
				}
			}
		}
		rig.Equal(r, "segments of the small topic", len(small.Manifest().Segments), 1)
		r.WantGone("private")
		r.Sleep(time.Hour)
	})
}
