package compaction_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/firnlog/firn/internal/catalog"
	"github.com/firnlog/firn/internal/erasure"
	"github.com/firnlog/firn/internal/format"
	"github.com/firnlog/firn/internal/record"
	"github.com/firnlog/firn/internal/storage/compaction"
	"github.com/firnlog/firn/internal/testkit/fakebucket"
	"github.com/firnlog/firn/internal/testkit/rig"
)

// peers are the erasers of some rigs. One may give no answers, and one get no news.
type peers struct {
	rigs         []*rig.Rig
	silent, deaf *rig.Rig
}

func (p *peers) Cut(ctx context.Context, partitions []erasure.Partition) (answers [][]compaction.Cut) {
	for _, r := range p.rigs {
		if e := r.RunningEraser(); e != nil && r != p.silent {
			answers = append(answers, e.Cut(ctx, partitions))
		}
	}
	return answers
}

func (p *peers) Announce() {
	for _, r := range p.rigs {
		if e := r.RunningEraser(); e != nil && r != p.deaf {
			e.Refresh()
		}
	}
}

// runPair starts nodes 1 and 2 of a cluster. A new topic is its creator's.
func runPair(t *testing.T, scenario func(one, two *rig.Rig)) {
	t.Helper()
	run(t, func(one *rig.Rig) {
		two := one.Peer()
		two.Compaction, one.Peers = one.Compaction, &peers{rigs: []*rig.Rig{one, two}}
		two.Peers = one.Peers
		one.Join(1).Start()
		two.Join(2).Start()
		scenario(one, two)
	})
}

// handOver gives the topic t to another node, as a controller would.
func handOver(from, to *rig.Rig) rig.Partition {
	to.Follow()
	to.Partition("t").Assign(to.Config.NodeID)
	if from.Store != nil {
		from.Follow()
	}
	to.Follow()
	return to.Partition("t")
}

// failOver crashes a node, and gives the topic t to another.
func failOver(from, to *rig.Rig) rig.Partition {
	to.Recover(from.Kill())
	return handOver(from, to)
}

func wantPending(r *rig.Rig, id string) {
	r.T.Helper()
	r.Sleep(10 * time.Minute)
	if receiptOf(r, id).State == erasure.Done {
		r.T.Fatalf("the erasure is done, and the value is in %v", r.Holders("private"))
	}
}

var journalDeletes = rig.On(fakebucket.Delete, "journal")

func TestAnErasureMovesWithItsPartition(t *testing.T) {
	runPair(t, func(one, two *rig.Rig) {
		p := one.JournaledTopic("t")
		p.Writer(7).Write("k=private", "a=1")
		two.Follow()
		id := begin(two, "k")
		one.Sleep(time.Second)
		wantBlocked(one, id, "transaction", "producer 7")

		p = handOver(one, two)
		p.Produce("k=later")
		wantPending(one, id)
		two.Must(p.Mark(record.Marker{ProducerID: 7, Commit: true}))
		rig.Equal(one, "matches", await(one, id).Matches[0], 1)
		one.WantGone("private")
		two.WantGone("private")
		p.WantCommitted("1:a=1", "2:k=later")
	})
}

func TestAnErasureWaitsForEveryJournalThatHoldsItsKey(t *testing.T) {
	for name, arrange := range map[string]func(one, two *rig.Rig){
		"its owner's": func(one, two *rig.Rig) {
			one.Refuse(journalDeletes)
			two.Refuse(journalDeletes)
			two.Follow()
		},
		"a former owner's, which cannot be deleted": func(one, two *rig.Rig) {
			one.Refuse(journalDeletes)
			two.Refuse(journalDeletes)
			handOver(one, two)
		},
		"a former owner's, which is still needed": func(one, two *rig.Rig) {
			one.Refuse(rig.On(fakebucket.Put, one.Partition("other").Prefix()))
			handOver(one, two)
		},
		"a dead broker's": func(one, two *rig.Rig) {
			two.Refuse(journalDeletes)
			failOver(one, two)
			two.Must(two.Store.WriteOff(two.Context(), 1))
		},
	} {
		t.Run(name, func(t *testing.T) {
			runPair(t, func(one, two *rig.Rig) {
				one.JournaledTopic("other").Produce("a=1")
				one.JournaledTopic("t").Produce("k=private")
				arrange(one, two)
				id := begin(two, "k")
				wantPending(two, id)
				rig.Equal(two, "a journal has it", len(two.Holders("private")) > 0, true)
				one.Heal()
				two.Heal()
				await(two, id)
				two.WantGone("private")
			})
		})
	}
}

