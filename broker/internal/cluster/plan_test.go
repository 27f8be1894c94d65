package cluster

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"go.uber.org/goleak"

	"github.com/firnlog/firn/internal/catalog"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// serving returns a member for each rack, from node 1 up and oldest first.
func serving(racks ...string) (v View) {
	for i, rack := range racks {
		v = append(v, &Member{Node: int32(i + 1), Rack: rack, Phase: Serving, since: int64(i + 1)})
	}
	return v
}

func without(v View, node int32) View {
	return slices.DeleteFunc(slices.Clone(v), func(m *Member) bool { return m.Node == node })
}

func expect(t *testing.T, what string, got, want any) {
	t.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

// A board is a catalog to plan on.
type board struct {
	*catalog.Catalog
	t     *testing.T
	stays func(*catalog.Topic, int32) bool
}

func newBoard(t *testing.T) *board {
	return &board{catalog.New(), t, func(*catalog.Topic, int32) bool { return false }}
}

func (b *board) add(name string, partitions int) {
	topic := catalog.NewTopic(name, int32(partitions), 1, nil)
	topic.Internal = name[0] == '_'
	expect(b.t, "error", b.Create(topic), nil)
}

func (b *board) pin(name string, partition int32, nodes ...int32) {
	expect(b.t, "error", b.SetReplicas(b.Topic(name).ID, map[int32][]int32{partition: nodes}), nil)
}

type move struct{ from, to int32 }

func (b *board) plan(brokers View, even bool) (moves []move) {
	before := b.Clone()
	(&plan{brokers: brokers, stays: b.stays, even: even}).apply(b.Catalog)
	for _, old := range before.All() {
		for p := range old.Partitions {
			if m := (move{old.Owner(p), b.Topic(old.Name).Owner(p)}); m.from != m.to {
				moves = append(moves, m)
			}
		}
	}
	return moves
}

func (b *board) shares(brokers View, topics ...*catalog.Topic) (shares []int) {
	for _, m := range brokers {
		n := 0
		for _, t := range topics {
			for p := range t.Partitions {
				if t.Owner(p) == m.Node {
					n++
				}
			}
		}
		shares = append(shares, n)
	}
	return shares
}

func (b *board) expectEven(brokers View) {
	b.t.Helper()
	check := func(what string, topics ...*catalog.Topic) {
		if s := b.shares(brokers, topics...); slices.Max(s) > slices.Min(s)+1 {
			b.t.Fatalf("the shares of %s are %v", what, s)
		}
	}
	for _, t := range b.All() {
		check(t.Name, t)
		expect(b.t, "a partition has no broker", slices.ContainsFunc(t.Owners, func(node int32) bool { return brokers.Member(node) == nil }), false)
	}
	check("all topics", b.All()...)
}

// seeded runs a scenario on many clusters, each with topics that have been placed one by one.
func seeded(t *testing.T, scenario func(b *board, brokers View, random *rand.Rand)) {
	for seed := range uint64(200) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			random, b := rand.New(rand.NewPCG(seed, 0)), newBoard(t)
			racks := make([]string, 2+random.IntN(6))
			for i := range racks {
				racks[i] = fmt.Sprint(random.IntN(3))
			}
			for i := range 1 + random.IntN(12) {
				b.add(fmt.Sprint("t", i), 1+random.IntN(1<<random.IntN(6)))
				b.plan(serving(racks...), false)
			}
			scenario(b, serving(racks...), random)
		})
	}
}

func TestNewTopicsArePlacedSoThatNothingNeedsToMove(t *testing.T) {
	seeded(t, func(b *board, brokers View, _ *rand.Rand) {
		b.expectEven(brokers)
		expect(b.t, "moves", b.plan(brokers, true), []move{})
	})
}

func TestANewBrokerTakesItsShareAndLittleElseMoves(t *testing.T) {
	seeded(t, func(b *board, brokers View, _ *rand.Rand) {
		brokers = append(brokers, &Member{Node: 9})
		moves := b.plan(brokers, true)
		b.expectEven(brokers)
		if share := b.shares(brokers, b.All()...)[len(brokers)-1]; len(moves) > share+1 {
			b.t.Fatalf("a share of %d took the moves %v", share, moves)
		}
		expect(b.t, "moves of a second run", b.plan(brokers, true), []move{})
	})
}

func TestALostBrokersPartitionsAreSharedOutAndFewOthersMove(t *testing.T) {
	seeded(t, func(b *board, brokers View, random *rand.Rand) {
		lost := brokers[random.IntN(len(brokers))].Node
		brokers = without(brokers, lost)
		others := slices.DeleteFunc(b.plan(brokers, true), func(m move) bool { return m.from == lost })
		b.expectEven(brokers)
		if len(others) >= len(brokers) {
			b.t.Fatalf("node %d was lost, and these moved too: %v", lost, others)
		}
		expect(b.t, "moves of a second run", b.plan(brokers, true), []move{})
	})
}

func TestFromAnyStartAPlanKeepsPinsAndWhatMustStayAndComesToRest(t *testing.T) {
	const absent = 9
	seeded(t, func(b *board, brokers View, random *rand.Rand) {
		b.stays = func(_ *catalog.Topic, p int32) bool { return p%2 == 0 }
		anyNode := func() int32 { return brokers[random.IntN(1+random.IntN(len(brokers)))].Node }
		want := map[string]int32{}
		for _, t := range slices.Clone(b.All()) {
			for p := range t.Partitions {
				owner, name := anyNode(), fmt.Sprint(t.Name, "-", p)
				if random.IntN(5) == 0 {
					want[name] = anyNode()
					b.pin(t.Name, p, absent, want[name])
				}
				if random.IntN(5) == 0 {
					if owner = absent; b.stays(t, p) {
						want[name] = absent
					}
				}
				b.Assign(t.ID, map[int32]int32{p: owner})
			}
		}
		b.plan(brokers, true)
		for _, t := range b.All() {
			for p, owner := range t.Owners {
				name := fmt.Sprint(t.Name, "-", p)
				if node, bound := want[name]; bound && owner != node || !bound && owner == absent {
					b.t.Fatalf("%s is node %d's", name, owner)
				}
			}
		}
		expect(b.t, "moves of a second run", b.plan(brokers, true), []move{})
	})
}

func TestATopicIsSpreadOverRacks(t *testing.T) {
	b := newBoard(t)
	b.add("t", 3)
	b.plan(serving("a", "a", "b", "b", "c", "c"), false)
	expect(t, "owners", b.Topic("t").Owners, []int32{1, 3, 5})
}

func TestOtherPartitionsMakeRoomForPinnedOnes(t *testing.T) {
	b, brokers := newBoard(t), serving("", "", "")
	b.add("t", 6)
	b.plan(brokers, false)
	b.pin("t", 1, 1)
	b.pin("t", 2, 1)
	b.plan(brokers, true)
	expect(t, "shares", b.shares(brokers, b.Topic("t")), []int{2, 2, 2})
}

func TestInternalTopicsDoNotCountAgainstABrokersShare(t *testing.T) {
	b, brokers := newBoard(t), serving("", "")
	b.add("_offsets", 1)
	b.plan(brokers, false)
	b.add("t", 1)
	expect(t, "moves", b.plan(brokers, true), []move{{catalog.NoOwner, 1}})
}

func TestWithNoFitBrokerNothingMoves(t *testing.T) {
	b := newBoard(t)
	b.add("t", 2)
	b.plan(serving(""), false)
	expect(t, "moves", b.plan(nil, true), []move{})
}