func TestAnErasureWaitsForAFormerOwnersDisk(t *testing.T) {
	blocked := func(one, two *rig.Rig) (id string) {
		one.JournaledTopic("t").Produce("k=private", "a=1")
		p := failOver(one, two)
		id = begin(two, "k")
		wantPending(two, id)
		p.Want("1:a=1")
		wantBlocked(two, id, erasure.BlockedByAbsence, "node 1")
		rig.Equal(one, "its disk has the value", len(one.Holders("private")) > 0, true)
		return id
	}
	t.Run("until it returns", func(t *testing.T) {
		runPair(t, func(one, two *rig.Rig) {
			id := blocked(one, two)
			one.Start()
			rig.Equal(two, "disks written off", len(await(two, id).WrittenOff), 0)
			one.WantGone("private")
		})
	})
	t.Run("until it is written off, for that absence alone", func(t *testing.T) {
		runPair(t, func(one, two *rig.Rig) {
			id := blocked(one, two)
			two.Must(two.Store.WriteOff(two.Context(), 1))
			rig.Equal(two, "written off", fmt.Sprint(await(two, id).WrittenOff), fmt.Sprint([]erasure.Disk{{Node: 1, Dir: two.Record(1).Dir}}))
			two.WantGone("private")

			one.Start()
			one.WantGone("private")
			handOver(two, one).Produce("k=private")
			failOver(one, two)
			wantPending(two, begin(two, "k"))
		})
	})
	t.Run("even if the topic is deleted", func(t *testing.T) {
		runPair(t, func(one, two *rig.Rig) {
			id := blocked(one, two)
			two.Partition("t").Delete()
			wantPending(two, id)
			wantBlocked(two, id, erasure.BlockedByAbsence, "node 1")
			one.Start()
			await(two, id)
			one.WantGone("private")
		})
	})
}

func TestAnErasureOfADeletedTopicWaitsForItsRecordsInAPeersJournal(t *testing.T) {
	runPair(t, func(one, two *rig.Rig) {
		other := one.JournaledTopic("other")
		other.Produce("a=1")
		p := one.JournaledTopic("t")
		p.Writer(7).Write("k=private")
		one.Refuse(rig.On(fakebucket.Put, other.Prefix()))
		two.Follow()
		id := begin(two, "k")
		two.Partition("t").Delete()
		one.Follow()
		wantPending(two, id)
		one.Heal()
		await(two, id)
		one.WantGone("private")
	})
}

func TestAnErasureOfADeletedTopicWaitsForAPeersHeadThatCannotSayWhoseItIs(t *testing.T) {
	runPair(t, func(one, two *rig.Rig) {
		one.Topic("t").Produce("k=private")
		one.Refuse(segmentPuts) // or it could erase the record before it crashes
		two.Follow()
		id := begin(two, "k")
		one.Crash()
		two.Partition("t").Delete()
		one.Must(one.Disk.Flip("/data/t-0/state", 10, 1))
		one.Start()
		wantPending(two, id)

		one.Crash()
		one.Disk.Mend()
		one.Start()
		await(two, id)
		one.WantGone("private")
	})
}

func TestAnErasureCoversPartitionsThatItsBrokerHadNotHeardOf(t *testing.T) {
	runPair(t, func(one, two *rig.Rig) {
		one.Topic("t")
		two.Follow()
		one.Must(one.Store.GrowTopic(one.Context(), one.Store.Catalog().Topic("t").ID, 3, nil))
		receipt, err := two.Eraser.Erase(two.Context(), erasure.Request{Topics: []string{"t"}, Selectors: erasure.Selectors{Keys: [][]byte{[]byte("k")}}})
		two.Must(err)
		rig.Equal(two, "partitions", len(receipt.Partitions), 3)
	})
}

func TestAnErasureWaitsForALateCopyThatARecoveryParks(t *testing.T) {
	runPair(t, func(one, two *rig.Rig) {
		three := one.Peer().Join(3)
		three.Start()
		one.JournaledTopic("t").Produce("a=private", "b=1")
		one.Refuse(rig.On(fakebucket.Put, catalog.BrokersPrefix)) // so that its journal stays
		handOver(one, two)
		id := begin(two, "a")
		wantPending(two, id)

		three.Bucket.Intercept(func(_ context.Context, q fakebucket.Request, do func() error) error {
			switch {
			case strings.HasSuffix(q.Key, "/manifest"):
				return format.ErrNewer
			case strings.HasSuffix(q.Key, ".parked"):
				time.AfterFunc(time.Minute, func() { _ = do() }) // an attempt that was given up
			}
			return do()
		})
		three.Recover(one.Kill())
		await(two, id)
		two.WantGone("private")
		two.Sleep(90 * time.Second)
		two.WantGone("private")
	})
}
